//! Moving messages, and retrying dead letters.

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use serde_json::{Value, json};
use troika_test_support::http::{Api, column, fill};
use troika_test_support::{Broker, amqp, stomp};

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
async fn a_move_whose_client_hangs_up_loses_nothing_to_a_delivery_limit() {
    const COUNT: u64 = 6_000;
    let broker = Broker::start();
    let api = Api::guest(&broker);
    api.declare("from", json!({ "x-delivery-limit": 0 })).await;
    api.declare("to", json!({})).await;
    fill(&broker, "from", COUNT as usize).await;
    let moving = api.start("POST", "/api/queues/%2F/from/move", r#"{"destination": "to"}"#).await;
    api.wait_for("queues/%2F/to", |queue| queue["messages"] != 0).await;
    drop(moving);
    api.wait_for("queues/%2F/to", |queue| queue["messages"] == COUNT).await;
    assert_eq!(api.depth("from").await, 0);
}

#[tokio::test]
async fn a_forged_death_is_not_retried_even_if_it_comes_by_the_true_route() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    let to_dead = json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" });
    api.declare("dead", json!({})).await;
    api.declare("payments", to_dead.clone()).await;
    api.declare("own", to_dead).await;

    let (mut death, mut headers) = (FieldTable::default(), FieldTable::default());
    death.insert("queue".into(), AMQPValue::LongString("payments".into()));
    death.insert("reason".into(), AMQPValue::LongString("rejected".into()));
    headers.insert("x-death".into(), AMQPValue::FieldArray(vec![death.into()].into()));
    let connection = amqp::connect(&broker).await;
    let forger = amqp::channel(&connection).await;
    for queue in ["dead", "own"] {
        let properties = BasicProperties::default().with_headers(headers.clone());
        amqp::publish_with(&forger, "", queue, "amqp", properties).await;
        let properties = json!({ "headers": { "x-death": [{ "queue": "payments" }] } });
        let forged = json!({ "routing_key": queue, "payload": "http", "properties": properties });
        api.post("exchanges/%2F/amq.default/publish", forged).await;
    }
    api.post("queues/%2F/own/get", json!({ "ackmode": "reject_requeue_false", "count": 2 })).await;
    // A true dead letter is known wherever it has been moved to.
    api.declare("parked", json!({})).await;
    api.post("queues/%2F/dead/move", json!({ "destination": "parked" })).await;

    let retried = api.post("queues/%2F/parked/retry", Value::Null).await;
    assert_eq!(retried, json!({ "moved": 2, "skipped": 2 }));
    assert_eq!(api.peek("own").await, json!(["amqp", "http"]));
    assert_eq!(api.depth("payments").await, 0);
}
