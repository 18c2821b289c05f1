//! What one request, or many, can cost.

use std::time::Duration;

use serde_json::{Value, json};
use troika_test_support::Broker;

use crate::client::Api;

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
