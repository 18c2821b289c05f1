//! What goes in, and what comes out.

use serde_json::json;
use troika_test_support::http::assert_has;
use troika_test_support::mqtt::{self, QoS};

use crate::{Site, TOTALS, numbered, path};

#[tokio::test]
async fn a_reading_over_mqtt_becomes_a_row_over_stomp() {
    let mut site = Site::start().await;
    let sql = r#"INSERT INTO "alerts/{room}" SELECT level(2) AS room, temp
                 FROM "sensors/+/temp" WHERE temp > 30"#;
    assert_eq!(site.put("hot", sql).await, 201);
    site.stomp.subscribe("/topic/alerts.*", &[]).await;
    let mut sensor = mqtt::connect(&site.broker, "sensor").await;
    sensor.publish("sensors/hall/temp", QoS::AtLeastOnce, r#"{"temp": 20}"#).await;
    sensor.publish("sensors/hall/damp", QoS::AtLeastOnce, r#"{"temp": 90}"#).await;
    sensor.publish("sensors/oven/temp", QoS::AtMostOnce, r#"{"temp": 31.5}"#).await;

    let alert = site.stomp.receive().await;
    assert_eq!(alert.text(), r#"{"room":"oven","temp":31.5}"#);
    assert_eq!(alert.header("destination"), Some("/topic/alerts.oven"));
    assert_eq!(alert.header("content-type"), Some("application/json"));
    let found = site.await_fields("hot", json!({ "messages_out": 1, "lag": 0 })).await;
    let expected = json!({
        "messages_in": 2, "errors": 0, "status": "running", "user": "guest", "sql": sql,
        "source": { "kind": "topic", "name": "sensors/+/temp" }, "sink": { "kind": "topic" },
    });
    assert_has(&found, expected);
}

#[tokio::test]
async fn a_queue_is_consumed_and_its_headers_are_columns() {
    let mut site = Site::start().await;
    let sql = r#"INSERT INTO queue."out"
                 SELECT payload, header('site') AS site, header('type') AS kind FROM queue."in""#;
    site.put("copy", sql).await;
    site.stomp.send_with("/queue/in", &[("site", "7"), ("type", "note")], "hello").await;
    let row = json!({ "payload": "hello", "site": "7", "kind": "note" });
    assert_eq!(site.take("out", 1).await, [row]);
    assert_eq!(site.api.depth("in").await, 0);
}

#[tokio::test]
async fn a_filter_matches_as_it_does_in_mqtt() {
    let site = Site::start().await;
    site.put("star", r#"INSERT INTO queue."out" SELECT topic FROM "a.b/*/#""#).await;
    let mut client = mqtt::connect(&site.broker, "client").await;
    for topic in ["a.b/x/c", "a/b/*", "a.b/*", "a.b/*/c.d"] {
        client.publish(topic, QoS::AtLeastOnce, "").await;
    }
    let expected = ["a.b/*", "a.b/*/c.d"].map(|topic| json!({ "topic": topic }));
    assert_eq!(site.take("out", 2).await, expected);
}

#[tokio::test]
async fn pipelines_chain_through_topics_streams_and_queues() {
    let mut site = Site::start().await;
    site.put("a", r#"INSERT INTO stream."log" SELECT n + 1 AS n FROM "in""#).await;
    site.put("b", r#"INSERT INTO "middle/{n}" SELECT n * 2 AS n FROM stream."log""#).await;
    site.put("c", r#"INSERT INTO queue."out" SELECT n / 2 - 1 AS n FROM "middle/+""#).await;
    site.send("/topic/in", numbered(0..3_000)).await;
    let numbers = site.take("out", 3_000).await.into_iter().map(|row| row["n"].as_f64().unwrap());
    assert!(numbers.eq((0..3_000).map(f64::from)));
    for (name, feeds) in [("a", json!(["b"])), ("b", json!(["c"])), ("c", json!([]))] {
        site.await_fields(name, json!({ "feeds": feeds, "lag": 0 })).await;
    }
}

#[tokio::test]
async fn a_window_closes_when_its_source_falls_silent() {
    let mut site = Site::start().await;
    let sql = r#"INSERT INTO queue."out" SELECT count(*) AS n FROM "in"
                 GROUP BY SESSION(arrival_time, INTERVAL '0.05' SECOND)"#;
    site.put("bursts", sql).await;
    site.send("/topic/in", numbered(0..1)).await;
    assert_eq!(site.take("out", 1).await, [json!({ "n": 1 })]);
}

#[tokio::test]
async fn a_window_of_many_keys_closes_whole() {
    let mut site = Site::start().await;
    let sql = r#"INSERT INTO queue."out" SELECT k, count(*) AS n FROM "in", UNNEST(keys) AS k
                 GROUP BY k, TUMBLE(ts, INTERVAL '1' SECOND)"#;
    site.put("wide", sql).await;
    let keys = |first| json!({ "ts": 1_000, "keys": (first..first + 500).collect::<Vec<u32>>() });
    site.send("/topic/in", (0..6_000).step_by(500).map(keys)).await;
    site.send("/topic/in", [json!({ "ts": 60_000, "keys": [0] })]).await;
    let rows = site.take("out", 6_000).await;
    let mut keys: Vec<_> = rows.iter().map(|row| row["k"].as_u64().unwrap()).collect();
    keys.sort_unstable();
    assert!(keys.into_iter().eq(0..6_000));
}

#[tokio::test]
async fn current_values_are_found_by_key() {
    let mut site = Site::start().await;
    site.put("totals", TOTALS).await;
    site.send("/topic/in", ["a&b", "c", "a&b"].map(|k| json!({ "k": k }))).await;
    site.take("out", 3).await;
    let values = async |query| site.api.try_get(&format!("{}/values{query}", path("totals"))).await;
    let expected = json!({ "values": [{ "k": "a&b", "n": 2 }], "truncated": false });
    assert_eq!(values("?key=a%26b").await.json(), expected);
    assert_eq!(values("?key=z").await.json()["values"], json!([]));
    assert_eq!(values("").await.json()["values"].as_array().unwrap().len(), 2);
    assert_eq!(values("?limit=1").await.json()["truncated"], true);
    values("?key=a&key=b").await.expect_failure(400, "one key for each of: k");
    values("?limit=0").await.expect_failure(400, "limit");
}

#[tokio::test]
async fn a_statement_is_tried_on_samples_and_nothing_changes() {
    let site = Site::start().await;
    let sql = r#"INSERT INTO "sums/{room}" SELECT level(2) AS room, sum(v) AS v FROM "in/+"
                 GROUP BY room, TUMBLE(ts, INTERVAL '1' MINUTE)"#;
    let messages = json!([
        { "topic": "in/a", "payload": { "ts": 1, "v": 2 } },
        { "topic": "in/a", "payload": "{broken" },
        { "topic": "in/a", "payload": r#"{"ts": 2, "v": 3}"# },
        { "topic": "elsewhere", "payload": { "ts": 1, "v": 2 } },
    ]);
    let found =
        site.api.post("pipeline-trials/%2F", json!({ "sql": sql, "messages": messages })).await;
    assert_eq!(found["rows"], json!([{ "to": "sums/a", "payload": r#"{"room":"a","v":5}"# }]));
    assert_eq!(troika_test_support::http::column(&found["errors"], "message"), json!([1, 3]));
    assert_eq!(site.api.get("pipelines").await, json!([]));
    assert_eq!(site.api.get("queues?kind=all").await, json!([]));
}
