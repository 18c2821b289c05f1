//! Tables.

use serde_json::{Value, json};
use troika_test_support::http::assert_has;

use crate::Site;

const ENRICH: &str = r#"INSERT INTO queue."out" SELECT lookup('t', k, 'v') AS v FROM "in""#;

async fn look_up(site: &mut Site) -> Value {
    site.send("/topic/in", [json!({ "k": "a" })]).await;
    site.take("out", 1).await[0]["v"].clone()
}

#[tokio::test]
async fn a_table_is_kept_and_replaced_under_a_running_pipeline() {
    let mut site = Site::start().await;
    site.refuse("p", ENRICH, 400, "table").await;
    let put = async |site: &Site, csv| site.api.request("PUT", "/api/tables/%2F/t", csv).await;
    assert_eq!(put(&site, "\u{feff}k,v\r\na,one\r\n\r\n").await.status, 201);
    site.put("p", ENRICH).await;
    assert_eq!(look_up(&mut site).await, "one");
    assert_eq!(put(&site, "k,v\na,two\nb,three\n").await.status, 204);
    assert_eq!(look_up(&mut site).await, "two");

    put(&site, "k,other\na,four\n").await.expect_failure(400, "pipeline 'p'");
    put(&site, "k,v\na,b,c\n").await.expect_failure(400, "line 2");
    site.api.call("DELETE", "tables/%2F/t", Value::Null).await.expect_failure(400, "pipeline 'p'");
    let mut site = site.restart().await;
    assert_eq!(look_up(&mut site).await, "two");
    assert_has(&site.api.get("tables").await[0], json!({ "name": "t", "vhost": "/", "rows": 2 }));

    site.api.delete(&crate::path("p")).await;
    site.api.delete("tables/%2F/t").await;
    assert_eq!(site.restart().await.api.get("tables").await, json!([]));
}

#[tokio::test]
async fn a_large_table_survives_a_restart_and_a_larger_is_refused() {
    let site = Site::with_settings("limits.table_bytes = 3_000_000").await;
    let rows = (0..2_500).map(|k| format!("{k},{}\n", "x".repeat(1_000)));
    let csv = format!("k,v\n{}a,last\n", rows.collect::<String>());
    assert_eq!(site.api.request("PUT", "/api/tables/%2F/t", &csv).await.status, 201);
    let second = site.api.request("PUT", "/api/tables/%2F/u", &csv).await;
    second.expect_failure(400, "limits.table_bytes");
    site.put("p", ENRICH).await;
    assert_eq!(look_up(&mut site.restart().await).await, "last");
}

#[tokio::test]
async fn the_settings_name_a_table() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "k,v\na,filed\n").unwrap();
    let mut site =
        Site::with_settings(&format!("[[tables]]\nname = 't'\nfile = {:?}", file.path())).await;
    site.put("p", ENRICH).await;
    assert_eq!(look_up(&mut site).await, "filed");
    let replaced = site.api.request("PUT", "/api/tables/%2F/t", "k,v\n").await;
    replaced.expect_failure(400, "settings file");

    // Without it the pipeline waits, and the broker serves.
    let mut site = Site::at(site.broker.into_setup().settings("").start()).await;
    site.await_fields("p", json!({ "status": "failing" })).await;
    site.api.request("PUT", "/api/tables/%2F/t", "k,v\na,back\n").await;
    assert_eq!(look_up(&mut site).await, "back");
}
