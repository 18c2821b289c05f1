//! Policies that are put while queues exist.

use serde_json::{Value, json};
use troika_test_support::Broker;
use troika_test_support::http::{Api, assert_has, column, fill};

fn policy(priority: i32, definition: Value) -> Value {
    json!({ "pattern": "^jobs$", "apply-to": "queues", "priority": priority, "definition": definition })
}

#[tokio::test]
async fn a_policy_reaches_existing_queues_and_outlives_a_crash() {
    let mut broker = Broker::start();
    let api = Api::guest(&broker);
    fill(&broker, "jobs", 5).await;
    fill(&broker, "other", 5).await;
    assert_eq!(api.put("policies/%2F/short", policy(0, json!({ "max-length": 4 }))).await, 201);
    assert_eq!(api.put("policies/%2F/short", policy(0, json!({ "max-length": 3 }))).await, 204);
    assert_eq!((api.peek("jobs").await, api.depth("other").await), (json!(["2", "3", "4"]), 5));
    api.put("policies/%2F/shorter", policy(1, json!({ "max-length": 2 }))).await;

    broker.restart();
    let api = Api::guest(&broker);
    assert_has(&api.get("policies/%2F/short").await, policy(0, json!({ "max-length": 3 })));
    let effect = json!({ "policy": "shorter", "effective_policy_definition": { "max-length": 2 } });
    assert_has(&api.get("queues/%2F/jobs").await, effect);
    assert_eq!(api.peek("jobs").await, json!(["3", "4"]));
    api.delete("policies/%2F/shorter").await;
    assert_eq!(api.get("queues/%2F/jobs").await["policy"], "short");
    api.delete("policies/%2F/short").await;
    fill(&broker, "jobs", 5).await;
    assert_has(&api.get("queues/%2F/jobs").await, json!({ "policy": null, "messages": 7 }));
    broker.restart();
    assert_eq!(Api::guest(&broker).get("policies").await, json!([]));
}

#[tokio::test]
async fn a_policy_can_start_and_stop_a_queues_expiry() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    let expiring =
        |pattern, life_ms| json!({ "pattern": pattern, "definition": { "expires": life_ms } });
    api.declare("spared", json!({})).await;
    api.declare("doomed", json!({})).await;
    api.put("policies/%2F/spare", expiring("spared", 4_000)).await;
    api.delete("policies/%2F/spare").await;
    api.put("policies/%2F/doom", expiring("doomed", 4_000)).await;
    api.wait_for("queues", |queues| column(queues, "name") == json!(["spared"])).await;
}

#[tokio::test]
async fn a_policy_that_cannot_hold_is_refused() {
    let settings = "[[policies]]\npattern = 'x'\ndefinition = { max-length = 1 }";
    let broker = Broker::setup().settings(settings).start();
    let api = Api::guest(&broker);
    for (name, body, cause) in [
        ("p", policy(0, json!({ "ha-mode": "all" })), "ha-mode"),
        ("p", policy(0, json!({ "max-length": -1 })), "0 or more"),
        ("p", json!({ "pattern": "(", "definition": {} }), "policy \"p\""),
        ("settings-1", policy(0, json!({})), "settings file"),
    ] {
        api.call("PUT", &format!("policies/%2F/{name}"), body).await.expect_failure(400, cause);
    }
    api.put("vhosts/plant", Value::Null).await;
    api.put("policies/plant/p", policy(0, json!({}))).await;
    api.delete("vhosts/plant").await;
    assert_eq!(column(&api.get("policies").await, "name"), json!(["settings-1"]));
}

#[tokio::test]
async fn a_byte_limit_counts_only_the_bodies_of_a_recovered_backlog() {
    let mut broker = Broker::start();
    // Their bodies have 2,890 bytes.
    fill(&broker, "jobs", 1_000).await;
    broker.restart();
    let api = Api::guest(&broker);
    api.put("policies/%2F/p", policy(0, json!({ "max-length-bytes": 2_885 }))).await;
    assert_eq!(api.peek("jobs").await[0], "5");
}
