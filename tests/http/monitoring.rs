//! Metrics, rates, probes and logs.

use rumqttc::QoS;
use serde_json::{Value, json};
use troika_test_support::http::{Api, assert_has, fill};
use troika_test_support::{Broker, mqtt};

fn metric(page: &str, series: &str) -> f64 {
    let value = page.lines().find_map(|line| line.strip_prefix(&format!("troika_{series} ")));
    value.unwrap_or_else(|| panic!("no {series} in {page}")).parse().unwrap()
}

#[tokio::test]
async fn each_drop_and_refusal_is_counted_under_its_reason() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    let get = async |queue: &str, mode| {
        api.post(&format!("queues/%2F/{queue}/get"), json!({ "ackmode": mode })).await
    };
    let publish = async |exchange, body| {
        api.call("POST", &format!("exchanges/%2F/{exchange}/publish"), body).await
    };
    for (queue, arguments) in [
        ("expired", json!({ "x-message-ttl": 0 })),
        ("overflow", json!({ "x-max-length": 0 })),
        ("rejected", json!({})),
        ("limit", json!({ "x-delivery-limit": 0 })),
        ("astray", json!({ "x-message-ttl": 0, "x-dead-letter-exchange": "none" })),
        ("purged", json!({})),
        ("deleted", json!({})),
    ] {
        api.declare(queue, arguments).await;
        api.send(queue, "x").await;
    }
    get("rejected", "reject_requeue_false").await;
    get("limit", "reject_requeue_true").await;
    api.delete("queues/%2F/purged/contents").await;
    api.delete("queues/%2F/deleted").await;
    api.declare("full", json!({ "x-max-length": 0, "x-overflow": "reject-publish" })).await;
    publish("amq.default", json!({ "routing_key": "full", "payload": "" }))
        .await
        .expect_failure(400, "full");
    publish("amq.topic", json!({ "topic": "nowhere", "payload": "" })).await;
    let mut away = mqtt::connect_persistent(&broker, "away").await;
    away.subscribe("t", QoS::AtMostOnce).await;
    away.disconnect().await;
    publish("amq.topic", json!({ "topic": "t", "payload": "" })).await;
    publish("none", json!({ "routing_key": "", "payload": "" })).await;
    Api::user(&broker, "guest", "wrong").try_get("whoami").await;
    api.wait_for("overview", |overview| overview["message_stats"]["drop"] == 10).await;

    let page = api.request("GET", "/metrics", "").await.body;
    let drops = api.get("overview").await["drops"].take();
    let reasons = "unroutable expired overflow queue_full rejected delivery_limit no_exchange \
                   offline_subscriber purged queue_deleted";
    for reason in reasons.split(' ') {
        let count = metric(&page, &format!("messages_dropped_total{{reason=\"{reason}\"}}"));
        assert!(count == 1.0 && drops[reason] == 1, "{reason}: {drops}");
    }
    for reason in ["not_found", "bad_login"] {
        assert_eq!(metric(&page, &format!("refusals_total{{reason=\"{reason}\"}}")), 1.0);
    }
    assert_eq!(metric(&page, "messages_published_total"), 10.0);
    assert_eq!(metric(&page, "messages_dead_lettered_total"), 1.0);
    assert!(metric(&page, "sync_seconds_count") > 10.0 && metric(&page, "sync_seconds_sum") > 0.0);
}

#[tokio::test]
async fn the_listener_for_metrics_needs_no_login_and_has_nothing_else() {
    let broker = Broker::setup().flag("--metrics", "127.0.0.1:0").start();
    let mut client = troika_test_support::stomp::connect(&broker).await;
    for number in 0..150 {
        client.write("SEND", &[("destination", &format!("/queue/q{number}"))], "x").await;
    }
    client.send("/queue/q149", "x").await;

    let scraper = Api::anonymous(broker.address("metrics"));
    let page = scraper.request("GET", "/metrics", "").await.body;
    assert_eq!((metric(&page, "queues"), metric(&page, "messages_ready")), (150.0, 151.0));
    assert_eq!(metric(&page, r#"queue_messages_ready{vhost="/",queue="q149"}"#), 2.0);
    assert_eq!(page.matches("\ntroika_queue_messages_ready{").count(), 100);
    for (path, status) in [("/readyz", 200), ("/api/overview", 404), ("/ws", 404), ("/", 404)] {
        assert_eq!(scraper.request("GET", path, "").await.status, status, "{path}");
    }
}

#[tokio::test]
async fn under_a_watermark_it_stays_ready_and_can_be_emptied() {
    let broker = Broker::start();
    fill(&broker, "jobs", 2).await;
    let broker =
        broker.into_setup().settings("limits.free_disk_bytes = 1_000_000_000_000_000").start();
    let api = Api::guest(&broker);
    assert_eq!(api.request("GET", "/readyz", "").await.status, 200);
    api.try_get("health/checks/alarms").await.expect_failure(503, "disk");
    assert_has(&api.get("nodes").await[0], json!({ "disk_free_alarm": true, "mem_alarm": false }));
    let message = json!({ "routing_key": "jobs", "payload": "x" });
    api.call("POST", "exchanges/%2F/amq.default/publish", message)
        .await
        .expect_failure(503, "disk space");
    api.declare("other", json!({})).await;
    let moved = api.call("POST", "queues/%2F/jobs/move", json!({ "destination": "other" })).await;
    moved.expect_failure(503, "0 were moved");
    assert_eq!(api.peek("jobs").await, json!(["0", "1"]));
    api.delete("queues/%2F/jobs/contents").await;
    assert_eq!(api.depth("jobs").await, 0);
}

#[tokio::test]
async fn rates_rise_with_traffic_and_fall_back() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    api.declare("jobs", json!({})).await;
    let rate = |of: &Value| of["message_stats"]["publish_details"]["rate"].as_f64().unwrap();
    let mut sent = 0;
    troika_test_support::eventually("a rate", async || {
        api.send("jobs", "x").await;
        sent += 1;
        rate(&api.get("queues/%2F/jobs").await) > 0.0
    })
    .await;
    api.wait_for("overview", |overview| rate(overview) == 0.0).await;
    assert_eq!(rate(&api.get("queues/%2F/jobs").await), 0.0);

    let history = api.get("history").await;
    let samples = history["samples"].as_array().unwrap();
    assert!(
        samples.iter().any(|it| it["publish_rate"].as_f64() > Some(0.0) && it["sync_ms"].is_f64())
    );
    let last = samples.last().unwrap();
    assert_has(last, json!({ "messages_ready": sent, "publish_rate": 0.0 }));
    let later = api.get(&format!("history?since={}", last["time"])).await;
    assert!(!later["samples"].as_array().unwrap().contains(last));
}

#[tokio::test]
async fn with_json_logs_every_line_is_json() {
    let mut broker = Broker::setup().env("TROIKA_LOG_FORMAT", "JSON").start();
    let announced: Value =
        serde_json::from_str(&broker.wait_for_log("http listens").await).unwrap();
    let address =
        announced["message"].as_str().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
    // The user's name is `a"`, and a line feed.
    Api::anonymous(address).with("Authorization", "Basic YSIKOng=").try_get("whoami").await;
    broker.terminate();
    let lines: Vec<Value> =
        broker.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let warning = lines.iter().find(|line| line["level"] == "WARN").unwrap();
    assert!(warning["protocol"] == "http" && warning["timestamp"].is_string(), "{warning}");
}
