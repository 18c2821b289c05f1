//! Broken links and crashes.

use troika_test_support::Broker;
use troika_test_support::mqtt5::{self, Client, QoS};

use crate::{BOTH_WAYS, Relay, Sites, bridged_to, next, publish, subscriber};

/// More than a window.
const MESSAGES: usize = 2_500;

/// The last is at QoS 1, so that its PUBACK follows a sync of all.
async fn publish_numbers(broker: &Broker, topic: &str, qos: QoS) {
    let mut publisher = mqtt5::connect(broker, "publisher").await;
    for number in 0..MESSAGES - 1 {
        publisher.handle.publish(topic, qos, false, number.to_string()).await.unwrap();
    }
    for _ in 0..MESSAGES - 1 {
        publisher.acknowledged(qos).await;
    }
    publisher.publish(topic, QoS::AtLeastOnce, (MESSAGES - 1).to_string()).await;
}

/// Reads until `count` numbers have come. A number may come again, but none may be skipped.
async fn expect_numbers(client: &mut Client, count: usize) {
    let mut due = 0;
    while due < count {
        let number: usize =
            str::from_utf8(&client.receive().await.payload).unwrap().parse().unwrap();
        assert!(number <= due, "{number} came when {due} was due");
        due += usize::from(number == due);
    }
}

#[tokio::test]
async fn qos_0_waits_on_disk_from_the_first_start_and_through_a_kill() {
    let (hub, relay) = (Broker::start(), Relay::start(None).await);
    let mut edge = bridged_to(&relay.address, BOTH_WAYS).start();
    publish_numbers(&edge, "t/a", QoS::AtMostOnce).await;
    edge.restart();
    edge.wait_for_log("bridge hub is down").await;
    let mut there = subscriber(&hub, "t/a").await;
    relay.connect(&hub);
    for number in 0..MESSAGES {
        assert_eq!(next(&mut there).await, format!("t/a {number}"));
    }
}

#[tokio::test]
async fn backlogs_in_both_directions_outlive_kills_in_mid_transfer() {
    let Sites { mut edge, mut hub, relay } = Sites::linked(BOTH_WAYS).await;
    subscriber(&edge, "t/down").await.disconnect().await;
    subscriber(&hub, "t/up").await.disconnect().await;
    relay.cut();
    publish_numbers(&edge, "t/up", QoS::AtLeastOnce).await;
    publish_numbers(&hub, "t/down", QoS::AtLeastOnce).await;

    let mut watcher = mqtt5::connect(&hub, "watcher").await;
    watcher.subscribe("t/up", QoS::AtMostOnce).await;
    relay.connect(&hub);
    watcher.receive().await;
    relay.cut();
    hub.restart();
    edge.restart();
    relay.connect(&hub);
    for broker in [&edge, &hub] {
        let mut subscriber = mqtt5::connect_persistent(broker, "subscriber").await;
        expect_numbers(&mut subscriber, MESSAGES).await;
    }
}

#[tokio::test]
async fn what_was_sent_and_never_acknowledged_is_sent_again() {
    let Sites { edge, hub, relay } = &Sites::linked(BOTH_WAYS).await;
    let (mut here, mut there) = (subscriber(edge, "t/down").await, subscriber(hub, "t/up").await);
    let body = "x".repeat(1_000);
    relay.mute();
    publish(edge, "t/up", &body).await;
    publish(hub, "t/down", &body).await;
    relay.has_swallowed(2 * body.len()).await;
    relay.connect(hub);
    assert_eq!(next(&mut there).await, format!("t/up {body}"));
    assert_eq!(next(&mut here).await, format!("t/down {body}"));
}

#[tokio::test]
async fn a_silent_link_is_replaced() {
    let Sites { edge, hub, relay } =
        &Sites::linked(&format!("keep_alive_seconds = 1\n{BOTH_WAYS}")).await;
    let mut there = subscriber(hub, "t/a").await;
    relay.mute();
    publish(edge, "t/a", "1").await;
    edge.wait_for_log("did not answer a ping").await;
    assert_eq!(next(&mut there).await, "t/a 1");
}

#[tokio::test]
async fn a_policy_bounds_what_waits_for_the_link() {
    let (hub, relay) = (Broker::start(), Relay::start(None).await);
    let policy = "[[policies]]\npattern = '^bridge'\ndefinition = { max-length = 2 }";
    let edge = bridged_to(&relay.address, &format!("{BOTH_WAYS}\n{policy}")).start();
    for body in ["1", "2", "3", "4", "5"] {
        publish(&edge, "t/a", body).await;
    }
    let mut there = subscriber(&hub, "t/a").await;
    relay.connect(&hub);
    assert_eq!([next(&mut there).await, next(&mut there).await], ["t/a 4", "t/a 5"]);
    let mut refused = subscriber(&edge, "$queue/bridge.hub.refused").await;
    assert_eq!(refused.receive().await.payload, "2");
}
