//! No answer about durable state leaves before its sync.

use serde_json::{Value, json};
use troika_test_support::http::Api;

use crate::sync_gate::Gate;

#[tokio::test]
async fn every_change_waits_for_its_sync() {
    let (broker, mut gate) = Gate::start().await;
    let api = Api::guest(&broker);
    api.declare("from", json!({})).await;
    for payload in ["a", "b", "c"] {
        api.send("from", payload).await;
    }
    for (method, path, body) in [
        ("PUT", "queues/%2F/to", Value::Null),
        ("PUT", "exchanges/%2F/e", json!({ "type": "fanout" })),
        ("POST", "bindings/%2F/e/e/q/to", Value::Null),
        ("POST", "exchanges/%2F/e/publish", json!({ "routing_key": "", "payload": "x" })),
        ("POST", "queues/%2F/from/get", json!({ "ackmode": "ack_requeue_false" })),
        ("POST", "queues/%2F/from/move", json!({ "destination": "to" })),
        ("DELETE", "queues/%2F/to/contents", Value::Null),
        ("DELETE", "queues/%2F/to", Value::Null),
        ("PUT", "policies/%2F/p", json!({ "pattern": "", "definition": {} })),
        ("DELETE", "policies/%2F/p", Value::Null),
        ("PUT", "vhosts/plant", Value::Null),
    ] {
        let response = gate.own_sync(path, api.call(method, path, body)).await;
        assert_eq!(response.status / 100, 2, "{method} {path}: {response:?}");
    }
}
