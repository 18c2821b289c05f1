//! Pipelines and tables in an export, and in an import.

use serde_json::{Value, json};
use troika_test_support::Broker;
use troika_test_support::http::column;

use crate::{COPY, Site, path};

const ENRICH: &str = r#"INSERT INTO "out" SELECT lookup('t', k, 'v') AS v FROM "in""#;
const CSV: &str = "\u{feff}k,v\r\na,\"é, one\"\r\n";

/// An export in which alice's `enrich` uses the table `t`, and guest has made `copy`.
async fn export() -> Value {
    let declared = format!("[[pipelines]]\nname = 'declared'\nsql = '{COPY}'");
    let site = Site::with_settings(&declared).await;
    site.api.request("PUT", "/api/tables/%2F/t", CSV).await;
    site.put("copy", r#"INSERT INTO "b" SELECT n FROM "a""#).await;
    let alice = site.api.add_user(&site.broker, "alice", "policymaker").await;
    let rules = json!({ "publish": ["out", "wrong"], "subscribe": ["in"] });
    site.api.put("topic-rules/%2F/alice", rules).await;
    alice.put(&path("enrich"), json!({ "sql": ENRICH, "error_topic": "wrong" })).await;
    site.api.get("definitions").await
}

async fn assert_restored(site: &mut Site, export: &Value) {
    assert_eq!(site.api.get("definitions").await, *export);
    assert_eq!(column(&site.api.get("pipelines").await, "user"), json!([null, "alice"]));
    site.record("rows", "out").await;
    site.send("/topic/in", [json!({ "k": "a" })]).await;
    assert_eq!(site.take("rows", 1).await, [json!({ "v": "é, one" })]);
}

#[tokio::test]
async fn an_export_restores_them_with_their_users() {
    let (export, mut site) = (export().await, Site::start().await);
    assert_eq!(export["tables"], json!([{ "vhost": "/", "name": "t", "csv": CSV }]));
    assert_eq!(column(&export["pipelines"], "name"), json!(["copy", "enrich"]));
    for _ in 0..2 {
        let report = site.api.post("definitions", export.clone()).await;
        assert_eq!(report["skipped"], json!([]));
        assert_eq!([&report["imported"]["tables"], &report["imported"]["pipelines"]], [1, 2]);
        site = site.restart().await;
    }
    assert_restored(&mut site, &export).await;

    site.api.put("vhosts/copy", Value::Null).await;
    let report = site.api.post("definitions/copy", site.api.get("definitions/%2F").await).await;
    assert_eq!(column(&site.api.get("pipelines/copy").await, "name"), json!(["copy"]), "{report}");
    assert_eq!(column(&site.api.get("tables/copy").await, "name"), json!(["t"]));
}

#[tokio::test]
async fn the_file_of_the_settings_restores_them_too() {
    let (export, file) = (export().await, tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, export.to_string()).unwrap();
    let broker = Broker::setup().env("TROIKA_IMPORT_DEFINITIONS", file.path()).start();
    assert_restored(&mut Site::at(broker).await, &export).await;
}

#[tokio::test]
async fn one_that_cannot_run_as_written_is_skipped_and_named() {
    let site = Site::start().await;
    site.api.add_user(&site.broker, "bob", "").await;
    site.put("taken", COPY).await;
    let pipelines = json!([
        { "name": "wrong", "sql": "SELEKT" },
        { "name": "tableless", "sql": ENRICH },
        { "name": "orphan", "sql": COPY, "user": "nobody" },
        { "name": "beyond", "sql": COPY, "user": "bob" },
        { "name": "taken", "sql": COPY, "user": "bob" },
        { "name": "astray", "sql": COPY, "vhost": "nowhere" },
        { "name": "good", "sql": COPY },
    ]);
    let tables = json!([{ "name": "t", "csv": "k,v\na\n" }]);
    let report = site.api.post("definitions", json!({ "pipelines": pipelines, "tables": tables }));
    let report = report.await;
    let causes = ["line 2", "SELEKT", "no table t", "nobody", "bob", "another user", "nowhere"];
    let skipped = report["skipped"].as_array().unwrap();
    assert_eq!(skipped.len(), causes.len(), "{report}");
    skipped.iter().zip(causes).for_each(|(line, cause)| crate::assert_contains(line, cause));
    assert_eq!(column(&site.api.get("pipelines").await, "name"), json!(["good", "taken"]));

    let misspelt = json!({ "pipelines": [{ "name": "p", "sql": COPY, "usr": "bob" }] });
    site.api.call("POST", "definitions", misspelt).await.expect_failure(400, "usr");
}
