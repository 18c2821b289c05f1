//! Messages that cannot be used, and sinks that cannot take more.

use serde_json::json;
use troika_test_support::http::{assert_has, column};

use crate::{COPY, Site, TOTALS, assert_contains, numbered, path};

#[tokio::test]
async fn malformed_and_late_messages_are_reported_and_counted() {
    let mut site = Site::start().await;
    site.record("errors", "pipelines.sums.errors").await;
    let sql = r#"INSERT INTO queue."out" SELECT count(*) AS n FROM "in"
                 GROUP BY TUMBLE(ts, INTERVAL '1' SECOND) WITH (idle = INTERVAL '1' HOUR)"#;
    site.put("sums", sql).await;
    site.stomp.send("/topic/in", "{broken").await;
    site.stomp.send("/topic/in", [0xff]).await;
    site.send("/topic/in", [1_000, 60_000, 1_001].map(|ts| json!({ "ts": ts }))).await;

    assert_eq!(site.take("out", 1).await, [json!({ "n": 1 })]);
    let errors = site.take("errors", 3).await;
    let expected =
        json!({ "pipeline": "sums", "fault": "malformed", "topic": "in", "payload": "{broken" });
    assert_has(&errors[0], expected);
    assert_contains(&errors[0]["reason"], "JSON");
    assert_has(&errors[1], json!({ "payload": "/w==", "payload_encoding": "base64" }));
    assert_has(&errors[2], json!({ "fault": "late", "payload": r#"{"ts":1001}"# }));
    site.await_fields("sums", json!({ "errors": 3, "last_error": errors[2]["reason"] })).await;
    let metrics = site.api.request("GET", "/metrics", "").await.body;
    let series = r#"troika_pipeline_errors_total{vhost="/",pipeline="sums"} 3"#;
    assert!(metrics.lines().any(|line| line == series), "{metrics}");
}

#[tokio::test]
async fn state_stays_within_its_limit() {
    let mut site = Site::with_settings("limits.pipeline_state_bytes = 20_000").await;
    site.record("errors", "over").await;
    site.api.put(&path("totals"), json!({ "sql": TOTALS, "error_topic": "over" })).await;
    site.send("/topic/in", (0..2_000).map(|k| json!({ "k": k }))).await;
    let found = site.await_fields("totals", json!({ "messages_in": 2_000 })).await;
    let [rows, errors, bytes] =
        ["messages_out", "errors", "state_bytes"].map(|name| found[name].as_u64().unwrap());
    assert!(rows > 0 && errors > 0 && rows + errors == 2_000, "{found}");
    assert!((1..=21_000).contains(&bytes), "{found}");
    assert_eq!(site.take("errors", errors as usize).await[0]["fault"], "state_limit");
}

#[tokio::test]
async fn data_adds_no_level_to_a_topic() {
    let mut site = Site::start().await;
    site.record("out", "out.#").await;
    site.record("errors", "pipelines.#").await;
    site.put("spread", r#"INSERT INTO "out/{k}" SELECT k FROM "in""#).await;
    site.send("/topic/in", ["a/b", "#", "+", "fine"].map(|k| json!({ "k": k }))).await;
    assert_eq!(site.take("out", 1).await, [json!({ "k": "fine" })]);
    let errors = site.take("errors", 3).await.into();
    assert_eq!(column(&errors, "row"), json!([{ "k": "a/b" }, { "k": "#" }, { "k": "+" }]));
}

#[tokio::test]
async fn a_full_sink_holds_the_pipeline_up_and_loses_nothing() {
    let mut site = Site::start().await;
    site.api.declare("out", json!({ "x-max-length": 20, "x-overflow": "reject-publish" })).await;
    site.put("totals", TOTALS).await;
    site.send("/topic/in", vec![json!({ "k": "a" }); 60]).await;
    site.await_reason("totals", "is full").await;
    site.send("/topic/in", vec![json!({ "k": "a" }); 40]).await;
    site.api.wait_for(&path("totals"), |it| it["lag"].as_u64() >= Some(40)).await;

    let mut site = site.restart().await;
    site.stomp.subscribe("/queue/out", &[]).await;
    for n in 1..=100 {
        assert_eq!(site.stomp.receive().await.text(), json!({ "k": "a", "n": n }).to_string());
    }
    site.await_fields("totals", json!({ "status": "running", "lag": 0 })).await;
    assert_eq!(site.stomp.texts_so_far("/queue/out", &[]).await, [""; 0]);
}

#[tokio::test]
async fn a_deleted_source_or_sink_is_declared_again() {
    let mut site = Site::start().await;
    site.put("copy", &COPY.replace(r#""in""#, r#"queue."in""#)).await;
    site.api.delete("queues/%2F/in").await;
    site.api.delete("queues/%2F/out").await;
    site.send("/queue/in", numbered(0..3)).await;
    site.await_fields("copy", json!({ "messages_out": 3 })).await;
    assert_eq!(site.take("out", 3).await, numbered(0..3));
}

#[tokio::test]
async fn a_stream_is_read_as_one_and_from_its_start_once_it_is_declared_again() {
    let mut site = Site::start().await;
    site.put("copy", &COPY.replace(r#""in""#, r#"stream."log""#)).await;
    site.refuse("other", &COPY.replace(r#""in""#, r#"queue."log""#), 400, "read as stream").await;
    site.send("/queue/log", numbered(0..3)).await;
    site.take("out", 3).await;

    site.api.delete("queues/%2F/log").await;
    site.api.wait_for("queues?name=log", |found| found[0]["consumers"] == 1).await;
    site.send("/queue/log", numbered(3..5)).await;
    assert_eq!(site.take("out", 2).await, numbered(3..5));
}

#[tokio::test]
async fn rows_that_wait_follow_a_pipeline_to_its_new_sink() {
    let mut site = Site::start().await;
    site.api.declare("full", json!({ "x-max-length": 0, "x-overflow": "reject-publish" })).await;
    site.put("copy", &COPY.replace("out", "full")).await;
    site.send("/topic/in", numbered(0..5)).await;
    site.await_reason("copy", "is full").await;
    site.put("copy", COPY).await;
    assert_eq!(site.take("out", 5).await, numbered(0..5));
}
