//! Topic aliases, in both directions.

use troika_test_support::Broker;
use troika_test_support::mqtt_raw::*;

/// MQTT-3.3.2-7, MQTT-3.3.2-12, MQTT-3.1.2-27.
#[test]
fn a_clients_aliases_can_change_and_end_with_its_connection() {
    let broker = &Broker::start();
    let mut subscriber = V5.subscriber(broker, "subscriber", "#", 0);
    let mut publisher = V5.resume(broker, "publisher");
    for (name, alias, topic) in
        [("a", 1, "a"), ("b", 128, "b"), ("", 1, "a"), ("c", 1, "c"), ("", 1, "c"), ("", 128, "b")]
    {
        publisher.publish(message(name, 1, "").with(topic_alias(alias)));
        assert_eq!(subscriber.take(), message(topic, 0, ""));
    }
    let mut publisher = V5.resume(broker, "publisher");
    publisher.send_message(&message("", 1, "").with(topic_alias(1)));
    publisher.expect_disconnect(0x82);
}

/// MQTT-3.1.2-26, MQTT-3.3.2-7, MQTT-3.3.2-8, MQTT-3.3.2-11.
#[test]
fn the_brokers_aliases_stay_within_the_clients_maximum_and_start_afresh() {
    let broker = &Broker::start();
    let connect = V5.connect("c").lasting().with(topic_alias_maximum(2));
    let mut client = connect.open(broker);
    client.subscribe("#", 1);
    client.publish_all(["a", "b", "c", "b", "a", "c"].map(|topic| message(topic, 1, "")));
    let expect = |client: &mut Client, name: &str, alias: Option<u16>| {
        let got = client.receive();
        assert_eq!((&*got.topic, &got.properties), (name, &Vec::from_iter(alias.map(topic_alias))));
        got
    };
    for (name, alias) in [("a", Some(1)), ("b", Some(2)), ("c", None)] {
        let got = expect(&mut client, name, alias);
        client.acknowledge(&got);
    }
    for (name, alias) in [("", Some(2)), ("", Some(1)), ("c", None)] {
        expect(&mut client, name, alias);
    }
    client.sync();
    let mut client = connect.open(broker);
    for (name, alias) in [("b", Some(1)), ("a", Some(2)), ("c", None)] {
        expect(&mut client, name, alias);
    }
}
