//! `$share/GROUP/FILTER` and `$queue/NAME`.

use troika_test_support::Broker;
use troika_test_support::mqtt_raw::*;

use crate::{broker_with, each_version, each_version_with};

const GROUP: &str = "$share/g/jobs/+";
/// A filter at which clients compete, and a topic that reaches it.
const BOTH_KINDS: [(&str, &str); 2] = [(GROUP, "jobs/a"), ("$queue/jobs", "$queue/jobs")];

#[test]
fn each_group_gets_each_message_once_and_its_members_take_turns() {
    let broker = &Broker::start();
    let mut members =
        Version::ALL.map(|version| version.subscriber(broker, &format!("{version:?}"), GROUP, 1));
    let mut others = ["$share/h/jobs/+", "$share/g/jobs/#", "jobs/+"]
        .map(|filter| V5.subscriber(broker, filter, filter, 1));
    let mut publisher = V5.client(broker, "publisher");
    (0..30).for_each(|number| publisher.publish(message("jobs/a", 1, [number])));
    let numbers = |client: &mut Client| -> Vec<u8> {
        let messages = client.arrived();
        assert!(messages.iter().all(|message| message.topic == "jobs/a"));
        messages.iter().map(|message| message.payload[0]).collect()
    };
    let shares = members.each_mut().map(numbers);
    assert!(shares.iter().all(|share| share.len() >= 5), "{shares:?}");
    let mut all = shares.concat();
    all.sort();
    assert_eq!(all, Vec::from_iter(0..30));
    others.iter_mut().for_each(|other| assert_eq!(numbers(other), all));
}

#[test]
fn messages_go_to_whoever_has_room_and_return_when_a_member_leaves() {
    each_version_with("mqtt.max_inflight = 2", |version, broker| {
        for (filter, topic) in BOTH_KINDS {
            let mut stuck = version.subscriber(broker, "stuck", filter, 1);
            let mut publisher = version.client(broker, "publisher");
            publisher.publish_all((0..20).map(|number| message(topic, 1, [number])));
            assert_eq!([(); 2].map(|()| stuck.receive().payload[0]), [0, 1]);
            let mut worker = version.subscriber(broker, "worker", filter, 1);
            (2..20).for_each(|number| assert_eq!(worker.take().payload, [number]));
            stuck.hang_up();
            assert_eq!([(); 2].map(|()| worker.take().payload[0]), [0, 1]);
            worker.disconnect();
        }
    });
}

#[test]
fn a_group_is_durable_while_any_members_session_is() {
    each_version(|version, broker| {
        let passing = version.subscriber(broker, "passing", GROUP, 1);
        let mut lasting = version.resume(broker, "lasting");
        lasting.subscribe(GROUP, 1);
        lasting.disconnect();
        passing.disconnect();
        version.client(broker, "publisher").publish(message("jobs/a", 1, "before"));
        broker.restart();
        let mut publisher = version.client(broker, "publisher");
        publisher.publish(message("jobs/a", 1, "after"));
        let mut lasting = version.resume(broker, "lasting");
        assert_eq!([lasting.take().text(), lasting.take().text()], ["before", "after"]);
        lasting.disconnect();

        publisher.publish(message("jobs/a", 1, "goes with the last member"));
        version.client(broker, "lasting").disconnect();
        broker.restart();
        let mut newcomer = version.subscriber(broker, "newcomer", GROUP, 1);
        newcomer.publish(message("jobs/a", 1, "first"));
        assert_eq!(newcomer.take().text(), "first");
    });
}

#[test]
fn what_a_group_held_before_it_became_durable_is_kept_too() {
    let broker = &mut Broker::start();
    let mut passing = V5.subscriber(broker, "passing", GROUP, 1);
    passing.publish(message("jobs/a", 1, "held"));
    passing.receive();
    V5.resume(broker, "lasting").subscribe(GROUP, 1);
    broker.restart();
    assert_eq!(V5.resume(broker, "lasting").take().text(), "held");
}

/// MQTT-4.8.2-3, MQTT-3.3.4-3.
#[test]
fn a_member_has_its_own_qos_and_id_and_gets_no_retained_set() {
    let broker = &Broker::start();
    let mut client = V5.client(broker, "c");
    client.publish(message("jobs/a", 1, "kept").retained());
    for (filter, topic) in BOTH_KINDS {
        for (granted, qos) in [(0, 2), (1, 2), (1, 0), (2, 1), (2, 2)] {
            let codes = client.subscribe_all(&[(filter, granted)], &[subscription_id(7)]).codes;
            client.publish(message(topic, qos, "live"));
            let got = client.take();
            assert_eq!((codes[0], got.qos, got.text()), (granted, qos.min(granted), "live"));
            assert_eq!(got.properties, [subscription_id(7)]);
        }
        assert_eq!(client.unsubscribe(&[topic.trim_start_matches("$queue/"), filter]), [0x11, 0]);
        client.publish(message(topic, 1, "too late"));
        assert_eq!(client.arrived(), []);
    }
}

/// MQTT-4.8.2-4, MQTT-4.8.2-5.
#[test]
fn a_qos_2_delivery_stays_with_the_member_that_it_was_sent_to() {
    each_version(|version, broker| {
        for (filter, topic) in BOTH_KINDS {
            let mut chosen = version.resume(broker, "chosen");
            chosen.subscribe(filter, 2);
            version.client(broker, "publisher").publish(message(topic, 2, "once"));
            let first = chosen.receive();
            let mut other = version.resume(broker, "other");
            other.subscribe(filter, 2);
            chosen.hang_up();
            assert_eq!(other.arrived(), []);
            broker.restart();
            let mut other = version.resume(broker, "other");
            let mut chosen = version.resume(broker, "chosen");
            assert_eq!(chosen.receive(), first.repeated());
            version.client(broker, "chosen").disconnect();
            assert_eq!(other.arrived(), []);
            version.client(broker, "other").disconnect();
        }
    });
}

/// MQTT-4.8.2-6.
#[test]
fn a_message_that_a_member_refuses_goes_to_no_other() {
    let broker = &Broker::start();
    let mut refuser = V5.subscriber(broker, "refuser", GROUP, 1);
    refuser.publish(message("jobs/a", 1, ""));
    let id = refuser.receive().id;
    let mut other = V5.subscriber(broker, "other", GROUP, 1);
    refuser.send(packet(PUBACK, &[&id.to_be_bytes(), &[0x80]]));
    refuser.disconnect();
    assert_eq!(other.arrived(), []);
}

#[test]
fn a_queue_is_declared_by_its_first_message_keeps_any_qos_and_is_no_topic() {
    each_version(|version, broker| {
        let mut watcher = version.subscriber(broker, "watcher", "#", 1);
        let jobs =
            [message("$queue/a/b.c", 0, "zero").retained(), message("$queue/a/b.c", 1, "one")];
        version.client(broker, "publisher").publish_all(jobs);
        assert_eq!(watcher.texts(), NOTHING);
        broker.restart();
        let mut worker = version.subscriber(broker, "worker", "$queue/a/b.c", 1);
        assert_eq!(worker.take(), message("$queue/a/b.c", 0, "zero"));
        assert_eq!(worker.take().text(), "one");
        worker.disconnect();
        assert_eq!(version.subscriber(broker, "next", "$queue/a/b.c", 1).arrived(), []);
    });
}

#[test]
fn a_full_queue_is_never_acknowledged_as_success() {
    let broker = &broker_with(
        "[[policies]]\npattern = 'full'\ndefinition = { max-length = 1, overflow = 'reject-publish' }",
    );
    let mut client = V5.client(broker, "c");
    let codes = [1, 1, 2, 2].map(|qos| client.try_publish(message("$queue/full", qos, "")).code());
    assert_eq!(codes, [0, 0x97, 0x97, 0x97]);
    for qos in [1, 2, 2] {
        let mut older = V311.resume(broker, "older");
        older.send_message(&message("$queue/full", qos, ""));
        assert_eq!(older.last_words(), None);
    }
}
