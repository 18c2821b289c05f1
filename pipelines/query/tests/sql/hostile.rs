//! No statement and no payload panics, overflows a thread's default stack or takes for ever.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};
use troika_query::{Fault, Running, Table};

use crate::harness::{Pipeline, parse, seeded};

const STATEMENTS: &[&str] = &[
    "INSERT INTO \"a/{k}\" SELECT level ( 2 ) AS k , avg ( v ) AS m , window_end FROM \"t\" WHERE v \
     IS NOT NULL GROUP BY k , HOP ( ts , INTERVAL '1' SECOND , INTERVAL '9' SECOND ) HAVING m > 0 \
     ORDER BY m DESC LIMIT 2 WITH ( lateness = INTERVAL '1' SECOND )",
    "SELECT * , CASE WHEN a . b [ 0 ] LIKE 'x%' THEN - v ELSE CAST ( v AS TEXT ) || 'é' END AS c \
     FROM queue . \"q\" TABLESAMPLE ( 90 ) , UNNEST ( split ( payload , ':' ) ) AS w",
    "SELECT lag ( v , 2 ) OVER ( PARTITION BY k ) , top ( v , 2 ) FILTER ( WHERE v IN ( 1 , 2 ) ) , \
     substr ( k , v , ts ) , retained ( 'a/{k}' ) , round ( v , ts ) FROM \"t\"",
    "SELECT approx_quantile ( v , 0.5 ) , stddev ( v ) , max ( format_time ( ts , k ) ) FROM \"t\" \
     GROUP BY EXTRACT ( DAY FROM v ) , SESSION ( ts , INTERVAL '1' DAY )",
];
const VALUES: &[&str] = &[
    "0",
    "-1",
    "2.5",
    "9223372036854775807",
    "-9223372036854775808",
    "1e308",
    "-1e-320",
    "1e999",
    "253402207200000",
    "-377705023201000",
    "null",
    "true",
    "\"é%999Y\"",
    "\"\\ud800\"",
    "\"\"",
    "[1,[]]",
    "{\"b\":[\"x\"]}",
    "\"9999-12-30T00:00:00Z\"",
];

fn pick<'a>(rng: &mut Rng, from: &[&'a str]) -> &'a str {
    from[rng.usize(..from.len())]
}

fn body(rng: &mut Rng) -> Vec<u8> {
    let [k, v, ts, a] = [(); 4].map(|()| pick(rng, VALUES));
    format!(r#"{{"k": {k}, "v":{v} ,"pad":"a longer \"text\" é","ts":{ts},"a":{a}}}"#).into()
}

fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let (at, byte) =
        (rng.usize(..bytes.len()), rng.choice(b"{}[]\",:\\ .-+e0u\n\x1f\xff").unwrap());
    match rng.u8(..4) {
        0 => bytes[at] = *byte,
        1 => bytes.insert(at, *byte),
        2 => drop(bytes.remove(at)),
        _ => bytes.truncate(at + 1),
    }
}

#[test]
fn mutated_statements_are_run_or_refused() {
    let mut rng = seeded();
    let words =
        Vec::from_iter(STATEMENTS.iter().flat_map(|sql| sql.split(' ')).chain(["'", "\r", "\n"]));
    let table = Arc::new(Table::parse(b"a\n1").unwrap());
    let mut accepted = 0;
    for _ in 0..1500 {
        let mut tokens = Vec::from_iter(pick(&mut rng, STATEMENTS).split(' '));
        for _ in 0..rng.usize(..3) {
            let at = rng.usize(..tokens.len());
            match rng.u8(..3) {
                0 => tokens[at] = pick(&mut rng, &words),
                1 => tokens.insert(at, pick(&mut rng, &words)),
                _ => drop(tokens.remove(at)),
            }
        }
        let sql = tokens.join(" ");
        match parse(&sql) {
            Ok(query) => {
                Running::new(&query, 0, &|_| Some(table.clone())).unwrap();
                let mut pipeline = Pipeline::new(&sql);
                (0..4).for_each(|_| pipeline.push("a/b", &body(&mut rng)));
                pipeline.restart();
                pipeline.finish();
                accepted += 1;
            }
            Err(error) => assert_eq!(error.to_string().lines().count(), 3, "{sql}"),
        }
    }
    assert!(accepted > 300);
}

#[test]
fn every_function_takes_any_value() {
    let mut rng = seeded();
    let names = "abs sign floor round mod power ln substr left right replace strpos split split_part \
                 words trim concat greatest nullif if sample format_time json_object array_contains";
    let calls = names
        .split(' ')
        .flat_map(|name| ["k", "k, v", "k, v, ts"].map(|list| format!("{name}({list})")));
    let others = [
        "date_trunc('year', v)",
        "date_trunc('week', v)",
        "v::INT",
        "k - INTERVAL '1' DAY",
        "v % ts",
    ];
    let calls = calls.chain(others.map(String::from));
    let valid = calls.filter(|call| parse(&format!("SELECT {call} FROM \"t\"")).is_ok());
    let mut pipeline =
        Pipeline::new(&format!("SELECT {} FROM \"t\"", Vec::from_iter(valid).join(", ")));
    (0..1500).for_each(|_| pipeline.push("t", &body(&mut rng)));
    assert_eq!(pipeline.out.rows.len(), 1500);
}

#[test]
fn mutated_payloads_read_as_serde_json_reads_them() {
    let mut rng = seeded();
    let mut pipeline = Pipeline::new("SELECT k, a.b[0] AS b, pad FROM \"t\"");
    for _ in 0..5000 {
        let mut payload = body(&mut rng);
        mutate(&mut rng, &mut payload);
        pipeline.push("t", &payload);
        let text = String::from_utf8_lossy(&payload);
        let is_valid = serde_json::from_slice::<&serde_json::value::RawValue>(&payload).is_ok();
        let row = pipeline.out.rows.pop();
        assert_eq!(
            (row.is_some(), pipeline.out.rejections.pop().is_none()),
            (is_valid, is_valid),
            "{text}"
        );
        if let (Some(row), Ok(body)) = (row, serde_json::from_slice::<Value>(&payload)) {
            assert_eq!((&row["b"], &row["pad"]), (&body["a"]["b"][0], &body["pad"]), "{text}");
            assert_eq!(row["k"].as_f64(), body["k"].as_f64(), "{text}");
        }
    }
}

#[test]
fn depth_is_bounded() {
    for (open, close) in [
        ("(", ")"),
        ("NOT ", ""),
        ("- ", ""),
        ("a + ", ""),
        ("a || ", ""),
        ("", "::INT"),
        ("", " IS NULL"),
        ("", "[0]"),
        ("", ".a"),
        ("", "::INT[]"),
        ("a[", "]"),
        ("a IN (", ")"),
        ("lower(", ")"),
        ("trim(", ")"),
        ("substring(", ", 1)"),
        ("CAST(", " AS INT)"),
        ("EXTRACT(DAY FROM ", ")"),
        ("CASE WHEN ", " THEN 1 END"),
        ("lookup('t', ", ", 'c')"),
        ("sum(a) FILTER (WHERE ", ")"),
        ("sum(a) OVER (PARTITION BY ", ")"),
        ("a OR ", ""),
    ] {
        for (depth, closed) in [20, 60, 500, 5000].into_iter().flat_map(|n| [(n, n), (n, 0)]) {
            let deep = format!("{}a{}", open.repeat(depth), close.repeat(closed));
            for sql in [
                format!("SELECT {deep} FROM \"t\""),
                format!("SELECT max({deep}) OVER (PARTITION BY k) FROM \"t\""),
                format!("SELECT lag(a) OVER (PARTITION BY {deep}) FROM \"t\""),
                format!("SELECT {deep} AS k FROM \"t\" GROUP BY k, {deep}"),
            ] {
                if parse(&sql).is_ok() && !open.starts_with("lookup") {
                    assert_eq!(Pipeline::new(&sql).send("{}").as_array().unwrap().len(), 1);
                }
            }
        }
    }
    let mut pipeline = Pipeline::new("SELECT a FROM \"t\"");
    pipeline.send("[".repeat(1 << 20));
    pipeline.assert_rejected(Fault::Malformed, "JSON");
}

#[test]
fn growth_is_bounded() {
    let nested = format!("{}k{}", "replace(".repeat(6), ", 'x', k)".repeat(6));
    let mut pipeline = Pipeline::new(&format!("SELECT {nested} AS v FROM \"t\""));
    assert_eq!(pipeline.send(json!({"k": "x".repeat(300)})), json!([{"v": null}]));

    for (rest, reason) in [("", "bytes of rows"), ("WHERE payload IS NULL", "may read")] {
        let mut pipeline = Pipeline::new(&format!("SELECT big FROM \"t\", UNNEST(a) AS e {rest}"));
        pipeline.send(format!(r#"{{"a": {:?}, "big": [{}]}}"#, [0; 1000], " ".repeat(1 << 19)));
        pipeline.assert_rejected(Fault::Malformed, reason);
    }

    let list = |name| [name; 1000].join(",");
    let sql = format!("SELECT 1 IN ({}) AS b FROM \"t\" WHERE 1 IN ({})", list("a"), list("b"));
    assert!(parse(&sql).unwrap_err().cause.contains("too large"));
}

#[test]
fn a_row_cannot_repeat_its_message_without_end() {
    let columns = Vec::from_iter((0..100).map(|n| format!("a AS c{n}"))).join(", ");
    let mut pipeline = Pipeline::new(&format!("SELECT {columns} FROM \"t\""));
    let body = format!(r#"{{"a": [{}]}}"#, " ".repeat(1 << 20));
    assert_eq!(pipeline.send(&body), json!([]));
    pipeline.assert_rejected(Fault::Destination, "longer than its message");

    let copies = ["a || a"; 30].join(", ");
    let mut pipeline = Pipeline::new(&format!("SELECT coalesce(1, {copies}) AS v FROM \"t\""));
    assert_eq!(pipeline.send(&body), json!([{"v": null}]));
    assert_eq!(pipeline.send(json!({"a": "x"})), json!([{"v": 1}]));
}

#[test]
fn elements_cannot_multiply_other_work_without_end() {
    let mut pipeline = Pipeline::new(
        "SELECT lag(e) AS v FROM \"t\", UNNEST(payload) AS e GROUP BY LAST_ROWS(10000) HAVING v > 0",
    );
    pipeline.send(format!("{:?}", [0; 10_000]));
    pipeline.assert_rejected(Fault::Malformed, "may merge");

    let mut pipeline =
        Pipeline::new("SELECT e FROM \"t\", UNNEST(payload) AS e WHERE retained('r') = 1");
    pipeline.out.retained.insert("r", "x".repeat(1 << 20).leak());
    pipeline.send(format!("{:?}", [0; 1000]));
    pipeline.assert_rejected(Fault::Malformed, "may read");
}

#[test]
fn a_search_that_reads_the_rest_for_each_match_is_given_up() {
    let mut pipeline = Pipeline::new(
        r#"SELECT array_length(regexp_extract_all(payload, '<[^>]*>|.')) AS n FROM "t""#,
    );
    assert_eq!(pipeline.send("<".repeat(100)), json!([{"n": 100}]));
    assert_eq!(pipeline.send("<".repeat(60_000)), json!([{"n": null}]));
}

/// A condition that is true, and takes many minutes to find so if `text` has 1,000 `x`.
fn toil(text: &str) -> String {
    let like = format!("replace({text}, 'x', {text}) LIKE '%{}_y%'", "x".repeat(16));
    format!("TRUE NOT IN ({})", vec![like; 200].join(", "))
}

#[test]
fn a_message_that_takes_too_long_is_refused_and_changes_nothing() {
    let sql = format!("SELECT count(*) AS n FROM \"t\", UNNEST(a) AS e WHERE {}", toil("k"));
    let mut pipeline = Pipeline::new(&sql);
    assert_eq!(pipeline.send(json!({"k": "x".repeat(1000), "a": vec![0; 1000]})), json!([]));
    pipeline.assert_rejected(Fault::Malformed, "1000 ms of processor time");
    assert!(pipeline.running.has_toiled());
    assert_eq!(pipeline.send(json!({"k": "x", "a": [0]})), json!([{"n": 1}]));
}

#[test]
fn a_window_that_takes_too_long_is_reported_and_the_others_close() {
    let mut pipeline = Pipeline::new(&format!(
        "SELECT length(k) AS n FROM \"t\" GROUP BY k, TUMBLE(arrival_time, INTERVAL '1' SECOND) \
         HAVING {}",
        toil("k")
    ));
    pipeline.send_all([1000, 2].map(|length| json!({"k": "x".repeat(length)})));
    assert_eq!(pipeline.finish(), json!([{"n": 2}]));
    pipeline.assert_rejected(Fault::Destination, "processor time");
}

#[test]
fn a_search_that_could_take_minutes_is_not_begun() {
    let sql = "SELECT regexp_like(payload, '[ab]*a[ab]{5000}c') AS found FROM \"t\"";
    let mut pipeline = Pipeline::new(sql);
    assert_eq!(pipeline.send("ab"), json!([{"found": false}]));
    assert_eq!(pipeline.send("ab".repeat(100_000)), json!([]));
    pipeline.assert_rejected(Fault::Malformed, "too large to search a text of 200000 bytes");
}

#[test]
fn large_integers_and_floats_have_one_order() {
    let mut pipeline = Pipeline::new("SELECT a > b AS above, b = a - 1 AS same FROM \"t\"");
    let body = r#"{"a": 9007199254740993, "b": 9007199254740992.0}"#;
    assert_eq!(pipeline.send(body), json!([{"above": true, "same": true}]));
}
