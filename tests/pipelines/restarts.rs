//! Exactly once, through crashes and clean stops.

use std::time::Duration;

use serde_json::{Value, json};
use troika_test_support::{eventually, seeded_rng};

use crate::{Site, TOTALS};

#[tokio::test]
async fn each_message_counts_once_whenever_the_broker_stops() {
    let (mut site, mut rng) = (Site::start().await, seeded_rng());
    let sources = [("a", "\"in\""), ("b", "queue.\"in\""), ("c", "stream.\"log\"")];
    for (name, source) in sources {
        site.put(name, &TOTALS.replace("\"in\"", source).replace("out", name)).await;
    }
    for queue in ["in", "log"] {
        let binding = format!("bindings/%2F/e/amq.topic/q/{queue}");
        site.api.post(&binding, json!({ "routing_key": "in" })).await;
    }
    let (mut counts, mut expected) = ([0; 50], Vec::new());
    for round in 0..4 {
        let keys: Vec<_> = (0..1_500).map(|_| rng.usize(..counts.len())).collect();
        site.send("/topic/in", keys.iter().map(|k| json!({ "k": k }))).await;
        for k in keys {
            counts[k] += 1;
            expected.push(json!({ "k": k, "n": counts[k] }));
        }
        if round == 2 {
            assert!(site.broker.terminate().success());
        }
        site = site.restart().await;
    }
    for (name, _) in sources {
        site.await_fields(name, json!({ "status": "running", "lag": 0 })).await;
        assert!(site.take(name, expected.len()).await == expected, "{name}");
    }
}

#[tokio::test]
async fn an_open_window_survives_a_crash() {
    let mut site = Site::start().await;
    let sql = r#"INSERT INTO queue."out" SELECT count(*) AS n FROM "in"
                 GROUP BY TUMBLE(ts, INTERVAL '1' SECOND) WITH (idle = INTERVAL '1' HOUR)"#;
    site.put("sums", sql).await;
    for ts in [1_000, 1_001, 60_000, 1_002] {
        site.send("/topic/in", [json!({ "ts": ts })]).await;
        site.await_fields("sums", json!({ "lag": 0 })).await;
        site.send("/queue/sync", [Value::Null]).await;
        site = site.restart().await;
    }
    // The last was late, since the watermark survived too.
    site.send("/topic/in", [json!({ "ts": 120_000 })]).await;
    assert_eq!(site.take("out", 2).await, [json!({ "n": 2 }), json!({ "n": 1 })]);
}

#[tokio::test]
async fn an_idle_pipeline_writes_nothing() {
    let mut site = Site::start().await;
    let sql = r#"INSERT INTO queue."out" SELECT count(*) AS n FROM "in"
                 GROUP BY TUMBLE(arrival_time, INTERVAL '0.01' SECOND)"#;
    site.put("sums", sql).await;
    site.send("/topic/in", [json!({})]).await;
    site.take("out", 1).await;
    let syncs = async || {
        let metrics = site.api.request("GET", "/metrics", "").await.body;
        metrics
            .lines()
            .find(|line| line.starts_with("troika_sync_seconds_count"))
            .unwrap()
            .to_owned()
    };
    eventually("twenty windows' time with no sync", async || {
        let before = syncs().await;
        tokio::time::sleep(Duration::from_millis(200)).await;
        syncs().await == before
    })
    .await;
}
