//! Making, replacing and deleting pipelines, over HTTP and in the settings.

use serde_json::{Value, json};
use troika_test_support::http::{assert_has, column};
use troika_test_support::{Broker, eventually};

use crate::{COPY, Site, TOTALS, numbered, path};

#[tokio::test]
async fn wrong_sql_is_pointed_at_and_leaves_the_old_pipeline() {
    let site = Site::start().await;
    site.put("copy", COPY).await;
    let sql = "INSERT INTO \"b\"\nSELECT avgg(n) AS n FROM \"a\"";
    let response = site.api.call("PUT", &path("copy"), json!({ "sql": sql })).await;
    response.expect_failure(400, "avgg");
    assert_has(&response.json(), json!({ "line": 2, "column": 8 }));
    site.refuse("no%20spaces", COPY, 400, "letters, digits").await;
    site.refuse("copy", r#"INSERT INTO "$SYS/x" SELECT n FROM "in""#, 400, "$").await;
    let wild = json!({ "sql": COPY, "error_topic": "errors/+" });
    site.api.call("PUT", &path("copy"), wild).await.expect_failure(400, "error_topic");
    assert_eq!(column(&site.api.get("pipelines").await, "sql"), json!([COPY]));
}

#[tokio::test]
async fn replacing_in_mid_flow_loses_and_repeats_nothing() {
    let mut site = Site::start().await;
    site.put("copy", COPY).await;
    for round in 0..5 {
        site.send("/topic/in", numbered(round * 1_000..(round + 1) * 1_000)).await;
        assert_eq!(site.put("copy", &format!("{COPY} WHERE n > -{}", round + 1)).await, 204);
    }
    assert_eq!(site.take("out", 5_000).await, numbered(0..5_000));
}

#[tokio::test]
async fn replacing_keeps_the_state_if_it_fits() {
    let mut site = Site::start().await;
    let event = [json!({ "k": "a", "v": 5 })];
    for (sql, n) in [
        (TOTALS.into(), 1),
        (format!("{TOTALS} HAVING count(*) > 0"), 2),
        (TOTALS.replace("count(*)", "sum(v)"), 5),
        (TOTALS.into(), 1),
    ] {
        site.put("totals", &sql).await;
        site = site.restart().await;
        site.send("/topic/in", event.clone()).await;
        assert_eq!(site.take("out", 1).await[0]["n"], n, "{sql}");
    }
}

#[tokio::test]
async fn another_source_takes_the_place_of_the_old() {
    let mut site = Site::start().await;
    site.put("copy", COPY).await;
    site.put("copy", &COPY.replace("\"in\"", "\"other\"")).await;
    site.send("/topic/in", numbered(0..1)).await;
    site.send("/topic/other", numbered(1..2)).await;
    assert_eq!(site.take("out", 1).await, numbered(1..2));
    site.put("copy", &COPY.replace("\"in\"", "queue.\"in\"")).await;
    assert_eq!(column(&site.api.get("queues?kind=all").await, "name"), json!(["in", "out"]));
}

#[tokio::test]
async fn deleting_leaves_no_state_position_or_backlog() {
    for source in ["\"in\"", "stream.\"log\""] {
        let mut site = Site::start().await;
        let sql = TOTALS.replace("\"in\"", source);
        site.put("totals", &sql).await;
        if source.starts_with("stream") {
            site.api.post("bindings/%2F/e/amq.topic/q/log", json!({ "routing_key": "in" })).await;
        }
        site.send("/topic/in", [json!({ "k": "a" })]).await;
        site.take("out", 1).await;
        site.api.delete(&path("totals")).await;
        site.api.try_get(&path("totals")).await.expect_failure(404, "no pipeline 'totals'");
        site.send("/topic/in", [json!({ "k": "a" })]).await;

        let mut site = site.restart().await;
        assert_eq!(site.put("totals", &sql).await, 201);
        site.send("/topic/in", [json!({ "k": "a" })]).await;
        // A new pipeline reads a stream from its start.
        let count = if source.starts_with("stream") { 3 } else { 1 };
        let counts = column(&site.take("out", count).await.into(), "n");
        assert_eq!(counts, (1..=count).collect::<Value>());
    }
}

#[tokio::test]
async fn a_vhost_takes_its_pipelines_and_tables_with_it() {
    let site = Site::start().await;
    site.api.put("vhosts/v", json!({})).await;
    site.api.request("PUT", "/api/tables/v/t", "k,v\n").await;
    site.api.put("pipelines/v/copy", json!({ "sql": COPY })).await;
    site.api.delete("vhosts/v").await;
    site.api.put("vhosts/v", json!({})).await;
    let is_empty = async |site: &Site| {
        site.api.get("pipelines").await == json!([]) && site.api.get("tables").await == json!([])
    };
    eventually("them to go", async || is_empty(&site).await).await;
    assert_eq!(site.api.get("queues?kind=all").await, json!([]));
    assert!(is_empty(&site.restart().await).await);
}

#[tokio::test]
async fn a_vhost_has_only_so_many() {
    let site = Site::with_settings("limits.pipelines = 1").await;
    site.put("a", COPY).await;
    site.refuse("b", COPY, 400, "limits.pipelines").await;
    site.put("a", TOTALS).await;
}

#[tokio::test]
async fn the_settings_declare_a_pipeline_and_withdraw_it() {
    let settings = format!("[[pipelines]]\nname = 'totals'\nsql = '{TOTALS}'");
    let mut site = Site::with_settings(&settings).await;
    for n in 1..=2 {
        site.send("/topic/in", [json!({ "k": "a" })]).await;
        assert_eq!(site.take("out", 1).await[0]["n"], n);
        site = site.restart().await;
    }
    site.await_fields("totals", json!({ "declared": true, "user": null })).await;
    site.refuse("totals", COPY, 400, "settings file").await;
    site.api
        .call("DELETE", &path("totals"), Value::Null)
        .await
        .expect_failure(400, "settings file");

    let site = Site::at(site.broker.into_setup().settings("").start()).await;
    assert_eq!(site.api.get("pipelines").await, json!([]));
    assert_eq!(column(&site.api.get("queues?kind=all").await, "name"), json!(["out"]));
}

#[test]
fn wrong_settings_stop_the_start() {
    let pipeline = |name, sql| format!("[[pipelines]]\nname = '{name}'\nsql = '{sql}'\n");
    for (settings, cause) in [
        (pipeline("a", "SELEKT"), "line 1, column 1"),
        (pipeline("a", COPY).repeat(2), "twice"),
        (pipeline("a", COPY) + "user = 'nobody'", "nobody"),
        (pipeline("a", COPY) + "vhost = 'nowhere'", "nowhere"),
    ] {
        let setup = Broker::setup().settings(&settings);
        let mut process = setup.spawn();
        assert_eq!(process.wait().code(), Some(1));
        assert!(process.log().contains(cause), "{}", process.log());
    }
}
