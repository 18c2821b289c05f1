//! What crosses, under which name, and how often.

use rumqttc::v5::mqttbytes::v5::PublishProperties;
use troika_test_support::mqtt5::{self, QoS};
use troika_test_support::{Broker, amqp};

use crate::{BOTH_WAYS, LINKED, Relay, Sites, bridged_to, next, publish, subscriber};

#[tokio::test]
async fn each_entry_carries_its_own_direction_and_trades_prefixes() {
    for protocol in ["5", "3.1.1"] {
        let topics = r#"topics = [
            { filter = "+/up", direction = "out", local_prefix = "here/", remote_prefix = "sites/7/" },
            { filter = "down/#", direction = "in", remote_prefix = "sites/7/" },
        ]"#;
        let Sites { edge, hub, .. } =
            &Sites::linked(&format!("protocol = '{protocol}'\n{topics}")).await;
        publish(edge, "down/a", "wrong way").await;
        let mut there = subscriber(hub, "sites/7/+/up").await;
        publish(edge, "there/a/up", "wrong prefix").await;
        publish(edge, "here/10.0.0.1/up", "1").await;
        assert_eq!(next(&mut there).await, "sites/7/10.0.0.1/up 1");

        let mut here = subscriber(edge, "#").await;
        publish(hub, "sites/7/a/up", "wrong way").await;
        publish(hub, "sites/7/down/a.b", "2").await;
        assert_eq!(next(&mut here).await, "down/a.b 2");
    }
}

/// Each message is sent after the last has crossed, so an echo would be in line ahead of it.
#[tokio::test]
async fn topics_that_go_both_ways_arrive_once_on_each_side() {
    for protocol in ["5", "3.1.1"] {
        let Sites { edge, hub, .. } =
            &Sites::linked(&format!("protocol = '{protocol}'\n{BOTH_WAYS}")).await;
        let mut subscribers = [subscriber(edge, "t/#").await, subscriber(hub, "t/#").await];
        for broker in [edge, hub, edge, hub, hub, edge] {
            let body = broker.id().to_string();
            publish(broker, "t/a", &body).await;
            for subscriber in &mut subscribers {
                assert_eq!(next(subscriber).await, format!("t/a {body}"), "MQTT {protocol}");
            }
        }
    }
}

#[tokio::test]
async fn properties_cross_in_both_directions() {
    let Sites { edge, hub, .. } = &Sites::linked(BOTH_WAYS).await;
    let sent = PublishProperties {
        payload_format_indicator: Some(1),
        message_expiry_interval: Some(3_600),
        response_topic: Some("replies/10.0.0.1".into()),
        correlation_data: Some(vec![0, 255].into()),
        user_properties: [("b", "1"), ("a", "2"), ("b", "3")]
            .map(|(k, v)| (k.into(), v.into()))
            .into(),
        content_type: Some("text/plain".into()),
        ..PublishProperties::default()
    };
    for (from, to, topic) in [(edge, hub, "t/out"), (hub, edge, "t/in")] {
        let mut subscriber = subscriber(to, topic).await;
        let publisher = mqtt5::connect(from, "publisher").await;
        let publish = publisher.handle.publish_with_properties(
            topic,
            QoS::ExactlyOnce,
            false,
            "x",
            sent.clone(),
        );
        publish.await.unwrap();
        let got = subscriber.receive().await.properties.unwrap();
        assert!((3_500..=3_600).contains(&got.message_expiry_interval.unwrap()), "{got:?}");
        assert_eq!(PublishProperties { message_expiry_interval: Some(3_600), ..got }, sent);
    }
}

#[tokio::test]
async fn retained_values_from_before_the_bridge_cross_and_stay_retained() {
    let (mut edge, hub) = (Broker::start(), Broker::start());
    for (broker, topic) in [(&edge, "t/edge"), (&hub, "t/hub")] {
        let mut publisher = mqtt5::connect(broker, "publisher").await;
        publisher.publish_retained(topic, QoS::AtLeastOnce, "kept").await;
    }
    edge.kill();
    let edge = bridged_to(&hub.mqtt().to_string(), BOTH_WAYS).in_directory(edge.data_dir()).start();
    for (broker, topic) in [(&edge, "t/hub"), (&hub, "t/edge")] {
        assert_eq!(next(&mut subscriber(broker, topic).await).await, format!("{topic} kept"));
        let mut latecomer = mqtt5::connect(broker, "latecomer").await;
        latecomer.subscribe(topic, QoS::AtLeastOnce).await;
        assert!(latecomer.receive().await.retain, "{topic}");
    }
}

#[tokio::test]
async fn what_the_remote_can_never_take_is_set_aside_and_holds_nothing_up() {
    let hub = Broker::setup().settings("limits.message_bytes = 100").start();
    let Sites { edge, hub, .. } = &Sites::linked_to(hub, BOTH_WAYS).await;
    let mut there = subscriber(hub, "t/#").await;
    let connection = amqp::connect(edge).await;
    let channel = amqp::channel(&connection).await;
    let large = "x".repeat(4 << 20);
    for (key, body) in [("t.large", large.as_str()), ("t.a+b", "no topic"), ("t.fine", "fine")] {
        amqp::publish(&channel, "amq.topic", key, body).await;
    }
    assert_eq!(next(&mut there).await, "t/fine fine");
    let mut refused = amqp::consume(&channel, "bridge.hub.refused").await;
    assert_eq!(amqp::receive(&mut refused).await.data.len(), large.len());
    assert_eq!(amqp::receive(&mut refused).await.data, b"no topic");
    edge.wait_for_log("the remote takes at most").await;
}

#[tokio::test]
async fn an_entry_that_was_removed_buffers_no_more() {
    let relay = Relay::start(None).await;
    let entry = |filter| format!("[[bridges.topics]]\nfilter = '{filter}'\ndirection = 'out'\n");
    let mut before = bridged_to(&relay.address, &["a", "b", "c"].map(entry).concat()).start();
    before.kill();
    let edge = bridged_to(&relay.address, &["b", "c"].map(entry).concat());
    let edge = edge.in_directory(before.data_dir()).start();
    for topic in ["a", "b", "c"] {
        publish(&edge, topic, "").await;
    }
    let connection = amqp::connect(&edge).await;
    let channel = amqp::channel(&connection).await;
    assert_eq!(channel.queue_purge("bridge.hub".into(), Default::default()).await.unwrap(), 2);
    assert_eq!(edge.log_line(LINKED), None);
}
