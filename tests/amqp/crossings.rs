//! How messages from the other protocols look over AMQP, and the reverse.

use rumqttc::v5::mqttbytes::v5::PublishProperties;
use troika_test_support::mqtt5::{self, QoS};
use troika_test_support::stomp;

use crate::client::*;

#[tokio::test]
async fn an_amqp_responder_answers_an_mqtt_request_with_binary_correlation_data() {
    let (broker, mut server) = start();
    server.bind("rpc", "amq.topic", "ask.*");
    let mut device = mqtt5::connect(&broker, "device").await;
    device.subscribe("answers/7", QoS::AtLeastOnce).await;
    let properties = PublishProperties {
        response_topic: Some("answers/7".into()),
        correlation_data: Some(b"\0\xff"[..].into()),
        content_type: Some("text/plain".into()),
        message_expiry_interval: Some(600),
        user_properties: vec![("unit".into(), "kelvin".into())],
        ..Default::default()
    };
    let qos = QoS::AtLeastOnce;
    device.handle.publish_with_properties("ask/time", qos, false, "?", properties).await.unwrap();
    device.acknowledged(qos).await;

    let expected = headers(table! { "unit" => "kelvin" })
        .with_reply_to("amq.topic.answers.7".into())
        .with_correlation_id("hex:00ff".into())
        .with_content_type("text/plain".into())
        .with_expiration("600000".into())
        .with_delivery_mode(2);
    assert_eq!(server.get("rpc").properties, expected);
    let answer = Properties::default().with_correlation_id("hex:00ff".into());
    server.publish_with("", "amq.topic.answers.7", "noon", answer);
    let answer = device.receive().await;
    assert_eq!(answer.properties.unwrap().correlation_data.unwrap(), b"\0\xff"[..]);
}

#[tokio::test]
async fn a_stomp_responder_answers_a_direct_reply_request() {
    let (broker, mut client) = start();
    let mut server = stomp::connect(&broker).await;
    server.subscribe("/queue/rpc", &[]).await;
    let queue = "amq.rabbitmq.reply-to";
    client.call(method!(basic::Consume { queue, no_ack: true }));
    client.publish_with("", "rpc", "?", Properties::default().with_reply_to(queue.into()));
    let request = server.receive().await;
    server.send(request.header("reply-to").unwrap(), "noon").await;
    assert_eq!(client.receive().text(), "noon");
}

#[tokio::test]
async fn a_topic_too_long_for_a_routing_key_comes_in_a_header() {
    let (broker, mut client) = start();
    client.bind("all", "amq.topic", "#");
    let level = "é".repeat(200);
    let mut sensor = mqtt5::connect(&broker, "sensor").await;
    sensor.publish(&format!("a/{level}"), QoS::AtLeastOnce, "").await;
    let (message, key) = (client.get("all"), format!("a.{level}"));
    assert_eq!(message.key, key[..254]);
    assert_eq!(message.header("x-routing-key"), Some(value(&*key)));
}

#[tokio::test]
async fn x_retain_sets_a_retained_value_and_x_retained_asks_for_them() {
    let (broker, mut client) = start();
    let retain = || headers(table! { "x-retain" => true });
    client.publish_with("amq.topic", "door.front", "open", retain());
    client.publish_with("amq.topic", "door.back", "open", retain());
    client.publish_with("amq.topic", "door.back", "", retain());
    client.bind("live", "amq.topic", "door.*");
    for _ in 0..2 {
        client.bind_with("state", "amq.topic", "door.*", table! { "x-retained" => true });
    }
    let message = client.get("state");
    assert_eq!((&*message.key, message.header("x-retained")), ("door.front", Some(value(true))));
    assert_eq!([client.count("state"), client.count("live")], [0, 0]);

    let mut display = mqtt5::connect(&broker, "display").await;
    display.subscribe("door/+", QoS::AtLeastOnce).await;
    let publish = display.receive().await;
    assert!(publish.retain && publish.topic == "door/front");
}

#[test]
fn a_dead_letter_is_never_retained() {
    let (_broker, mut client) = start();
    client.bind("dead", "amq.topic", "jobs");
    client.queue_with("jobs", table! { "x-dead-letter-exchange" => "amq.topic" });
    client.publish_with("", "jobs", "a", headers(table! { "x-retain" => true }));
    client.reject_next("jobs");
    client.get("dead");
    client.bind_with("state", "amq.topic", "#", table! { "x-retained" => true });
    assert_eq!(client.drain("state"), NOTHING);
}

#[test]
fn dollar_topics_escape_a_leading_wildcard_and_sys_cannot_be_written() {
    let (_broker, mut client) = start();
    client.bind("all", "amq.topic", "#");
    client.bind("named", "amq.topic", "$app.#");
    client.publish("amq.topic", "$app.a", "a");
    assert_eq!([client.count("all"), client.count("named")], [0, 1]);
    client.publish("amq.topic", "$SYS.broker.uptime", "forged");
    assert_eq!(client.closed().code, 403);
    client.bind("system", "amq.topic", "$SYS.a");
    client.publish_with("amq.topic", "a", "forged", headers(table! { "CC" => ["$SYS.a"] }));
    assert_eq!(client.count("system"), 0);
}

/// It would see the first key, which may be a topic that its members may not read.
#[tokio::test]
async fn a_share_group_gets_no_copy_through_cc() {
    let (broker, mut client) = start();
    let mut member = mqtt5::connect(&broker, "member").await;
    member.subscribe("$share/g/open", QoS::AtLeastOnce).await;
    client.publish_with("amq.topic", "secret", "copy", headers(table! { "CC" => ["open"] }));
    client.publish_with("amq.topic", "open", "own", headers(table! { "CC" => ["secret"] }));
    assert_eq!(member.receive().await.payload, "own");
}
