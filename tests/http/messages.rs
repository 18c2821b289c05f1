//! Publishing, getting, peeking and purging.

use rumqttc::QoS;
use serde_json::{Value, json};
use troika_test_support::http::{Api, assert_has, column, fill};
use troika_test_support::{Broker, amqp, mqtt};

#[tokio::test]
async fn a_publish_reaches_every_protocol_with_its_properties() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    let mut sensor = mqtt::connect(&broker, "sensor").await;
    sensor.subscribe("plant/#", QoS::AtLeastOnce).await;
    api.declare("log", json!({})).await;
    api.post("bindings/%2F/e/amq.topic/q/log", json!({ "routing_key": "plant.#" })).await;
    let properties = json!({
        "headers": { "n": 7, "list": [true, "x"] }, "content_type": "a/b", "correlation_id": "c",
        "reply_to": "r", "delivery_mode": 2, "priority": 3, "expiration": "600000", "type": "t",
    });
    let message = json!({
        "topic": "plant/7", "payload": "/wA=", "payload_encoding": "base64", "properties": properties,
    });
    let publish = async |message| api.post("exchanges/%2F/amq.topic/publish", message).await;
    assert_eq!(publish(message.clone()).await, json!({ "routed": true }));
    assert_eq!(
        publish(json!({ "routing_key": "x", "payload": "" })).await,
        json!({ "routed": false })
    );

    let received = sensor.receive().await;
    assert_eq!((&*received.topic, &*received.payload), ("plant/7", &[255, 0][..]));
    let peeked = &api.get("queues/%2F/log/messages").await[0];
    assert_has(peeked, message);
    assert_has(peeked, json!({ "routing_key": "plant.7", "payload_bytes": 2 }));
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    let delivery = amqp::receive(&mut amqp::consume(&channel, "log").await).await;
    assert_eq!(delivery.properties.content_type().as_ref().unwrap().as_str(), "a/b");
    assert!(!delivery.redelivered);
}

#[tokio::test]
async fn each_ackmode_of_get_does_what_it_says() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    api.declare("dead", json!({})).await;
    api.declare(
        "jobs",
        json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" }),
    )
    .await;
    for payload in ["aé", "b", "c"] {
        api.send("jobs", payload).await;
    }
    let get = async |body| api.post("queues/%2F/jobs/get", body).await;
    let looked = get(json!({ "count": 9, "ackmode": "ack_requeue_true", "truncate": 2 })).await;
    assert_eq!(column(&looked, "message_count"), json!([2, 1, 0]));
    assert_has(&looked[0], json!({ "payload": "a", "payload_bytes": 3, "redelivered": false }));
    let taken = get(json!({ "ackmode": "ack_requeue_false", "encoding": "base64" })).await;
    assert_has(&taken[0], json!({ "payload": "YcOp", "redelivered": true }));
    get(json!({ "ackmode": "reject_requeue_false" })).await;
    assert_eq!((api.peek("jobs").await, api.peek("dead").await), (json!(["c"]), json!(["b"])));
    api.delete("queues/%2F/jobs/contents").await;
    assert_eq!(get(json!({ "ackmode": "ack_requeue_false" })).await, json!([]));
}

#[tokio::test]
async fn a_peek_reads_from_disk_in_the_order_of_delivery_and_changes_nothing() {
    let mut broker = Broker::start();
    let api = Api::guest(&broker);
    api.declare("jobs", json!({ "x-max-priority": 5, "x-delivery-limit": 0 })).await;
    fill(&broker, "jobs", 300).await;
    let urgent =
        json!({ "routing_key": "jobs", "payload": "urgent", "properties": { "priority": 5 } });
    api.post("exchanges/%2F/amq.default/publish", urgent).await;
    broker.restart();

    let api = Api::guest(&broker);
    let numbers = (0..99).map(|number| number.to_string());
    let expected: Value = ["urgent".to_string()].into_iter().chain(numbers).collect();
    assert_eq!(
        (api.peek("jobs").await, api.peek("jobs").await),
        (expected.clone(), expected.clone())
    );
    let body = json!({ "count": 100, "ackmode": "ack_requeue_false" });
    let taken = api.post("queues/%2F/jobs/get", body).await;
    assert_eq!(column(&taken, "payload"), expected);
    assert_eq!(column(&taken, "redelivered"), json!(vec![false; 100]));
    // By now it has all been read, so the size of what was recovered is exact again.
    api.post("queues/%2F/jobs/get", json!({ "count": 200, "ackmode": "ack_requeue_false" })).await;
    assert_has(&api.get("queues/%2F/jobs").await, json!({ "messages": 1, "message_bytes": 3 }));
}

#[tokio::test]
async fn routing_can_be_asked_without_publishing() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    let mut away = mqtt::connect_persistent(&broker, "away").await;
    away.subscribe("plant/+/temp", QoS::AtLeastOnce).await;
    away.disconnect().await;
    api.declare("log", json!({})).await;
    api.post("bindings/%2F/e/amq.topic/q/log", json!({ "routing_key": "plant.#" })).await;

    let route =
        async |topic| api.post("exchanges/%2F/amq.topic/route", json!({ "topic": topic })).await;
    let mut both = route("plant/7/temp").await["destinations"].as_array().unwrap().clone();
    both.sort_by_key(|queue| queue["name"].to_string());
    assert_has(
        &both[0],
        json!({ "name": "away", "kind": "session", "consumers": 0, "messages": 0 }),
    );
    assert_has(&both[1], json!({ "name": "log", "kind": "queue", "messages": 0 }));
    assert_eq!(route("plant/7").await["total"], 1);
    assert_has(&route("yard").await, json!({ "routed": false, "destinations": [] }));
    assert_eq!(api.get("overview").await["message_stats"]["publish"], 0);
}
