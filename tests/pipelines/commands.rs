//! `troika pipelines`, and `troika config check`.

use serde_json::json;
use troika_test_support::troika;

use crate::{COPY, Site, TOTALS};

/// Standard output if it succeeds, and standard error if not.
fn run(arguments: &[&str]) -> Result<String, String> {
    let output = troika().args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[tokio::test]
async fn a_pipeline_is_managed_from_the_command_line() {
    let (mut site, directory) = (Site::start().await, tempfile::tempdir().unwrap());
    let file = |name: &str, text: &str| {
        std::fs::write(directory.path().join(name), text).unwrap();
        directory.path().join(name).to_str().unwrap().to_owned()
    };
    let url = format!("--url=http://{}", site.broker.http());
    let pipelines = |arguments: &[&str]| run(&[&["pipelines"], arguments, &[&url]].concat());

    let sql = file("totals.sql", &format!("\u{feff}{TOTALS};\r\n"));
    let samples = file("samples", "in {\"k\": 7}\r\n\r\nin {\"k\": 7}\r\n");
    let tried = pipelines(&["try", "-f", &sql, "--samples", &samples]).unwrap();
    assert_eq!(tried, "out {\"k\":7,\"n\":1}\nout {\"k\":7,\"n\":2}\n");
    assert!(pipelines(&["put", "totals", "SELEKT 1"]).unwrap_err().contains("\nSELEKT 1\n^"));
    pipelines(&["put", "totals", "--file", &sql]).unwrap();
    assert_eq!(pipelines(&["show", "totals"]).unwrap(), format!("{TOTALS};\n"));

    site.send("/topic/in", [json!({ "k": "a" }), json!({ "k": "b" })]).await;
    site.await_fields("totals", json!({ "messages_out": 2 })).await;
    assert_eq!(pipelines(&["values", "totals", "b"]).unwrap(), "{\"k\":\"b\",\"n\":1}\n");
    let listed = pipelines(&["list"]).unwrap();
    let cells: Vec<_> = listed.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(cells, ["/", "totals", "in", "out", "2", "2", "0", "0", "running", "-"]);
    pipelines(&["delete", "totals"]).unwrap();
    assert!(pipelines(&["delete", "totals"]).unwrap_err().contains("no pipeline"));

    pipelines(&["put-table", "sites", &file("sites.csv", "k,v\na,b\n")]).unwrap();
    assert!(pipelines(&["tables"]).unwrap().contains("sites"));
    pipelines(&["delete-table", "sites"]).unwrap();
}

#[test]
fn config_check_finds_what_is_wrong_with_a_pipeline() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let check = |settings: &str| {
        std::fs::write(&file, settings).unwrap();
        run(&["config", "check", "--config", file.path().to_str().unwrap()])
    };
    let pipeline = |sql: &str| format!("[[pipelines]]\nname = 'p'\nsql = '''{sql}'''\n");
    check(&pipeline(COPY)).unwrap();
    for (settings, cause) in [
        (pipeline(&COPY.replace("SELECT n", "SELECT avgg(n) AS n")), "avgg"),
        (pipeline(r#"INSERT INTO "in" SELECT n FROM "in""#), "p -> p"),
        (pipeline(r#"INSERT INTO http."hook" SELECT n FROM "in""#), "[[http_sinks]]"),
        ("[[tables]]\nname = 't'\nfile = 'absent.csv'".into(), "absent.csv"),
        ("[[http_sinks]]\nname = 'hook'\nurl = 'hook'".into(), "http://"),
    ] {
        let error = check(&settings).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
