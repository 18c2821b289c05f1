//! What one request, or many, can cost.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinSet;
use troika_test_support::Broker;
use troika_test_support::http::Api;

#[tokio::test]
async fn a_large_list_or_object_in_a_body_is_refused() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    let tree = |count| json!({ "a": vec![json!({ "": 0 }); count] });
    let message = |headers, payload| json!({ "routing_key": "q", "payload": payload, "properties": { "headers": headers } });
    let publish = "exchanges/%2F/amq.default/publish";
    let large = tree(30_000);
    for (method, path, body) in [
        ("POST", publish, message(large.clone(), "")),
        ("POST", publish, message(json!({ "a": "x".repeat(140_000) }), "")),
        ("POST", publish, json!(["q", null, "", "auto", { "headers": large }])),
        ("POST", "exchanges/%2F/amq.default/route", message(large.clone(), "")),
        ("PUT", "queues/%2F/q", json!({ "arguments": large })),
        ("PUT", "exchanges/%2F/e", json!({ "type": "topic", "arguments": large })),
        ("POST", "bindings/%2F/e/amq.topic/e/amq.fanout", json!({ "arguments": large })),
        ("PUT", "policies/%2F/p", json!({ "pattern": "", "definition": large })),
        ("PUT", "users/ada", json!({ "tags": large })),
    ] {
        api.call(method, path, body).await.expect_failure(400, "at most 131072 bytes");
    }
    api.declare("q", json!({})).await;
    assert_eq!(
        api.post(publish, message(tree(15_000), &"x".repeat(3 << 20))).await["routed"],
        true
    );
}

#[tokio::test]
async fn a_third_listing_waits_and_stalled_readers_do_not_keep_it_out() {
    const COUNT: usize = 4_000;
    let broker = Broker::start();
    let api = Api::guest(&broker);
    // Far more than the sockets hold.
    let arguments = json!({ "a": "x".repeat(4_000) });
    let exchange = |number| json!({ "name": format!("e{number}"), "type": "fanout", "durable": false, "arguments": arguments });
    api.post("definitions", json!({ "exchanges": (0..COUNT).map(exchange).collect::<Value>() }))
        .await;
    let mut stalled = Vec::new();
    for _ in 0..2 {
        let mut reader = api.start("GET", "/api/exchanges", "").await;
        reader.expect("HTTP/1.0 200").await;
        stalled.push(reader);
    }

    let mut third = api.start("GET", "/api/queues", "").await;
    assert!(third.is_silent_for(Duration::from_millis(200)).await);
    assert_eq!(api.get("whoami").await["name"], "guest");
    assert!(third.read_to_close().await.ends_with(b"[]"));
    let mut is_any_cut = false;
    for mut reader in stalled {
        is_any_cut |= !reader.read_to_close().await.ends_with(b"]");
    }
    assert!(is_any_cut);
}

#[tokio::test]
async fn a_large_body_is_refused_unread_if_its_sender_lacks_the_right() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    let reader = api.add_user(&broker, "reader", "management").await;
    api.put("permissions/%2F/reader", json!({ "configure": "", "write": "", "read": ".*" })).await;
    let publishes =
        ["default", "topic", "direct"].map(|it| format!("exchanges/%2F/amq.{it}/publish"));
    let imports = ["definitions", "definitions/%2F", "import/mosquitto"].map(String::from);
    for path in publishes.into_iter().chain(imports) {
        let mut request = reader.announce("POST", &format!("/api/{path}"), 60 << 20, "{").await;
        request.expect("HTTP/1.0 403").await;
    }
}

#[tokio::test]
async fn a_token_is_not_slowed_by_a_guesser_of_its_user_at_its_address() {
    let broker = Broker::start();
    let ada = Api::guest(&broker).add_user(&broker, "ada", "management").await;
    let token = ada.post("login", Value::Null).await["token"].take();
    let bearer = format!("Bearer {}", token.as_str().unwrap());
    let mut guesses = JoinSet::new();
    for guess in 0..50 {
        let guesser = Api::user(&broker, "ada", &guess.to_string());
        guesses.spawn(async move { guesser.try_get("whoami").await.status });
    }
    for _ in 0..5 {
        assert_eq!(guesses.join_next().await.unwrap().unwrap(), 401);
    }
    Api::anonymous(broker.http()).with("Authorization", &bearer).get("whoami").await;
    while guesses.try_join_next().is_some() {}
    assert!(!guesses.is_empty());
}
