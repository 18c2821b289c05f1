//! Moving messages, and retrying dead letters.

use serde_json::{Value, json};
use troika_test_support::{Broker, stomp};

use crate::client::{Api, column, fill};

#[tokio::test]
async fn a_move_keeps_order_and_a_full_destination_loses_nothing() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    api.declare("from", json!({ "x-delivery-limit": 0 })).await;
    api.declare("to", json!({ "x-max-length": 3, "x-overflow": "reject-publish" })).await;
    fill(&broker, "from", 5).await;
    let attempt = async |body| api.call("POST", "queues/%2F/from/move", body).await;

    let moved = attempt(json!({ "destination": "to", "count": 2 })).await;
    assert_eq!(moved.json(), json!({ "moved": 2, "skipped": 0 }));
    attempt(json!({ "destination": "to" })).await.expect_failure(400, "is full");
    attempt(json!({ "destination": "none" })).await.expect_failure(404, "no queue 'none'");
    attempt(json!({ "destination": "from" })).await.expect_failure(400, "itself");
    assert_eq!(api.peek("to").await, json!(["0", "1"]));
    let left = api.get("queues/%2F/from/messages").await;
    assert_eq!(column(&left, "payload"), json!(["2", "3", "4"]));
    assert_eq!(column(&left, "redelivered"), json!([false, false, false]));
}

#[tokio::test]
async fn each_dead_letter_goes_back_to_where_it_died() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    api.declare("dead", json!({})).await;
    api.send("dead", "stray").await;
    for queue in ["a", "gone", "b"] {
        api.declare(
            queue,
            json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" }),
        )
        .await;
        api.send(queue, queue).await;
        api.post(&format!("queues/%2F/{queue}/get"), json!({ "ackmode": "reject_requeue_false" }))
            .await;
    }
    api.delete("queues/%2F/gone").await;

    assert_eq!(
        api.post("queues/%2F/dead/retry", Value::Null).await,
        json!({ "moved": 2, "skipped": 2 })
    );
    assert_eq!(api.peek("dead").await, json!(["stray", "gone"]));
    for queue in ["a", "b"] {
        let retried = &api.get(&format!("queues/%2F/{queue}/messages")).await[0];
        assert_eq!(retried["payload"], queue);
        assert_eq!(retried["properties"]["headers"]["x-death"][0]["reason"], "rejected");
    }
}

#[tokio::test]
async fn a_crash_during_a_move_leaves_each_message_in_one_queue() {
    const COUNT: usize = 6_000;
    let mut broker = Broker::start();
    let api = Api::guest(&broker);
    api.declare("to", json!({})).await;
    fill(&broker, "from", COUNT).await;
    let _moving = api.start("POST", "/api/queues/%2F/from/move", r#"{"destination": "to"}"#).await;
    api.wait_for("queues/%2F/to", |queue| queue["messages"].as_u64() > Some(1_000)).await;
    broker.restart();

    let api = Api::guest(&broker);
    let (left, moved) = (api.depth("from").await, api.depth("to").await);
    assert!(moved > 0 && left + moved == COUNT as u64, "{left} {moved}");
    assert_eq!(
        api.post("queues/%2F/from/move", json!({ "destination": "to" })).await["moved"],
        left
    );
    let numbers: Vec<_> = (0..COUNT).map(|number| number.to_string()).collect();
    assert!(stomp::drain(&broker, "/queue/to").await == numbers);
}

#[tokio::test]
async fn a_forged_death_is_not_retried() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    for queue in ["dead", "other", "plain", "fixed", "free", "elsewhere"] {
        api.declare(queue, json!({})).await;
    }
    for (queue, key) in [("fixed", Some("k")), ("free", None), ("elsewhere", Some("other"))] {
        let mut definition = json!({ "dead-letter-exchange": "amq.direct" });
        key.inspect(|&key| definition["dead-letter-routing-key"] = key.into());
        let policy = json!({ "pattern": queue, "definition": definition });
        api.put(&format!("policies/%2F/{queue}"), policy).await;
    }
    for (queue, key) in [("dead", "k"), ("dead", "free"), ("other", "other")] {
        let path = format!("bindings/%2F/e/amq.direct/q/{queue}");
        api.post(&path, json!({ "routing_key": key })).await;
    }
    for (exchange, key, origin) in [
        ("amq.direct", "k", "plain"),
        ("amq.default", "dead", "fixed"),
        ("amq.default", "dead", "free"),
        ("amq.direct", "free", "fixed"),
        ("amq.direct", "other", "elsewhere"),
    ] {
        let properties = json!({ "headers": { "x-death": [{ "queue": origin }], "BCC": ["k"] } });
        let forged = json!({ "routing_key": key, "payload": "forged", "properties": properties });
        api.post(&format!("exchanges/%2F/{exchange}/publish"), forged).await;
    }
    for queue in ["fixed", "free"] {
        api.send(queue, queue).await;
        let path = format!("queues/%2F/{queue}/get");
        api.post(&path, json!({ "ackmode": "reject_requeue_false" })).await;
    }

    let retried = api.post("queues/%2F/dead/retry", Value::Null).await;
    assert_eq!(retried, json!({ "moved": 2, "skipped": 5 }));
    for queue in ["fixed", "free"] {
        assert_eq!(api.peek(queue).await, json!([queue]));
    }
}
