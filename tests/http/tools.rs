//! The fields that Telegraf, KEDA and Flower read. RabbitMQ 4.2 gives the same values in these cases.

use lapin::BasicProperties;
use serde_json::{Value, json};
use troika_test_support::http::{Api, assert_has, column};
use troika_test_support::{Broker, amqp};

#[tokio::test]
async fn queues_and_totals_are_as_rabbitmq_gives_them() {
    let broker = Broker::start();
    let (api, connection) = (Api::guest(&broker), amqp::connect(&broker).await);
    let publisher = amqp::channel(&connection).await;
    amqp::declare(&publisher, "never").await;
    for queue in ["backlog", "busy", "full"] {
        amqp::declare(&publisher, queue).await;
        for second in 0..5 {
            let properties = BasicProperties::default().with_timestamp(1_700_000_000 + second);
            amqp::publish_with(&publisher, "", queue, "xxxxxxxxxx", properties).await;
        }
    }
    let (quick, stuck) = (amqp::channel(&connection).await, amqp::channel(&connection).await);
    let mut deliveries = amqp::consume(&quick, "busy").await;
    for _ in 0..5 {
        amqp::receive(&mut deliveries).await.ack(Default::default()).await.unwrap();
    }
    stuck.basic_qos(2, Default::default()).await.unwrap();
    let _held = amqp::consume(&stuck, "full").await;
    let _idle = connection.create_channel().await.unwrap();
    let totals = json!({ "messages": 10, "messages_ready": 8, "messages_unacknowledged": 2 });
    api.wait_for("overview", |overview| {
        totals.as_object().unwrap().iter().all(|(name, it)| overview["queue_totals"][name] == *it)
    })
    .await;

    let queues = api.get("queues").await;
    for (field, values) in [
        ("name", json!(["backlog", "busy", "full", "never"])),
        ("messages", json!([5, 0, 5, 0])),
        ("messages_ready", json!([5, 0, 3, 0])),
        ("messages_unacknowledged", json!([0, 0, 2, 0])),
        ("message_bytes", json!([50, 0, 50, 0])),
        ("message_bytes_ready", json!([50, 0, 30, 0])),
        ("message_bytes_unacknowledged", json!([0, 0, 20, 0])),
        ("message_bytes_persistent", json!([50, 0, 50, 0])),
        ("consumers", json!([0, 1, 1, 0])),
        // RabbitMQ's is an average over time, which tends to these.
        ("consumer_utilisation", json!([0.0, 1.0, 0.0, 0.0])),
        ("head_message_timestamp", json!([1_700_000_000, null, 1_700_000_000, null])),
        ("idle_since", json!([null, null, null, null])),
        ("durable", json!([true, true, true, true])),
        ("auto_delete", json!([false, false, false, false])),
    ] {
        assert_eq!(column(&queues, field), values, "{field}");
    }
    assert!((20..=50).contains(&queues[2]["message_bytes_ram"].as_u64().unwrap()));
    let stats = json!({ "publish": 5, "deliver": 5, "deliver_get": 5, "ack": 5, "redeliver": 0 });
    assert_has(&queues[1], json!({ "vhost": "/", "message_bytes_ram": 0, "message_stats": stats }));
    assert_has(
        &api.get("overview").await,
        json!({
            "object_totals": { "channels": 4, "connections": 1, "consumers": 2, "queues": 4 },
            "message_stats": { "publish": 15, "deliver": 7, "deliver_get": 7, "ack": 5, "return_unroutable": 0 },
        }),
    );
    assert_eq!(column(&api.get("channels").await, "number"), json!([1, 2, 3, 4]));

    // KEDA's request for a pattern.
    let query = "page=1&use_regex=true&pagination=false&name=%5Eb.%2A&page_size=100";
    let page = api.get(&format!("queues/%2F?{query}")).await;
    assert_eq!(
        (column(&page["items"], "messages"), &page["page_count"]),
        (json!([5, 0]), &json!(1))
    );
    assert!(page["items"][0]["message_stats"]["publish_details"]["rate"].is_f64());
}

#[tokio::test]
async fn the_age_of_a_backlog_on_disk_is_known_and_follows_its_head() {
    let mut broker = Broker::start();
    let api = Api::guest(&broker);
    api.declare("jobs", Value::Object(Default::default())).await;
    for timestamp in [7, 8] {
        let properties = json!({ "timestamp": timestamp });
        let message = json!({ "routing_key": "jobs", "payload": "x", "properties": properties });
        api.post("exchanges/%2F/amq.default/publish", message).await;
    }
    broker.restart();
    let api = Api::guest(&broker);
    for timestamp in [json!(7), json!(8), Value::Null] {
        assert_eq!(api.get("queues").await[0]["head_message_timestamp"], timestamp);
        assert_eq!(api.get("queues/%2F/jobs").await["head_message_timestamp"], timestamp);
        let taken =
            api.post("queues/%2F/jobs/get", json!({ "ackmode": "ack_requeue_false" })).await;
        assert_ne!(taken[0]["redelivered"], true);
    }
}

#[tokio::test]
async fn a_stream_is_listed_exported_and_imported_as_one() {
    let (broker, other) = (Broker::start(), Broker::start());
    let (api, other) = (Api::guest(&broker), Api::guest(&other));
    let arguments =
        json!({ "x-queue-type": "stream", "x-max-age": "7D", "x-max-length-bytes": 9_000 });
    api.declare("log", arguments.clone()).await;
    api.send("log", "x").await;
    let expected = json!({ "type": "stream", "messages": 1, "first_offset": 0, "next_offset": 1 });
    assert_has(&api.get("queues").await[0], expected);
    api.declare("to", json!({})).await;
    let moved = api.call("POST", "queues/%2F/log/move", json!({ "destination": "to" })).await;
    moved.expect_failure(400, "stream");

    let report = other.post("definitions", api.get("definitions").await).await;
    assert_eq!(report["skipped"], json!([]));
    assert_has(
        &other.get("queues/%2F/log").await,
        json!({ "type": "stream", "arguments": arguments }),
    );
}
