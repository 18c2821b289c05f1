//! Filters, subscription options and identifiers, and unsubscribing.

use troika_test_support::mqtt_raw::*;
use troika_test_support::{Broker, seeded_rng};

use crate::{each_version, each_version_with};

/// Section 4.7, by the letter.
fn matches(filter: &str, topic: &str) -> bool {
    let mut levels = topic.split('/');
    let is_hidden = topic.starts_with('$') && filter.starts_with(['+', '#']);
    let mut fixed = filter.split('/').take_while(|&part| part != "#");
    !is_hidden
        && fixed.all(|part| levels.next().is_some_and(|level| part == "+" || part == level))
        && (filter.ends_with('#') || levels.next().is_none())
}

/// MQTT-1.5.4-3, MQTT-3.3.2-3, MQTT-3.10.4-1, MQTT-4.7.2-1, MQTT-4.7.3-4.
#[test]
fn live_and_retained_messages_match_by_the_same_rules_as_filters_come_and_go() {
    const LEVELS: [&str; 9] = ["", "", "a", "a", "A", "$a", "a.a", "*", "\u{FEFF}a"];
    let (broker, mut rng) = (&Broker::start(), seeded_rng());
    let path = |rng: &mut fastrand::Rng, wildcards: bool| loop {
        let mut levels: Vec<_> = (0..rng.usize(..4)).map(|_| rng.choice(LEVELS).unwrap()).collect();
        if wildcards {
            levels.iter_mut().filter(|_| rng.u8(..3) == 0).for_each(|level| *level = "+");
            levels.extend(rng.bool().then_some("#"));
        }
        if !levels.join("/").is_empty() {
            break levels.join("/");
        }
    };
    let mut topics: Vec<_> = (0..150).map(|_| path(&mut rng, false)).collect();
    topics.sort();
    topics.dedup();
    let mut client = V311.client(broker, "c");
    client.publish_all(topics.iter().map(|topic| message(topic, 0, topic).retained()));
    let expect = |client: &mut Client, filters: &[String]| {
        let mut got = client.texts();
        got.sort();
        let mut expected = topics.clone();
        expected.retain(|topic| filters.iter().any(|filter| matches(filter, topic)));
        assert_eq!(got, expected, "{filters:?}");
    };
    let mut filters = Vec::new();
    for _ in 0..60 {
        let filter = path(&mut rng, true);
        client.subscribe(&filter, 0);
        expect(&mut client, std::slice::from_ref(&filter));
        filters.push(filter);
        if filters.len() > 3 {
            let removed = filters[rng.usize(..filters.len())].clone();
            client.unsubscribe(&[&removed]);
            filters.retain(|filter| *filter != removed);
        }
        client.publish_all(topics.iter().map(|topic| message(topic, 0, topic)));
        expect(&mut client, &filters);
    }
}

/// MQTT-3.8.4-1, MQTT-3.8.4-2, MQTT-3.8.4-5, MQTT-3.8.4-6, MQTT-3.9.3-1, MQTT-3.9.3-2.
#[test]
fn each_filter_of_a_subscribe_succeeds_or_fails_by_itself() {
    each_version_with("limits.topic_depth = 2\nlimits.subscriptions = 4", |version, broker| {
        let mut client = version.client(broker, "c");
        let filters = [("a", 2), ("a/b/c", 1), ("b", 0), ("c", 1)];
        assert_eq!(client.subscribe_all(&filters, &[]).codes, [2, version.pick(0x80, 0x8F), 0, 1]);
        let filters = [("d", 0), ("e", 0), ("a", 1)];
        assert_eq!(client.subscribe_all(&filters, &[]).codes, [0, version.pick(0x80, 0x97), 1]);
        client.unsubscribe(&["a", "b"]);
        client.publish_all(["a", "c", "d", "e"].map(|topic| message(topic, 1, topic)));
        assert_eq!(client.texts(), ["c", "d"]);
    });
}

/// MQTT-3.3.4-2, MQTT-3.8.4-3.
#[test]
fn overlapping_filters_give_one_copy_and_an_equal_filter_replaces() {
    each_version(|version, broker| {
        let mut client = version.client(broker, "c");
        client.subscribe_all(&[("a/+", 0), ("a/#", 2), ("a/b", 1)], &[]);
        for highest in [2, 1] {
            client.publish(message("a/b", 2, ""));
            assert_eq!(client.take_all().iter().map(|got| got.qos).collect::<Vec<_>>(), [highest]);
            client.subscribe("a/#", 0);
        }
    });
}

/// MQTT-3.3.4-3, MQTT-3.3.4-4.
#[test]
fn a_message_carries_the_ids_of_all_the_subscriptions_that_it_matched() {
    const LARGEST: usize = (1 << 28) - 1;
    let broker = &mut Broker::start();
    let mut client = V5.resume(broker, "c");
    client.publish(message("a/kept", 1, "x").retained());
    let ids = |client: &mut Client| {
        let mut properties = client.take().properties;
        properties.sort();
        properties
    };
    client.subscribe_all(&[("a/+", 1), ("z", 1)], &[subscription_id(1)]);
    assert_eq!(ids(&mut client), [subscription_id(1)]);
    client.subscribe_all(&[("+/b", 0)], &[subscription_id(LARGEST)]);
    client.subscribe("a/b/#", 1);
    let both = [subscription_id(1), subscription_id(LARGEST)];
    for (topic, expected) in [("a/b", &both[..]), ("z", &both[..1]), ("a/b/c", &[])] {
        for qos in [0, 1] {
            client.publish(message(topic, qos, ""));
            assert_eq!(ids(&mut client), expected, "{topic}");
        }
    }
    client.disconnect();
    V5.client(broker, "publisher").publish(message("a/b", 1, ""));
    broker.restart();
    let mut client = V5.resume(broker, "c");
    assert_eq!(ids(&mut client), both);
    client.subscribe("+/b", 0);
    client.publish(message("a/b", 1, ""));
    assert_eq!(ids(&mut client), [subscription_id(1)]);
}

/// MQTT-3.8.3-3.
#[test]
fn no_local_leaves_out_the_clients_own_messages_on_that_subscription_alone() {
    let broker = &mut Broker::start();
    V5.resume(broker, "c").subscribe_all(&[("t/#", 1 | NO_LOCAL), ("t/echo", 1)], &[]);
    broker.restart();
    let mut client = V5.resume(broker, "c");
    client.publish_all([message("t/a", 1, "own"), message("t/echo", 1, "echo")]);
    V5.client(broker, "other").publish(message("t/a", 1, "other"));
    assert_eq!(client.texts(), ["echo", "other"]);
}

/// MQTT-3.10.4-2 to MQTT-3.10.4-6, MQTT-3.11.3-1, MQTT-3.11.3-2.
#[test]
fn unsubscribing_stops_new_messages_and_finishes_those_under_way() {
    each_version(|version, broker| {
        let mut client = version.resume(broker, "c");
        client.subscribe("t/+", 2);
        client.publish(message("t/a", 2, "under way"));
        let under_way = client.receive();
        let codes = client.unsubscribe(&["t/a", "t/+", "t/+"]);
        assert_eq!(codes, version.pick(&[][..], &[0x11, 0, 0x11]));
        client.publish(message("t/a", 1, "too late"));
        broker.restart();
        let mut client = version.resume(broker, "c");
        client.publish(message("t/a", 1, "still too late"));
        assert_eq!(client.take_all(), [under_way.repeated()]);
    });
}
