//! A pipeline can do what its creator can, and no more.

use serde_json::{Value, json};
use troika_test_support::http::{Api, column};

use crate::{Site, assert_contains, path};

const SPREAD: &str = r#"INSERT INTO "out/{k}" SELECT k, count(*) AS n FROM "in/#" GROUP BY k"#;

async fn alice(site: &Site) -> Api {
    let alice = site.api.add_user(&site.broker, "alice", "policymaker").await;
    allow(site, json!(["out/#", "pipelines/#"])).await;
    alice
}

async fn allow(site: &Site, publish: Value) {
    let rules = json!({
        "publish": publish, "deny_publish": ["out/secret"],
        "subscribe": ["in/#", "limits/open"], "deny_subscribe": ["in/secret"],
    });
    site.api.put("topic-rules/%2F/alice", rules).await;
}

#[tokio::test]
async fn a_statement_beyond_its_creators_rights_is_refused() {
    let site = Site::start().await;
    let alice = alice(&site).await;
    site.api.declare("private", json!({})).await;
    for (sql, cause) in [
        (r#"INSERT INTO "out/a" SELECT k FROM "private""#, "read access"),
        (r#"INSERT INTO "out/a" SELECT k FROM queue."private""#, "read access"),
        (r#"INSERT INTO "private" SELECT k FROM "in/a""#, "write access"),
        (r#"INSERT INTO queue."private" SELECT k FROM "in/a""#, "write access"),
    ] {
        alice.call("PUT", &path("p"), json!({ "sql": sql })).await.expect_failure(403, cause);
    }
    let elsewhere = json!({ "sql": SPREAD, "error_topic": "private" });
    alice.call("PUT", &path("p"), elsewhere).await.expect_failure(403, "error_topic");
    assert_eq!(site.api.get("pipelines").await, json!([]));
    assert_eq!(column(&site.api.get("queues?kind=all").await, "name"), json!(["private"]));
}

#[tokio::test]
async fn data_steers_no_row_past_the_rights() {
    let mut site = Site::start().await;
    alice(&site).await.put(&path("p"), json!({ "sql": SPREAD })).await;
    site.record("out", "out.#").await;
    site.record("errors", "pipelines.#").await;
    site.send("/topic/in.secret", [json!({ "k": "leak" })]).await;
    site.send("/topic/in.a", ["a", "secret", "a"].map(|k| json!({ "k": k }))).await;
    assert_eq!(site.take("out", 2).await, [1, 2].map(|n| json!({ "k": "a", "n": n })));
    let error = &site.take("errors", 1).await[0];
    assert_eq!(error["row"], json!({ "k": "secret", "n": 1 }));
    assert_contains(&error["reason"], "write access to topic 'out/secret'");
}

#[tokio::test]
async fn a_retained_value_is_read_only_with_the_right_to() {
    let mut site = Site::start().await;
    let alice = alice(&site).await;
    for topic in ["limits/open", "limits/closed"] {
        let message = json!({ "topic": topic, "payload": "kept", "retain": true });
        site.api.post("exchanges/%2F/amq.topic/publish", message).await;
    }
    let sql = r#"INSERT INTO "out/a" SELECT retained('limits/{k}') AS v FROM "in/a""#;
    let events = ["open", "closed"].map(|k| json!({ "k": k }));
    let expected = [json!({ "v": "kept" }), json!({ "v": null })];
    let messages = events.clone().map(|event| json!({ "topic": "in/a", "payload": event }));
    let trial =
        alice.post("pipeline-trials/%2F", json!({ "sql": sql, "messages": messages })).await;
    assert_eq!(column(&trial["rows"], "payload"), json!(expected.clone().map(|it| it.to_string())));

    alice.put(&path("p"), json!({ "sql": sql })).await;
    site.record("out", "out.#").await;
    site.send("/topic/in.a", events).await;
    assert_eq!(site.take("out", 2).await, expected);
}

#[tokio::test]
async fn a_withdrawn_right_stops_it_until_the_right_returns() {
    let mut site = Site::start().await;
    let sql = SPREAD.replace("{k}", "all");
    alice(&site).await.put(&path("p"), json!({ "sql": sql })).await;
    site.record("out", "out.#").await;
    allow(&site, json!(["pipelines/#"])).await;
    site.send("/topic/in.a", vec![json!({ "k": "a" }); 2]).await;
    site.await_reason("p", "write access").await;
    assert_eq!(site.api.depth("out").await, 0);

    let site = site.restart().await;
    allow(&site, json!(["out/#", "pipelines/#"])).await;
    assert_eq!(site.take("out", 2).await, [1, 2].map(|n| json!({ "k": "a", "n": n })));
}

#[tokio::test]
async fn a_deleted_user_takes_its_pipelines_with_it() {
    let site = Site::start().await;
    alice(&site).await.put(&path("p"), json!({ "sql": SPREAD })).await;
    site.api.delete("users/alice").await;
    site.api.wait_for("pipelines", |all| *all == json!([])).await;
    assert_eq!(site.api.get("queues?kind=all").await, json!([]));
    assert_eq!(site.restart().await.api.get("pipelines").await, json!([]));
}

#[tokio::test]
async fn only_its_creator_or_an_administrator_reaches_a_pipeline() {
    let mut site = Site::start().await;
    let (alice, body) = (alice(&site).await, json!({ "sql": SPREAD }));
    alice.put(&path("p"), body.clone()).await;
    site.stomp.send("/topic/in.a", "{private").await;
    site.await_fields("p", json!({ "errors": 1 })).await;
    let values = format!("{}/values", path("p"));
    for (name, tag, cause) in [("bob", "policymaker", "alice"), ("eve", "management", "tag")] {
        let other = site.api.add_user(&site.broker, name, tag).await;
        site.api.put(&format!("topic-rules/%2F/{name}"), json!({ "publish": ["#"] })).await;
        other.call("PUT", &path("p"), body.clone()).await.expect_failure(403, cause);
        other.call("DELETE", &path("p"), Value::Null).await.expect_failure(403, cause);
        other.try_get(&values).await.expect_failure(403, "alice");
        assert_eq!(other.get(&path("p")).await["last_error"], Value::Null);
    }
    alice.get(&values).await;
    site.api.put(&path("p"), body).await;
    site.await_fields("p", json!({ "user": "alice", "status": "running" })).await;
}
