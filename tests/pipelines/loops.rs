//! No message goes round for ever.

use serde_json::json;

use crate::{Site, numbered};

#[tokio::test]
async fn a_cycle_is_refused_and_named() {
    let site = Site::start().await;
    site.refuse("a", r#"INSERT INTO "t/{n}" SELECT n FROM "t/#""#, 400, "a -> a").await;
    site.put("a", r#"INSERT INTO queue."q" SELECT n FROM "t/+""#).await;
    site.put("b", r#"INSERT INTO "u" SELECT n FROM queue."q""#).await;
    site.refuse("c", r#"INSERT INTO "t/{n}" SELECT n FROM "u""#, 400, "c -> a -> b -> c").await;
    site.refuse("b", r#"INSERT INTO "t/1" SELECT n FROM queue."q""#, 400, "b -> a -> b").await;
    // What it replaces is no part of the graph.
    site.put("b", r#"INSERT INTO "t/1" SELECT n FROM "u""#).await;
}

#[tokio::test]
async fn a_loop_through_a_binding_ends_after_one_round() {
    let mut site = Site::start().await;
    site.put("a", r#"INSERT INTO "middle" SELECT n FROM queue."in""#).await;
    let doubling = r#"INSERT INTO "end" SELECT n FROM "middle", UNNEST(split('x y', ' ')) AS w"#;
    site.put("b", doubling).await;
    site.record("in", "end").await;
    site.record("errors", "pipelines.#").await;
    site.send("/queue/in", numbered(0..1)).await;
    assert_eq!(site.take("errors", 2).await[0]["fault"], "loop");
    site.await_fields("a", json!({ "messages_in": 3, "messages_out": 1, "lag": 0 })).await;
}

#[tokio::test]
async fn a_loop_through_windows_ends_too() {
    let mut site = Site::start().await;
    let windowed = |from: &str, to: &str| {
        format!(
            "INSERT INTO {to} SELECT count(*) AS n FROM {from}
             GROUP BY SESSION(arrival_time, INTERVAL '0.01' SECOND)"
        )
    };
    site.put("a", &windowed(r#"queue."in""#, r#""middle""#)).await;
    site.put("b", &windowed(r#""middle""#, r#""end""#)).await;
    site.record("in", "end").await;
    site.send("/queue/in", numbered(0..1)).await;
    site.await_fields("a", json!({ "messages_in": 2, "messages_out": 1, "errors": 1 })).await;
}

#[tokio::test]
async fn pipelines_that_read_errors_do_not_feed_on_their_own() {
    let mut site = Site::start().await;
    site.record("errors", "pipelines.#").await;
    // Every message is malformed to them, for want of a time.
    let sql = r##"INSERT INTO queue."out" SELECT count(*) AS n FROM "pipelines/#"
                  GROUP BY TUMBLE(ts, INTERVAL '1' SECOND)"##;
    site.put("a", sql).await;
    site.put("b", sql).await;
    site.send("/topic/pipelines.start", numbered(0..1)).await;
    // The message, a report from each, and a report from each on the other's.
    for name in ["a", "b"] {
        site.await_fields(name, json!({ "messages_in": 5, "lag": 0 })).await;
    }
    site.take("errors", 5).await;
}
