//! What other protocols' messages look like in MQTT, and the reverse.

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use troika_test_support::mqtt_raw::*;
use troika_test_support::{Broker, amqp, stomp};

#[tokio::test]
async fn separators_units_and_types_are_converted_from_amqp() {
    let broker = &Broker::start();
    let mut client = V5.subscriber(broker, "c", "#", 2);
    let connection = amqp::connect(broker).await;
    let channel = amqp::channel(&connection).await;
    let mut headers = FieldTable::default();
    headers.insert("count".into(), AMQPValue::LongInt(-3));
    headers.insert("nested".into(), AMQPValue::FieldTable(FieldTable::default()));
    let properties = BasicProperties::default()
        .with_expiration("3600000".into())
        .with_reply_to("replies".into())
        .with_headers(headers);
    amqp::publish_with(&channel, "amq.topic", "host.10/0/0/1", [0, 0xFF], properties).await;
    let got = client.take();
    assert_eq!((&*got.topic, got.qos, &*got.payload), ("host/10.0.0.1", 1, &[0, 0xFF][..]));
    let expected = [message_expiry(3_600), response_topic("$queue/replies"), user("count", "-3")];
    assert_eq!(got.properties, expected);

    amqp::publish(&channel, "amq.topic", "c++", "").await;
    assert_eq!(client.take().topic, "c%2B%2B");
}

#[tokio::test]
async fn user_properties_cannot_forge_or_break_a_stomp_frame() {
    let broker = &Broker::start();
    let mut script = stomp::connect(broker).await;
    script.subscribe("/topic/host.*", &[]).await;
    let sent = message("host/10.0.0.1", 1, "body").with(user("destination", "/forged"));
    V5.client(broker, "c")
        .publish(sent.with(user("note", "a\n\nb")).with(content_type("text/plain")));
    let frame = script.receive().await;
    assert_eq!(frame.header("destination"), Some("/topic/host.10/0/0/1"));
    assert_eq!((frame.header("content-type"), frame.text()), (Some("text/plain"), "body"));
    assert!(frame.header("note").is_some());
}

#[tokio::test]
async fn a_subscriber_whose_queue_is_deleted_is_told() {
    let broker = &Broker::start();
    let mut client = V5.subscriber(broker, "c", "$queue/jobs", 1);
    let connection = amqp::connect(broker).await;
    let channel = amqp::channel(&connection).await;
    channel.queue_delete("jobs".into(), Default::default()).await.unwrap();
    client.expect_disconnect(0x98);
}
