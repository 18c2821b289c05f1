//! Queues, exchanges and bindings, and the lists of them.

use serde_json::{Value, json};
use troika_test_support::Broker;
use troika_test_support::http::{Api, assert_has, column};

#[tokio::test]
async fn what_is_declared_is_listed_and_outlives_a_crash() {
    let mut broker = Broker::start();
    let api = Api::guest(&broker);
    let queue = json!({ "arguments": { "x-max-length": 9, "x-overflow": "reject-publish" } });
    assert_eq!(api.put("queues/%2F/a%2Fb", queue.clone()).await, 201);
    assert_eq!(api.put("queues/%2F/a%2Fb", queue.clone()).await, 204);
    api.call("PUT", "queues/%2F/a%2Fb", json!({})).await.expect_failure(400, "x-max-length");
    assert_eq!(api.put("exchanges/%2F/work", json!({ "type": "headers" })).await, 201);
    let between = "bindings/%2F/e/work/q/a%2Fb";
    api.post(between, json!({ "routing_key": "k ~/" })).await;
    let made = api.call("POST", between, json!({ "arguments": { "colour": "red" } })).await;
    assert!(made.head.contains("location: a%2fb/%7e"), "{made:?}");
    api.post("bindings/%2F/e/amq.topic/e/work", json!({ "routing_key": "#" })).await;

    broker.restart();
    let api = Api::guest(&broker);
    assert_has(&api.get("queues/%2F/a%2Fb").await, queue);
    assert_eq!(
        column(&api.get("queues/%2F/a%2Fb/bindings").await, "source"),
        json!(["", "work", "work"])
    );
    let inward = api.get("exchanges/%2F/work/bindings/destination").await;
    assert_eq!(column(&inward, "source"), json!(["amq.topic"]));
    for key in column(&api.get(between).await, "properties_key").as_array().unwrap() {
        let path = format!("{between}/{}", key.as_str().unwrap().replace('%', "%25"));
        assert_eq!(api.get(&path).await["properties_key"], *key);
        api.delete(&path).await;
    }
    assert_eq!(api.get("exchanges/%2F/work/bindings/source").await, json!([]));
    api.delete("exchanges/%2F/work").await;
    api.send("a/b", "x").await;
    let refused = api.call("DELETE", "queues/%2F/a%2Fb?if-empty=true", Value::Null).await;
    refused.expect_failure(400, "not empty");
    api.delete("queues/%2F/a%2Fb").await;
    api.try_get("queues/%2F/a%2Fb").await.expect_failure(404, "no queue 'a/b'");
    api.try_get("exchanges/%2F/work").await.expect_failure(404, "no exchange");
}

#[tokio::test]
async fn lists_are_filtered_sorted_and_paged() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    // More than the core lists under one hold of its lock.
    let mut client = troika_test_support::stomp::connect(&broker).await;
    for number in (0..1_100).rev() {
        client.write("SEND", &[("destination", &format!("/queue/Job-{number:04}"))], "x").await;
    }
    client.send("/queue/Job-0007", "x").await;

    let all = api.get("queues/%2F/?columns=name").await;
    let names = (0..1_100).map(|number| json!({ "name": format!("Job-{number:04}") }));
    assert_eq!(all, names.collect::<Value>());
    let page = api.get("queues?name=job-10&page=4&page_size=30").await;
    let counts =
        json!({ "page_count": 4, "item_count": 10, "filtered_count": 100, "total_count": 1100 });
    assert_has(&page, counts);
    assert_eq!(page["items"][0]["name"], "Job-1090");
    let found =
        api.get("queues/%2F?page=1&use_regex=true&pagination=false&name=-000%5B12%5D$").await;
    assert_eq!(column(&found["items"], "name"), json!(["Job-0001", "Job-0002"]));
    for field in ["messages", "message_stats.publish", "message_bytes_ready"] {
        let query = format!("sort={field}&sort_reverse=true&columns=name,message_stats.publish");
        let longest = api.get(&format!("queues?page=1&page_size=1&{query}")).await;
        assert_eq!(
            longest["items"],
            json!([{ "name": "Job-0007", "message_stats": { "publish": 2 } }])
        );
    }
    assert_has(&api.get("queues?page=1&name=none").await, json!({ "items": [], "page_count": 0 }));
}

#[tokio::test]
async fn every_failure_is_json_that_names_its_cause() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    let long = format!("/api/exchanges/%2F/{}/publish", "x".repeat(256));
    let topic = "/api/exchanges/%2F/amq.topic/publish";
    for (method, path, body, status, cause) in [
        ("GET", "/api/nothing", "", 404, "no such path"),
        ("GET", "/api/queues/elsewhere", "", 404, "no vhost 'elsewhere'"),
        ("GET", "/api/queues/%FF", "", 400, "UTF-8"),
        ("POST", "/api/queues", "", 405, "Method Not Allowed"),
        ("GET", "/api/queues?page=0", "", 400, "from 1"),
        ("GET", "/api/queues?page=2", "", 400, "pages"),
        ("GET", "/api/queues?page=x", "", 400, "page"),
        ("GET", "/api/queues?use_regex=true&name=(", "", 400, "name"),
        ("PUT", "/api/queues/%2F/q", "{", 400, "EOF"),
        ("PUT", "/api/queues/%2F/q", r#"{"durable": 3}"#, 400, "durable"),
        ("PUT", "/api/exchanges/%2F/e", r#"{"type": "odd"}"#, 400, "unknown exchange type"),
        ("PUT", "/api/topic-rules/%2F/u", r#"{"deny": ["a"]}"#, 400, "unknown field"),
        ("POST", &long, r#"{"routing_key": "", "payload": ""}"#, 400, "255 bytes"),
        ("POST", topic, r#"{"topic": "a/+", "payload": ""}"#, 400, "no +"),
        ("POST", topic, r#"{"topic": "$SYS/a", "payload": ""}"#, 403, "$SYS"),
        (
            "POST",
            topic,
            r#"{"topic": "a", "payload": "?", "payload_encoding": "base64"}"#,
            400,
            "Base64",
        ),
    ] {
        api.request(method, path, body).await.expect_failure(status, cause);
    }
    assert_eq!(api.request("PUT", "/api/queues/%2F/q", "\u{feff}{}\r\n").await.status, 201);
}
