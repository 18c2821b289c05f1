//! What a message from a stream looks like.

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use rumqttc::v5::mqttbytes::v5::PublishProperties;
use serde_json::json;
use troika_test_support::http::{Api, column};
use troika_test_support::mqtt5::QoS::AtLeastOnce;
use troika_test_support::{Broker, amqp, mqtt, mqtt5, stomp};

use crate::reader::{Reader, Via, from};
use crate::{LOG, PAGES, start_with};

const OFFSET: &str = "x-stream-offset";

#[tokio::test]
async fn a_publishers_offset_header_gives_way_and_the_rest_stays() {
    let (broker, _) = start_with(0).await;
    let claimed = [(OFFSET, "99"), ("colour", "red"), (OFFSET, "98")];
    let connection = amqp::connect(&broker).await;
    let mut table = FieldTable::default();
    for (name, text) in claimed {
        table.insert(name.into(), AMQPValue::LongString(text.into()));
    }
    let properties = BasicProperties::default().with_headers(table);
    amqp::publish_with(&amqp::channel(&connection).await, "", "log", "0", properties).await;
    stomp::connect(&broker).await.send_with(LOG, &claimed, "1").await;
    let mut device = mqtt5::connect(&broker, "device").await;
    let user_properties = claimed.map(|(name, text)| (name.into(), text.into())).into();
    let properties = PublishProperties { user_properties, ..Default::default() };
    device
        .handle
        .publish_with_properties("$stream/log", AtLeastOnce, false, "2", properties)
        .await
        .unwrap();
    device.acknowledged(AtLeastOnce).await;

    for via in [Via::Amqp, Via::Stomp, Via::Mqtt5] {
        let mut reader = via.read(&broker, from("first")).await;
        for offset in ["0", "1", "2"] {
            let mut headers: Vec<(String, String)> = match &mut reader {
                Reader::Amqp(_, _, consumer) => {
                    let table = amqp::receive(consumer).await.properties.headers().clone().unwrap();
                    let text = |value: &AMQPValue| match value {
                        AMQPValue::LongLongInt(number) => number.to_string(),
                        other => other.as_long_string().unwrap().to_string(),
                    };
                    table
                        .inner()
                        .iter()
                        .map(|(name, value)| (name.to_string(), text(value)))
                        .collect()
                }
                Reader::Stomp(client) => client.receive().await.headers,
                Reader::Mqtt5(client) => client.receive().await.properties.unwrap().user_properties,
                Reader::Mqtt311(_) => unreachable!(),
            };
            headers.retain(|(name, _)| name == OFFSET || name == "colour");
            headers.sort();
            assert_eq!(
                headers,
                [("colour".into(), "red".into()), (OFFSET.into(), offset.into())],
                "{via:?}"
            );
        }
    }
}

#[tokio::test]
async fn amqp_properties_keep_their_places_around_the_offset() {
    let (broker, _) = start_with(0).await;
    let Reader::Amqp(_connection, channel, mut consumer) = Via::Amqp.read(&broker, from("")).await
    else {
        unreachable!()
    };
    // Each choice of the two properties before the headers, the headers, and one after them.
    for offset in 0..16 {
        let (mut sent, mut table) = (BasicProperties::default(), FieldTable::default());
        if offset & 1 != 0 {
            sent = sent.with_content_type("text/plain".into());
        }
        if offset & 2 != 0 {
            sent = sent.with_content_encoding("".into());
        }
        if offset & 4 != 0 {
            table.insert("a".into(), AMQPValue::ShortInt(7));
            sent = sent.with_headers(table.clone());
        }
        if offset & 8 != 0 {
            sent = sent.with_message_id("id".into());
        }
        amqp::publish_with(&channel, "", "log", "", sent.clone()).await;
        table.insert(OFFSET.into(), AMQPValue::LongLongInt(offset));
        assert_eq!(amqp::receive(&mut consumer).await.properties, sent.with_headers(table));
    }
}

#[tokio::test]
async fn sensors_history_keeps_its_topics() {
    let (broker, api) = start_with(0).await;
    api.post("bindings/%2F/e/amq.topic/q/log", json!({ "routing_key": "sensors.#" })).await;
    let mut device = mqtt::connect(&broker, "device").await;
    device.publish("sensors/a.b/temp", mqtt::QoS::AtMostOnce, "0").await;
    device.publish("elsewhere", mqtt::QoS::AtLeastOnce, "no").await;
    device.publish("sensors/c/temp", mqtt::QoS::ExactlyOnce, "1").await;
    device.publish("$stream/log", mqtt::QoS::AtLeastOnce, "2").await;

    device.subscribe("$stream/log?offset=first", mqtt::QoS::ExactlyOnce).await;
    for expected in [("sensors/a.b/temp", 0), ("sensors/c/temp", 1), ("$stream/log", 1)] {
        let publish = device.receive().await;
        assert_eq!((publish.topic.as_str(), publish.qos as u8), expected);
    }
    let topics = column(&api.get(PAGES).await["messages"], "topic");
    assert_eq!(topics, json!(["sensors/a.b/temp", "sensors/c/temp", null]));
}

#[tokio::test]
async fn a_first_mqtt_publish_declares_the_stream() {
    let broker = Broker::start();
    mqtt::connect(&broker, "device")
        .await
        .publish("$stream/log", mqtt::QoS::AtLeastOnce, "0")
        .await;
    assert_eq!(Api::guest(&broker).get("queues/%2F/log").await["type"], "stream");
    Via::Amqp.read(&broker, from("first")).await.expect([0]).await;
}

#[tokio::test]
async fn a_malformed_stream_filter_fails_alone() {
    let (broker, _) = start_with(0).await;
    let mut client = mqtt5::connect(&broker, "client").await;
    for filter in [
        "$stream/",
        "$stream/#",
        "$stream/log?from=1",
        "$stream/log?offset",
        "$share/g/$stream/log",
    ] {
        let codes = client.subscribe(filter, AtLeastOnce).await.return_codes;
        assert_eq!(format!("{codes:?}"), "[TopicFilterInvalid]", "{filter}");
    }
}
