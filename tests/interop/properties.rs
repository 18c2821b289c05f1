//! Properties that only some protocols have.

use lapin::BasicProperties;
use lapin::types::{AMQPValue, DecimalValue};
use rumqttc::LastWill;
use troika_test_support::mqtt::QoS;
use troika_test_support::{Broker, amqp, eventually, mqtt, stomp};

use crate::party::{Letter, PROTOCOLS, Party, Place, Protocol, table, text};

fn headers(headers: &[(&str, &str)]) -> Vec<(String, String)> {
    headers.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

#[tokio::test]
async fn all_of_amqps_properties_cross_to_stomp_and_back() {
    let broker = Broker::start();
    let properties = BasicProperties::default()
        .with_content_encoding("gzip".into())
        .with_delivery_mode(2)
        .with_priority(5)
        .with_message_id("m-1".into())
        .with_timestamp(1_700_000_000)
        .with_type("order".into())
        .with_user_id("guest".into())
        .with_app_id("shop".into());
    let as_headers = [
        ("content-encoding", "gzip"),
        ("persistent", "true"),
        ("priority", "5"),
        ("amqp-message-id", "m-1"),
        ("timestamp", "1700000000"),
        ("type", "order"),
        ("user-id", "guest"),
        ("app-id", "shop"),
    ];
    let login = [("login", "guest"), ("passcode", "guest")];
    let mut script = stomp::connect_with(&broker, &login).await.unwrap();
    script.subscribe("/queue/there", &[]).await;
    script.send_with("/queue/back", &as_headers, "").await;
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    amqp::publish_with(&channel, "", "there", "", properties.clone()).await;
    let message = script.receive().await;
    for (name, value) in as_headers {
        assert_eq!(message.header(name), Some(value), "{name}");
    }
    assert_eq!(
        amqp::receive(&mut amqp::consume(&channel, "back").await).await.properties,
        properties
    );
}

#[tokio::test]
async fn typed_headers_become_text_and_those_with_none_are_left_out_and_counted() {
    let (broker, place) = (Broker::start(), Place::topic("t", "t"));
    let typed = table([
        ("bool", true.into()),
        ("decimal", AMQPValue::DecimalValue(DecimalValue { scale: 2, value: 5 })),
        ("double", 0.25.into()),
        ("integer", (-7).into()),
        ("time", AMQPValue::Timestamp(17)),
        ("binary", AMQPValue::ByteArray(b"\xff"[..].into())),
        ("nul", text("a\0b")),
        ("table", table([("a", 1.into())]).into()),
        ("void", AMQPValue::Void),
    ]);
    let as_text = [
        ("bool", "true"),
        ("decimal", "0.05"),
        ("double", "0.25"),
        ("integer", "-7"),
        ("time", "17"),
    ];
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    for to in [Protocol::Mqtt, Protocol::Stomp] {
        let mut receiver = Party::subscriber(&broker, to, &place).await;
        let properties = BasicProperties::default().with_headers(typed.clone());
        amqp::publish_with(&channel, "amq.topic", "t", "", properties).await;
        assert_eq!(receiver.receive().await.headers, headers(&as_text), "{to:?}");
    }
    eventually("the count", async || broker.log().contains("2 such deliveries")).await;
}

#[tokio::test]
async fn a_publishers_headers_never_replace_the_brokers() {
    let (broker, place) = (Broker::start(), Place::topic("t", "t"));
    let names = ["destination", "content-length", "subscription", "ack", "retained", "user-id"];
    let forged = Letter { headers: headers(&names.map(|name| (name, "0"))), ..Letter::of("body") };
    let mut script = Party::subscriber(&broker, Protocol::Stomp, &place).await;
    for from in [Protocol::Mqtt, Protocol::Amqp] {
        Party::connect(&broker, from).await.send(&place, &forged).await;
        assert_eq!(script.receive_from().await, ("/topic/t".into(), Letter::of("body")));
    }
}

#[tokio::test]
async fn a_header_of_one_protocol_gives_no_orders_in_another() {
    let (broker, place) = (Broker::start(), Place::topic("t", "t"));
    let orders =
        [("expiration", "0"), ("retain", "true"), ("x-delay", "600000"), ("x-retain", "true")];
    let mut worker = Party::subscriber(&broker, Protocol::Amqp, &place).await;
    let mut sensor = Party::connect(&broker, Protocol::Mqtt).await;
    sensor.send(&place, &Letter { headers: headers(&orders), ..Letter::of("now") }).await;
    assert_eq!(worker.receive().await.expiry_seconds, None);
    let mut late = Party::subscriber(&broker, Protocol::Stomp, &place).await;
    sensor.send(&place, &Letter::of("live")).await;
    assert_eq!(late.receive().await, Letter::of("live"));
}

#[tokio::test]
async fn a_selector_reads_every_protocols_properties() {
    let (broker, place) = (Broker::start(), Place::topic("t", "t"));
    let mut script = stomp::connect(&broker).await;
    script.subscribe("/topic/t", &[("selector", "size > 9 AND JMSCorrelationID = 'c'")]).await;
    for from in PROTOCOLS {
        let mut sender = Party::connect(&broker, from).await;
        for size in ["9", "10"] {
            let (headers, correlation_id) = (headers(&[("size", size)]), Some("c".into()));
            sender.send(&place, &Letter { headers, correlation_id, ..Letter::of(size) }).await;
        }
        assert_eq!(script.receive().await.text(), "10", "{from:?}");
    }
}

#[tokio::test]
async fn an_mqtt_3_client_gets_the_body_at_qos_1_at_most() {
    let (broker, place) = (Broker::start(), Place::topic("t", "t"));
    let mut display = mqtt::connect(&broker, "display").await;
    for (asked, given) in [(QoS::ExactlyOnce, QoS::AtLeastOnce), (QoS::AtMostOnce, QoS::AtMostOnce)]
    {
        display.subscribe("t", asked).await;
        for from in [Protocol::Amqp, Protocol::Stomp] {
            let letter = Letter { headers: headers(&[("a", "b")]), ..Letter::of("body") };
            Party::connect(&broker, from).await.send(&place, &letter).await;
            let publish = display.receive().await;
            assert_eq!((&*publish.payload, publish.qos), (&b"body"[..], given));
        }
    }
}

#[tokio::test]
async fn qos_shows_as_delivery_mode_and_a_queue_keeps_even_qos_0() {
    let mut broker = Broker::start();
    let durable = [("durable", "true"), ("auto-delete", "false"), ("x-queue-name", "q")];
    let mut script = stomp::connect(&broker).await;
    script.subscribe("/topic/t", &durable).await;
    script.disconnect().await;
    let mut sensor = mqtt::connect(&broker, "sensor").await;
    for qos in [QoS::AtMostOnce, QoS::AtLeastOnce, QoS::ExactlyOnce] {
        sensor.publish("t", qos, "").await;
    }
    broker.restart();
    let connection = amqp::connect(&broker).await;
    let mut worker = amqp::consume(&amqp::channel(&connection).await, "q").await;
    for mode in [1, 2, 2] {
        assert_eq!(*amqp::receive(&mut worker).await.properties.delivery_mode(), Some(mode));
    }
}

#[tokio::test]
async fn a_will_reaches_every_protocol() {
    let (broker, place) = (Broker::start(), Place::topic("gone/7", "gone.7"));
    for to in PROTOCOLS {
        let mut watcher = Party::subscriber(&broker, to, &place).await;
        let mut options = mqtt::options(&broker, "sensor");
        options.set_last_will(LastWill::new("gone/7", "offline", QoS::AtLeastOnce, false));
        drop(mqtt::Client::connect(options).await);
        assert_eq!(watcher.receive().await, Letter::of("offline"));
    }
}

#[tokio::test]
async fn of_a_repeated_stomp_header_only_the_first_crosses() {
    let (broker, place) = (Broker::start(), Place::topic("t", "t"));
    let (first, both) = (headers(&[("h", "1")]), headers(&[("h", "1"), ("h", "2")]));
    for (from, to, expected) in [
        (Protocol::Stomp, Protocol::Mqtt, &first),
        (Protocol::Stomp, Protocol::Amqp, &first),
        (Protocol::Mqtt, Protocol::Stomp, &both),
    ] {
        let mut receiver = Party::subscriber(&broker, to, &place).await;
        let letter = Letter { headers: both.clone(), ..Letter::default() };
        Party::connect(&broker, from).await.send(&place, &letter).await;
        assert_eq!(receiver.receive().await.headers, *expected, "{from:?} to {to:?}");
    }
}

#[tokio::test]
async fn what_is_too_long_for_a_protocol_is_left_out_and_the_rest_arrives() {
    let (broker, place) = (Broker::start(), Place::topic("t", "t"));
    let (long, longer) = ("x".repeat(256), "x".repeat(65_536));
    let kept = Letter { headers: headers(&[("kept", "1")]), ..Letter::of("body") };
    for (to, name, value) in [
        (Protocol::Amqp, &*long, "1"),
        (Protocol::Amqp, "content-type", &long),
        (Protocol::Amqp, "beyond-frame-max", &"x".repeat(200_000)),
        (Protocol::Mqtt, "name", &longer),
        (Protocol::Mqtt, "reply-to", "/topic/a.#"),
    ] {
        let mut receiver = Party::subscriber(&broker, to, &place).await;
        stomp::connect(&broker)
            .await
            .send_with("/topic/t", &[(name, value), ("kept", "1")], "body")
            .await;
        assert!(receiver.receive().await == kept, "{name} to {to:?}");
    }
}
