//! Policies from the settings file.

use troika_test_support::mqtt::QoS;
use troika_test_support::{mqtt, stomp};

use crate::client::*;

#[test]
fn the_highest_matching_policy_counts_and_the_lower_limit_wins() {
    let (_broker, mut client) = start_with(
        r#"policies = [
            { pattern = "^short", definition = { max-length = 2 } },
            { pattern = "special$", priority = 1, definition = { max-length = 3 } },
            { pattern = "", apply_to = "sessions", priority = 2, definition = { max-length = 0 } },
        ]"#,
    );
    for (queue, arguments, kept) in [
        ("other", table! {}, 5),
        ("short", table! {}, 2),
        ("short-special", table! {}, 3),
        ("short-own-lower", table! { "x-max-length" => 1 }, 1),
        ("short-own-higher", table! { "x-max-length" => 4 }, 2),
    ] {
        client.queue_with(queue, arguments.clone());
        client.fill(queue, "1 2 3 4 5");
        client.queue_with(queue, arguments);
        assert_eq!(client.drain(queue).len(), kept, "{queue}");
    }
}

#[test]
fn a_policy_comes_and_goes_without_redeclaring_the_queue() {
    let (broker, mut client) = start();
    client.queue("jobs");
    client.bind("dead", "amq.fanout", "");
    client.fill("jobs", "1 2 3");
    client.sync();
    let policy = r#"policies = [
        { pattern = "jobs", definition = { max-length = 1, dead-letter-exchange = "amq.fanout" } },
    ]"#;
    let broker = broker.into_setup().settings(policy).start();
    let mut client = Client::connect(&broker);
    client.await_count("dead", 2);
    client.queue("jobs");

    let broker = broker.into_setup().settings("").start();
    let mut client = Client::connect(&broker);
    client.fill("jobs", "4");
    assert_eq!(client.drain("jobs"), ["3", "4"]);
}

#[test]
fn a_policy_gives_a_time_to_live_and_a_delivery_limit() {
    let (_broker, mut client) = start_with(
        r#"policies = [
            { pattern = "brief", definition = { message-ttl = 10 } },
            { pattern = "once", definition = { delivery-limit = 0 } },
        ]"#,
    );
    for (queue, reason) in [("brief", "expired"), ("once", "delivery_limit")] {
        client.queue_with_dead_letters(queue, table! {});
        client.fill(queue, "a");
        if queue == "once" {
            let tag = client.get(queue).tag;
            client.requeue(tag);
        }
        assert_eq!(client.get("dead").header("x-first-death-reason"), Some(value(reason)));
    }
}

#[tokio::test]
async fn policies_bound_mqtt_sessions_and_stomp_subscriptions() {
    let (broker, mut client) = start_with(
        r#"policies = [
            { pattern = "^sensor", apply_to = "sessions", definition = { max-length = 2 } },
            { pattern = "", apply_to = "subscriptions", definition = { max-length = 1 } },
        ]"#,
    );
    let mut sensor = mqtt::connect_persistent(&broker, "sensor-1").await;
    sensor.subscribe("orders", QoS::AtLeastOnce).await;
    sensor.disconnect().await;
    let durable = [("durable", "true"), ("auto-delete", "false")];
    let mut script = stomp::connect(&broker).await;
    script.subscribe("/topic/orders", &durable).await;
    script.disconnect().await;
    client.bind("orders", "amq.topic", "orders");
    for body in ["1", "2", "3"] {
        client.publish("amq.topic", "orders", body);
    }
    assert_eq!(client.count("orders"), 3);

    let mut sensor = mqtt::connect_persistent(&broker, "sensor-1").await;
    assert_eq!(sensor.receive().await.payload, "2");
    let mut script = stomp::connect(&broker).await;
    script.subscribe("/topic/orders", &durable).await;
    assert_eq!(script.receive().await.text(), "3");
}
