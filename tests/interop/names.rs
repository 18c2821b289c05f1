//! Wildcards, `$` topics, and names that one protocol has and another cannot say.

use lapin::types::AMQPValue;
use troika_test_support::mqtt::QoS;
use troika_test_support::{Broker, amqp, eventually, mqtt, stomp};

use crate::party::{Letter, PROTOCOLS, Party, Place, Protocol, pairs};

#[tokio::test]
async fn wildcards_mean_the_same_and_skip_dollar_topics_for_all_nine_pairs() {
    let broker = Broker::start();
    let topics = ["$app/x", "a", "a/", "a/x", "a/x/y", "end/x"];
    for (filter, pattern, expected) in [
        ("#", "#", &["a", "a/", "a/x", "a/x/y", "end/x"][..]),
        ("+/x", "*.x", &["a/x", "end/x"]),
        ("+/+", "*.*", &["a/", "a/x", "end/x"]),
        ("$app/#", "$app.#", &["$app/x"]),
    ] {
        for (from, to) in pairs() {
            let mut receiver = Party::subscriber(&broker, to, &Place::topic(filter, pattern)).await;
            let mut sender = Party::connect(&broker, from).await;
            for topic in topics {
                sender
                    .send(&Place::topic(topic, &topic.replace('/', ".")), &Letter::of(topic))
                    .await;
            }
            for topic in expected {
                assert_eq!(
                    receiver.receive().await,
                    Letter::of(topic),
                    "{filter}: {from:?} to {to:?}"
                );
            }
        }
    }
}

#[tokio::test]
async fn one_protocols_wildcard_is_the_others_ordinary_character() {
    let broker = Broker::start();
    for (to, key) in [(Protocol::Mqtt, "a.*"), (Protocol::Amqp, "a.+"), (Protocol::Stomp, "a.+")] {
        let place = Place::topic("a/*", key);
        let mut receiver = Party::subscriber(&broker, to, &place).await;
        let mut sender = Party::connect(&broker, Protocol::Amqp).await;
        sender.send(&Place::topic("a/b", "a.b"), &Letter::of("other")).await;
        sender.send(&place, &Letter::of("literal")).await;
        assert_eq!(receiver.receive().await, Letter::of("literal"), "{to:?}");
    }
}

#[tokio::test]
async fn a_pattern_of_many_hashes_is_matched_where_backtracking_would_not_finish() {
    let broker = Broker::start();
    let pattern = Place::topic("", &format!("{}z", "#.a.".repeat(30)));
    let mut receiver = Party::subscriber(&broker, Protocol::Amqp, &pattern).await;
    let mut sensor = mqtt::connect(&broker, "sensor").await;
    for last in ["y", "z"] {
        sensor.publish(&format!("{}{last}", "a/".repeat(100)), QoS::AtLeastOnce, last).await;
    }
    assert_eq!(receiver.receive().await.body, b"z");
}

#[tokio::test]
async fn a_key_that_is_no_topic_is_respelled_and_counted() {
    let broker = Broker::start();
    let mut display = mqtt::connect(&broker, "display").await;
    display.subscribe("#", QoS::AtLeastOnce).await;
    let mut sender = Party::connect(&broker, Protocol::Amqp).await;
    for (key, topic) in [("c++.#1", "c%2B%2B/%231"), ("", "$empty"), ("ok", "ok")] {
        sender.send(&Place::topic("", key), &Letter::of("x")).await;
        assert_eq!(display.receive().await.topic, topic);
    }
    stomp::connect(&broker).await.send("/topic/a%00b", "x").await;
    assert_eq!(display.receive().await.topic, "a%00b");
    eventually("the count", async || broker.log().contains("2 such deliveries")).await;
}

#[tokio::test]
async fn a_topic_too_long_for_a_routing_key_comes_in_a_header() {
    let broker = Broker::start();
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    amqp::declare(&channel, "q").await;
    amqp::bind(&channel, "q", "amq.topic", "#.end").await;
    let mut worker = amqp::consume(&channel, "q").await;
    let key = format!("{}.end", "é".repeat(200));
    let place = Place::topic(&key.replace('.', "/"), &key);
    let mut script = Party::subscriber(&broker, Protocol::Stomp, &place).await;
    for from in [Protocol::Mqtt, Protocol::Stomp] {
        Party::connect(&broker, from).await.send(&place, &Letter::of("x")).await;
        let delivery = amqp::receive(&mut worker).await;
        assert_eq!(delivery.routing_key.as_str(), "é".repeat(127));
        let headers = delivery.properties.headers().as_ref().unwrap().inner();
        assert_eq!(headers["x-routing-key"], AMQPValue::LongString(key.as_str().into()));
        assert_eq!(script.receive_from().await.0, format!("/topic/{key}"));
    }
    eventually("the count", async || broker.log().contains("2 such deliveries")).await;
}

#[tokio::test]
async fn every_protocol_reads_sys_and_none_writes_it() {
    let broker = Broker::setup().settings("mqtt.sys_interval_seconds = 1").start();
    let mut watcher = mqtt::connect(&broker, "watcher").await;
    watcher.subscribe("$SYS/forged/#", QoS::AtLeastOnce).await;
    watcher.subscribe("end", QoS::AtLeastOnce).await;
    let forged = [("destination", "/topic/$SYS.forged")];
    stomp::connect(&broker).await.expect_refusal("SEND", &forged, "$SYS").await;
    let connection = amqp::connect(&broker).await;
    for (exchange, key) in [("amq.topic", "$SYS.forged"), ("", "amq.topic.$SYS.forged")] {
        let channel = amqp::channel(&connection).await;
        let (options, properties) = Default::default();
        let publish = channel.basic_publish(exchange.into(), key.into(), options, b"x", properties);
        assert!(publish.await.unwrap().await.is_err());
    }
    let mut sender = Party::connect(&broker, Protocol::Mqtt).await;
    let Party::Mqtt(client) = &mut sender else { unreachable!() };
    client
        .handle
        .publish("$SYS/forged", troika_test_support::mqtt5::QoS::AtMostOnce, true, "x")
        .await
        .unwrap();
    sender.send(&Place::topic("end", "end"), &Letter::of("")).await;
    assert_eq!(watcher.receive().await.topic, "end");

    for to in PROTOCOLS {
        let mut reader = Party::subscriber(&broker, to, &Place::topic("$SYS/#", "$SYS.#")).await;
        assert!(reader.receive_from().await.0.contains("$SYS"));
    }
}

#[tokio::test]
async fn no_name_reaches_the_queue_of_a_session_or_a_share_group() {
    let broker = Broker::start();
    let mut device = mqtt::connect_persistent(&broker, "device").await;
    device.subscribe("t", QoS::AtLeastOnce).await;
    device.subscribe("$share/group/t", QoS::AtLeastOnce).await;
    device.disconnect().await;
    stomp::connect(&broker).await.send("/topic/t", "private").await;
    for name in ["device", "mqtt-subscription-deviceqos1", "group", "$share/group/t"] {
        assert_eq!(stomp::drain(&broker, &format!("/queue/{name}")).await, [""; 0], "{name}");
    }
    let mut device = mqtt::connect_persistent(&broker, "device").await;
    for _ in 0..2 {
        assert_eq!(device.receive().await.payload, "private");
    }
}

#[tokio::test]
async fn a_message_through_another_exchange_shows_its_route() {
    let broker = Broker::start();
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    for (to, address) in
        PROTOCOLS.into_iter().zip(["k/1.2", "amq.direct:k.1/2", "/exchange/amq.direct/k.1/2"])
    {
        let queue = format!("{to:?}");
        let mut receiver = Party::subscriber(&broker, to, &Place::queue(&queue)).await;
        amqp::bind(&channel, &queue, "amq.direct", "k.1/2").await;
        amqp::publish(&channel, "amq.direct", "k.1/2", "").await;
        stomp::connect(&broker).await.send("/exchange/amq.direct/k.1/2", "").await;
        for _ in 0..2 {
            assert_eq!(receiver.receive_from().await.0, address);
        }
    }
}
