//! Any protocol reaches any other.

use troika_test_support::mqtt::QoS;
use troika_test_support::{Broker, amqp, mqtt, stomp};

/// Empty, binary with the bytes that end frames, and longer than an AMQP frame.
fn bodies() -> [Vec<u8>; 3] {
    [Vec::new(), b"\0\n\xce\xff\0".to_vec(), (0..300_000u32).map(|n| (n % 251) as u8).collect()]
}

#[tokio::test]
async fn topics_cross_all_nine_pairs() {
    let broker = Broker::start();
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    amqp::declare(&channel, "readings").await;
    amqp::bind(&channel, "readings", "amq.topic", "host.*.#").await;
    let mut worker = amqp::consume(&channel, "readings").await;
    let mut display = mqtt::connect(&broker, "display").await;
    display.subscribe("host/+/#", QoS::AtLeastOnce).await;
    let mut script = stomp::connect(&broker).await;
    script.subscribe("/topic/host.*.#", &[]).await;

    let mut sensor = mqtt::connect(&broker, "sensor").await;
    let mut sender = stomp::connect(&broker).await;
    let (topic, key) = ("host/10.0.0.1/load", "host.10/0/0/1.load");
    let destination = format!("/topic/{key}");
    for body in bodies() {
        for from in ["mqtt", "amqp", "stomp"] {
            match from {
                "mqtt" => sensor.publish(topic, QoS::AtLeastOnce, &body).await,
                "amqp" => amqp::publish(&channel, "amq.topic", key, &body).await,
                _ => sender.send(&destination, &body).await,
            }
            let publish = display.receive().await;
            assert_eq!((&*publish.topic, publish.qos), (topic, QoS::AtLeastOnce), "from {from}");
            assert!(publish.payload == body, "{from} to mqtt");

            let delivery = amqp::receive(&mut worker).await;
            let route = (delivery.exchange.as_str(), delivery.routing_key.as_str());
            assert_eq!(route, ("amq.topic", key), "from {from}");
            assert!(delivery.data == body, "{from} to amqp");

            let message = script.receive().await;
            assert_eq!(message.header("destination"), Some(&*destination), "from {from}");
            assert!(message.body == body, "{from} to stomp");
        }
    }
}

#[tokio::test]
async fn queues_cross_all_nine_pairs_and_a_crash() {
    let mut broker = Broker::start();
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    let mut sensor = mqtt::connect(&broker, "sensor").await;
    let mut sender = stomp::connect(&broker).await;
    for queue in ["for-mqtt", "for-amqp", "for-stomp"] {
        sensor.publish(&format!("$queue/{queue}"), QoS::AtLeastOnce, "mqtt").await;
        amqp::publish(&channel, "", queue, "amqp").await;
        sender.send(&format!("/queue/{queue}"), "stomp").await;
    }
    broker.restart();

    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    let mut worker = amqp::consume(&channel, "for-amqp").await;
    let mut device = mqtt::connect(&broker, "device").await;
    device.subscribe("$queue/for-mqtt", QoS::AtLeastOnce).await;
    let mut script = stomp::connect(&broker).await;
    script.subscribe("/queue/for-stomp", &[]).await;
    for from in ["mqtt", "amqp", "stomp"] {
        let publish = device.receive().await;
        assert_eq!((&*publish.topic, &*publish.payload), ("$queue/for-mqtt", from.as_bytes()));
        assert_eq!(amqp::receive(&mut worker).await.data, from.as_bytes());
        let message = script.receive().await;
        assert_eq!(message.header("destination"), Some("/queue/for-stomp"));
        assert_eq!(message.text(), from);
    }
}
