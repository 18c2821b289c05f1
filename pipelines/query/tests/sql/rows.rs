//! Statements without state.

use serde_json::{Value, json};
use troika_query::{Fault, Sink, Source};

use crate::harness::{NOW, Pipeline, parse};

#[track_caller]
fn assert_values(cases: &[(&str, Value)]) {
    let body = r#"{"n": 7, "x": -2.5, "s": " Héllo, \"W\" ", "a": {"b": [10, {"c": true}]},
        "topic": "own", "my name": 1, "esc\u0061ped": 2, "value": 3, "timestamp": 4, "limit": 5,
        "nothing": null, "at": "2024-02-29T13:45:30.250+01:00"}"#;
    for (expression, expected) in cases {
        let mut pipeline = Pipeline::new(&format!("SELECT {expression} AS v FROM \"#\""));
        assert_eq!(pipeline.send(body), json!([{"v": expected}]), "{expression}");
    }
}

#[test]
fn columns() {
    assert_values(&[
        ("a", json!({"b": [10, {"c": true}]})),
        (
            "json_array(a.b[0], a.b[1].c, a['b'][2], a.z.z, n.z)",
            json!([10, true, null, null, null]),
        ),
        ("json_array(TOPIC, payload.topic)", json!(["sensors/hall/temp", "own"])),
        ("json_array(level(1), LEVEL(3), level(4))", json!(["sensors", "temp", null])),
        ("json_array(\"my name\", escaped, value, timestamp, limit)", json!([1, 2, 3, 4, 5])),
        ("json_array(nothing, missing, N)", json!([null, null, null])),
        ("unit = header('content-type') AND unit = \"content-type\"", json!(true)),
        ("json_array(arrival_time, now())", json!([NOW, NOW])),
        ("json_extract(a, '$.b[1].c')", json!(true)),
        ("split('a b', ' ')[1]", json!("b")),
    ]);
}

#[test]
fn conditions_and_casts() {
    assert_values(&[
        ("CASE WHEN missing THEN 1 WHEN n > 5 THEN 2 ELSE 3 END", json!(2)),
        ("CASE n WHEN 6 THEN 'six' WHEN 7 THEN 'seven' END", json!("seven")),
        ("CASE missing WHEN NULL THEN 1 END", json!(null)),
        ("json_array(coalesce(missing, n), nullif(n, 7), if(n > 9, 1, 2))", json!([7, null, 2])),
        ("json_array(greatest(x, NULL, n), least('10', 9))", json!([7, 9])),
        ("missing IS NOT TRUE AND n IS DISTINCT FROM NULL AND (n = 1) IS FALSE", json!(true)),
        ("missing IS NOT DISTINCT FROM NULL AND s ILIKE '%HÉ%' AND s NOT LIKE '%HÉ%'", json!(true)),
        ("json_array(CAST(x AS INT), ' 12 '::BIGINT, TRUE::INT, s::INT)", json!([-2, 12, 1, null])),
        ("json_array(n::DOUBLE PRECISION, x::TEXT, 0::BOOLEAN)", json!([7.0, "-2.5", false])),
        ("json_array('[1]'::JSON, '[1'::JSON, 1e300::INT)", json!([[1], null, null])),
        ("json_object('k', n, 'l', a.b[1])", json!({"k": 7, "l": {"c": true}})),
        ("json_array(array_length(a.b), array_contains(a.b, 10))", json!([2, true])),
    ]);
}

#[test]
fn text_functions() {
    assert_values(&[
        ("upper(trim(s)) || n", json!("HÉLLO, \"W\"7")),
        ("json_array(s || NULL, concat('a', NULL, 1), length(s))", json!([null, "a1", 12])),
        (
            "json_array(substr(s, 3, 2), substr('abc', -2), substr('abc', 0, 2))",
            json!(["él", "bc", "a"]),
        ),
        ("json_array(SUBSTRING('abc' FROM 2 FOR 1), substring('abc', 9))", json!(["b", ""])),
        ("json_array(left('éab', 2), right('abé', 2), right('a', 5))", json!(["éa", "bé", "a"])),
        ("json_array(TRIM(LEADING 'x' FROM 'xax'), rtrim('xax', 'x'))", json!(["ax", "xa"])),
        ("trim('xax', 'x')", json!("a")),
        (
            "json_array(replace('aba', 'a', 'cc'), strpos(s, 'l'), instr(s, 'z'))",
            json!(["ccbcc", 4, 0]),
        ),
        ("contains(s, 'llo') AND starts_with(s, ' H') AND NOT ends_with(s, 'W')", json!(true)),
        ("json_array(split('a,,b', ','), split('ab', ''))", json!([["a", "", "b"], ["a", "b"]])),
        ("json_array(split_part('a,b', ',', 2), split_part('a', ',', 2))", json!(["b", null])),
        ("words('It''s  ''late'', déjà-vu!')", json!(["It's", "late", "déjà", "vu"])),
        ("regexp_like(s, '(?i)hé') AND s REGEXP 'l+o' AND s NOT RLIKE '^H'", json!(true)),
        (r"regexp_extract('id=42;', 'id=(\d+)')", json!("42")),
        (
            r"json_array(regexp_extract('a1', '(a)\d', 0), regexp_extract('a', 'b'))",
            json!(["a1", null]),
        ),
        (r"regexp_extract_all('1 22', '\d+')", json!(["1", "22"])),
        (r"regexp_replace('a1b22c', '(\d+)', '<$1>')", json!("a<1>b<22>c")),
        (r"regexp_split('a  b', '\s+')", json!(["a", "b"])),
    ]);
}

#[test]
fn maths_and_time_functions() {
    assert_values(&[
        ("json_array(abs(x), abs(-n), sign(x), floor(x), ceil(x))", json!([2.5, 7, -1, -3, -2])),
        (
            "json_array(round(x), trunc(x), round(1.256, 2), round(1250, -2))",
            json!([-3, -2, 1.26, 1300.0]),
        ),
        (
            "json_array(n / 2, n / 0, mod(n, 4), power(2, 10), sqrt(x))",
            json!([3.5, null, 3, 1024.0, null]),
        ),
        (
            "json_array(ln(exp(1)), log10(100), log2(8), degrees(pi()))",
            json!([1.0, 2.0, 3.0, 180.0]),
        ),
        ("CAST(at AS TIMESTAMP)", json!(1_709_210_730_250_i64)),
        (
            "format_time(at + INTERVAL '1' DAY - INTERVAL '0.25 seconds')",
            json!("2024-03-01T12:45:30.000Z"),
        ),
        ("format_time(at, '%d.%m.%Y %H:%M')", json!("29.02.2024 12:45")),
        ("format_time(date_trunc('month', at))", json!("2024-02-01T00:00:00.000Z")),
        ("format_time(date_trunc('week', at))", json!("2024-02-26T00:00:00.000Z")),
        (
            "json_array(date_trunc('HOUR', -1), date_trunc('year', 86400001))",
            json!([-3_600_000, 0]),
        ),
        (
            "json_array(EXTRACT(HOUR FROM at), EXTRACT(dow FROM at), date_part('doy', at))",
            json!([12, 4, 60]),
        ),
        ("json_array(format_time('soon'), INTERVAL 2 MINUTES)", json!([null, 120_000])),
    ]);
}

#[test]
fn sources_and_sinks() {
    let query = parse("insert into HTTP.\"hook\" select * from Queue.\"a.b\"; -- done").unwrap();
    assert_eq!(*query.source(), Source::Queue("a.b".into()));
    assert_eq!(*query.sink(), Sink::Http("hook".into()));
    let query = parse("\u{feff}INSERT INTO \"a/x{b}-{c}/d\"\r\nSELECT b, c FROM stream.s").unwrap();
    assert_eq!(*query.source(), Source::Stream("s".into()));
    assert_eq!(*query.sink(), Sink::Topic("a/+/d".into()));
}

#[test]
fn a_star_is_the_body_with_other_columns_over_it() {
    let mut pipeline = Pipeline::new("SELECT * FROM \"#\"");
    let rows = pipeline.send_all(["\u{feff} {\"a\": [1]}\r\n", "{}", "21.5\n", "on", "{\"a\":"]);
    assert_eq!(rows, json!([{"a": [1]}, {}, {"payload": 21.5}, {"payload": "on"}]));
    pipeline.assert_rejected(Fault::Malformed, "not valid JSON (at byte 6)");

    let mut pipeline = Pipeline::new("SELECT *, a + 1 AS a, level(2) FROM \"#\" WHERE a = 1");
    let rows = pipeline.send(json!({"a": 1, "b": "\n"}));
    assert_eq!(rows, json!([{"a": 2, "b": "\n", "level(2)": "hall"}]));
}

#[test]
fn where_sees_an_alias_unless_the_select_list_reads_that_name() {
    let sql = "SELECT level(2) AS room, t * 2 AS t FROM \"#\" WHERE room = 'hall' AND t = 2";
    let rows = Pipeline::new(sql).send_all([json!({"t": 1}), json!({"t": 2})]);
    assert_eq!(rows, json!([{"room": "hall", "t": 4}]));
}

#[test]
fn a_payload_need_only_be_json_if_a_field_is_read() {
    let mut pipeline = Pipeline::new("SELECT payload + 0 AS t, unit FROM \"#\" WHERE payload > 30");
    let rows = pipeline.send_all(["29", "31.5\r\n", "off"]);
    assert_eq!(rows, json!([{"t": 31.5, "unit": "from a header"}]));
    assert_eq!(pipeline.out.rejections, []);
    pipeline.push("t", b"\xff");
    pipeline.assert_rejected(Fault::Malformed, "UTF-8");

    let mut pipeline =
        Pipeline::new("SELECT t FROM \"#\" WHERE level(1) = 'sensors' AND t IS NULL");
    pipeline.push("other", b"off");
    assert_eq!(pipeline.send("off"), json!([]));
    pipeline.assert_rejected(Fault::Malformed, "not valid JSON");
}

#[test]
fn data_cannot_steer_a_row_out_of_its_sink() {
    let mut pipeline = Pipeline::new("INSERT INTO \"{a}/x\" SELECT * FROM \"#\"");
    let long = "x".repeat(2000);
    for bad in json!(["b/c", "+", "a#", "a\0", "$SYS", "", null, [1], long]).as_array().unwrap() {
        assert_eq!(pipeline.send(json!({"a": bad})), json!([]), "{bad}");
        pipeline.assert_rejected(Fault::Destination, "{a}");
    }
    pipeline.send_all([json!({"a": "é 1"}), json!({"a": 7})]);
    assert_eq!(pipeline.out.topics, ["é 1/x", "7/x"]);
}

#[test]
fn unnest_gives_a_row_for_each_element() {
    let sql = "SELECT id, item.n FROM \"#\" CROSS JOIN UNNEST(items) AS t(item) WHERE item.n > 1";
    let mut pipeline = Pipeline::new(sql);
    let order = json!({"id": 9, "items": [{"n": 1}, {"n": 2}, 5, {"n": 3}]});
    assert_eq!(
        pipeline.send_all([order, json!({})]),
        json!([{"id": 9, "n": 2}, {"id": 9, "n": 3}])
    );
    pipeline.send(json!({"items": 4}));
    pipeline.assert_rejected(Fault::Malformed, "needs an array");
    pipeline.send(json!({"items": vec![0; 70_000]}));
    pipeline.assert_rejected(Fault::Malformed, "at most 65536");

    let rows = Pipeline::new("SELECT * FROM \"#\", UNNEST(a) AS e").send(json!({"a": [1]}));
    assert_eq!(rows, json!([{"a": [1], "e": 1}]));
}

#[test]
fn sampling_takes_its_share_and_always_the_same() {
    for sql in ["TABLESAMPLE (10 PERCENT)", "WHERE sample(payload, 0.1)"] {
        let run = || Pipeline::new(&format!("SELECT payload FROM \"#\" {sql}")).send_all(0..5000);
        assert!((430..570).contains(&run().as_array().unwrap().len()), "{sql}");
        assert_eq!(run(), run());
    }
}

#[test]
fn the_statements_in_the_reference_are_valid() {
    let blocks = include_str!("../../../../docs/sql.md").split("```sql").skip(1);
    let statements = blocks.map(|block| parse(block.split("```").next().unwrap()).unwrap());
    assert!(statements.count() >= 5);
}

#[test]
fn text_is_read_as_a_time_wherever_it_meets_one() {
    let body = json!({"sent": "2027-01-15T07:59:00Z", "made": "2027-01-15T08:58:00+01:00"});
    for (value, expected) in [
        ("sent > now() - INTERVAL '1' DAY", json!(true)),
        ("arrival_time - sent", json!(60_000)),
        ("sent BETWEEN (now() - INTERVAL '2' MINUTE) AND now()", json!(true)),
        ("now() BETWEEN made AND '2030-01-01T00:00:00Z'", json!(true)),
        ("date_trunc('day', sent) = '2027-01-15T00:00:00Z'", json!(true)),
        ("sent::TIMESTAMP - made", json!(60_000)),
        ("'1.5' * INTERVAL '1' SECOND", json!(1500.0)),
        ("'at ' || now()", json!("at 1800000000000")),
    ] {
        let mut pipeline = Pipeline::new(&format!("SELECT {value} AS v FROM \"#\""));
        assert_eq!(pipeline.send(&body), json!([{"v": expected}]), "{value}");
    }
}
