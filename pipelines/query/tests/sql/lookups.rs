use std::sync::Arc;

use serde_json::json;
use troika_query::{Running, Table};

use crate::harness::{Pipeline, parse};

#[test]
fn a_table_reads_as_people_save_it() {
    let csv = "\u{feff}\"id\", Name ,limit\r\n\r\n1,\"Hall, \"\"east\"\"\",30.5\r\n  \r\nb,007,\r\n,,\r\n";
    let sql = "SELECT lookup('t', k, 'name') AS a, lookup('t', k, 'limit') AS b FROM \"#\"";
    let mut pipeline = Pipeline::with(sql, 0, Some(csv));
    assert_eq!(pipeline.query.tables(), ["t"]);
    assert_eq!(
        pipeline.send_all([json!({"k": 1}), json!({"k": "b"}), json!({})]),
        json!([{"a": "Hall, \"east\"", "b": 30.5}, {"a": "007", "b": null}, {"a": null, "b": null}])
    );
}

#[test]
fn the_longest_prefix_wins() {
    let csv = "net,c\n10.0.0.0/8,a\n10.1.2.9/24,b\n10.1.2.3,c\n2001:db8::/32,d\n::/0,e\n";
    let mut pipeline =
        Pipeline::with("SELECT lookup_ip('t', payload, 'c') AS c FROM \"#\"", 0, Some(csv));
    for (address, expected) in [
        ("10.9.9.9", Some("a")),
        ("10.1.2.4", Some("b")),
        ("::ffff:10.1.2.3", Some("c")),
        ("2001:DB8::1", Some("d")),
        ("fe80::1", Some("e")),
        ("11.0.0.1", None),
        ("10.1", None),
    ] {
        assert_eq!(pipeline.send(address), json!([{"c": expected}]), "{address}");
    }
}

#[test]
fn a_bad_table_is_refused_with_its_line() {
    for (csv, expected) in [
        (&b"\n\n"[..], "line 1: the first line"),
        (b"a,b\r\n\r\n1,2\r\n\r\n3\r\n", "line 5: expected 2 values"),
        (b"a,b\n1,\"x\ny\"\n1,3", "line 4: the key is the same as on line 2"),
        (b"a,b\n1,\"x\n2,y\n", "line 2: a quote is never closed"),
        (b"a,b\n1,\xe9", "line 2: the text is not UTF-8"),
        (b"a;b\n1;2", "line 1: the columns must be separated by commas"),
    ] {
        let error = Table::parse(csv).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
    let table = Arc::new(Table::parse(b"net,c\n10.0.0.0/8,a\n10.0.0.0/33,b").unwrap());
    for (call, expected) in [
        ("lookup('other', k, 'c')", "there is no table other"),
        ("lookup('t', k, 'd')", "no column d, only net, c"),
        ("lookup_ip('t', k, 'c')", "table t, line 3: the key is not an address"),
    ] {
        let query = parse(&format!("SELECT\n{call} FROM \"#\"")).unwrap();
        let error =
            Running::new(&query, 0, &|name| (name == "t").then(|| table.clone())).err().unwrap();
        assert!(error.cause.contains(expected) && error.line == 2, "{error}");
    }
}

#[test]
fn retained_values_are_read_by_topics_to_which_no_value_adds_a_level() {
    let mut pipeline = Pipeline::new(
        "SELECT id AS room, retained('rooms/{room}', 'max') AS max, retained('mode') AS mode FROM \"#\"
         WHERE t > retained('limits/{room}')",
    );
    pipeline.out.retained =
        [("limits/a", "30\n"), ("limits/a/b", "0"), ("rooms/a", r#"{"max": 4}"#), ("mode", "eco")]
            .into();
    let readings = [("a", 29), ("a", 31), ("a/b", 31), ("c", 31)];
    let rows = pipeline.send_all(readings.map(|(id, t)| json!({"id": id, "t": t})));
    assert_eq!(rows, json!([{"room": "a", "max": 4, "mode": "eco"}]));
}
