//! Retained messages.

use troika_test_support::Broker;
use troika_test_support::mqtt_raw::*;

use crate::each_version;

/// What a new subscriber gets, as topic, payload and QoS.
fn retained_set(version: Version, broker: &Broker, granted: u8) -> Vec<String> {
    let messages = version.subscriber(broker, "newcomer", "#", granted).take_all();
    assert!(messages.iter().all(|message| message.retain && !message.dup), "{messages:?}");
    messages.iter().map(|got| format!("{} {} {}", got.topic, got.text(), got.qos)).collect()
}

/// MQTT-3.3.1-5 to MQTT-3.3.1-9, MQTT-3.3.1-12.
#[test]
fn the_last_value_is_kept_until_an_empty_one_removes_it_and_both_survive_a_crash() {
    each_version(|version, broker| {
        let mut live = version.subscriber(broker, "live", "gone", 0);
        let mut publisher = version.client(broker, "publisher");
        for (topic, qos, text) in
            [("a", 2, "old"), ("a", 0, "new"), ("b", 2, "two"), ("gone", 1, "x"), ("gone", 0, "")]
        {
            publisher.publish(message(topic, qos, text).retained());
        }
        publisher.publish_all([message("a", 1, "passing"), message("b", 1, "")]);
        assert_eq!(live.take_all(), [message("gone", 0, "x"), message("gone", 0, "")]);
        assert_eq!(retained_set(version, broker, 1), ["a new 0", "b two 1"]);
        broker.restart();
        assert_eq!(retained_set(version, broker, 2), ["a new 0", "b two 2"]);
    });
}

/// MQTT-3.3.1-9, MQTT-3.3.1-10, MQTT-3.3.1-11, MQTT-3.8.4-4.
#[test]
fn retain_handling_says_when_the_retained_set_is_sent() {
    let broker = &Broker::start();
    V5.client(broker, "publisher").publish(message("t", 1, "kept").retained());
    for (options, expected) in [(0, [1, 1]), (RETAINED_IF_NEW, [1, 0]), (RETAINED_NEVER, [0, 0])] {
        let mut client = V5.client(broker, "c");
        let counts = [(); 2].map(|()| {
            client.subscribe("t", options);
            client.take_all().len()
        });
        assert_eq!(counts, expected, "{options:#04x}");
    }
}

/// MQTT-3.3.1-12, MQTT-3.3.1-13.
#[test]
fn retain_as_published_keeps_the_flag_on_live_and_on_stored_messages() {
    let broker = &mut Broker::start();
    let mut client = V5.resume(broker, "c");
    client.subscribe_all(&[("as", 1 | RETAIN_AS_PUBLISHED), ("plain", 1)], &[]);
    let sent =
        [message("as", 1, "").retained(), message("as", 1, ""), message("plain", 1, "").retained()];
    client.publish_all(sent);
    assert_eq!([(); 3].map(|()| client.receive().retain), [true, false, false]);
    broker.restart();
    let mut client = V5.resume(broker, "c");
    assert_eq!([(); 3].map(|()| client.receive().retain), [true, false, false]);
}

#[test]
fn a_retained_value_never_follows_a_newer_live_one() {
    const TOPICS: usize = 3_000;
    let broker = &Broker::start();
    let values =
        |text| (0..TOPICS).map(move |number| message(&format!("t/{number}"), 1, text).retained());
    let mut publisher = V5.client(broker, "publisher");
    publisher.publish_all(values("old"));
    let mut client = V5.client(broker, "c");
    client.send(V5.subscribe(1, &[("t/+", 1)], &[]));
    publisher.publish_all(values("new").rev());
    client.expect(SUBACK);
    let latest: std::collections::HashMap<_, _> =
        client.take_all().into_iter().map(|got| (got.topic, got.payload)).collect();
    assert_eq!(latest.values().filter(|payload| *payload == b"new").count(), TOPICS);
}

#[test]
fn an_acknowledged_subscription_gets_its_retained_set_even_after_a_crash() {
    let broker = &mut Broker::start();
    let values = (0..3_000).map(|number| message(&format!("t/{number}"), 1, "kept").retained());
    V311.client(broker, "publisher").publish_all(values);
    let mut client = V311.resume(broker, "c");
    client.subscribe("t/#", 1);
    broker.restart();
    let messages = V311.resume(broker, "c").take_all();
    assert_eq!(messages.iter().filter(|message| message.retain).count(), 3_000);
}
