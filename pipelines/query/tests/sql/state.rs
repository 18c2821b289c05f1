//! Stored state: its limit, its format, and which statements it fits.

use serde_json::json;
use troika_query::{Fault, Running, StateError};

use crate::harness::{Pipeline, parse};

#[test]
fn at_the_limit_new_keys_are_refused_and_known_ones_go_on() {
    let sql = "SELECT count(*) AS n, last(v) AS v FROM \"#\" GROUP BY k";
    let mut pipeline = Pipeline::with(sql, 10_000, None);
    pipeline.send_all((0..100).map(|k| json!({"k": k, "v": "on"})));
    assert_eq!(pipeline.running.keys() + pipeline.out.rejections.len(), 100);
    assert!((5000..10_000).contains(&pipeline.running.state_bytes()));
    pipeline.out.rejections.truncate(1);
    pipeline.assert_rejected(Fault::StateLimit, "10000 bytes");
    assert_eq!(pipeline.send(json!({"k": 0, "v": "off"})), json!([{"n": 2, "v": "off"}]));

    pipeline.send_all((0..10).map(|k| json!({"k": k, "v": "x".repeat(1000)})));
    assert!(pipeline.running.state_bytes() <= 11_000);
}

#[test]
fn closing_windows_makes_room_again() {
    let sql = "SELECT count(*) AS n FROM \"#\" GROUP BY k, TUMBLE(ts, INTERVAL '1' SECOND)";
    let mut pipeline = Pipeline::with(sql, 10_000, None);
    pipeline.send_all((0..100).map(|k| json!({"k": k, "ts": 0})));
    pipeline.send(json!({"k": "refused, but it moves the watermark", "ts": 10_000}));
    assert_eq!(pipeline.running.state_bytes(), 0);
}

#[test]
fn oversized_keys_and_values_are_malformed() {
    let mut pipeline = Pipeline::new("SELECT last(v) FROM \"#\" GROUP BY k");
    pipeline.send(json!({"k": "x".repeat(2000)}));
    pipeline.assert_rejected(Fault::Malformed, "at most 1024 bytes");
    pipeline.send(json!({"v": "x".repeat(20_000)}));
    pipeline.assert_rejected(Fault::Malformed, "at most 16384 bytes");
    assert_eq!(pipeline.commit(), 0);
}

#[test]
fn only_what_changed_is_committed() {
    let mut pipeline = Pipeline::new("SELECT count(*) FROM \"#\" GROUP BY payload");
    pipeline.send_all(0..50);
    assert_eq!((pipeline.commit(), pipeline.commit()), (50, 0));
    pipeline.send_all([7, 7, 8]);
    assert_eq!(pipeline.commit(), 2);
}

#[test]
fn keys_are_found_by_their_text_and_listed_in_pages() {
    let mut pipeline = Pipeline::new("SELECT a, count(*) AS n FROM \"#\" GROUP BY a, b");
    pipeline.send_all(
        json!([7, 7.0, "7", null, "x"])
            .as_array()
            .unwrap()
            .iter()
            .map(|a| json!({"a": a, "b": true})),
    );
    assert_eq!(pipeline.current(&["7", "true"]), json!([{"a": 7, "n": 2}, {"a": "7", "n": 1}]));
    assert_eq!(pipeline.current(&["null", "true"]), json!([{"a": null, "n": 1}]));
    assert_eq!(pipeline.current(&["7"]), json!([]));
    let first = pipeline.running.list(0, 3, &pipeline.out).unwrap();
    let second = pipeline.running.list(first.next.unwrap(), 3, &pipeline.out).unwrap();
    assert_eq!((first.rows.len(), second.rows.len(), second.next), (3, 1, None));
}

#[test]
fn a_fingerprint_changes_with_what_is_stored_and_with_nothing_else() {
    let sql =
        "SELECT k, sum(v) AS s FROM \"t\" WHERE v > 0 GROUP BY k, TUMBLE(ts, INTERVAL '60' SECOND)";
    let fits = |from, to| {
        assert!(sql.contains(from));
        parse(&sql.replace(from, to)).unwrap().fingerprint() == parse(sql).unwrap().fingerprint()
    };
    assert!(fits("sum(v) AS s", "SUM( v ) * 2 AS t") && fits("v > 0", "v > 1"));
    assert!(fits(
        "'60' SECOND)",
        "'1' MINUTE) HAVING s > 1 WITH (watermark = INTERVAL '9' SECOND)"
    ));
    assert!(!fits("sum(v)", "avg(v)") && !fits("sum(v)", "sum(w)") && !fits("k,", "j,"));
    assert!(
        !fits("'60'", "'61'") && !fits("(ts", "(arrival_time") && !fits("\"t\"", "queue.\"t\"")
    );
}

/// Users' disks hold these bytes and this fingerprint. If this fails, add a format.
#[test]
fn stored_state_keeps_its_meaning() {
    let mut pipeline = Pipeline::new(
        "SELECT count(*), sum(v), stddev(v), last(k), lag(v), approx_top_k(k, 1),
            approx_count_distinct(k), approx_quantile(v, 0.5)
         FROM \"t\" WHERE k <> '' GROUP BY lower(k), TUMBLE(ts, INTERVAL '1' SECOND)",
    );
    pipeline.send_all([json!({"k": "a", "v": 1, "ts": 5}), json!({"k": "a", "v": 2.5, "ts": 6})]);
    pipeline.commit();
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    let stored =
        Vec::from_iter(pipeline.stored.iter().flat_map(|(key, value)| [hex(key), hex(value)]));
    let pane = "01000305016100d00f020202010000000000000440000000000000000002000000000000fc3f0000\
                00000000f23f0c050161020a03020c04000000000000044001030501610200081f4e961eb632c6e6\
                000000000000f03f00000000000004400280f10401def10401";
    assert_eq!(stored, ["63", "01834e00ffffffffffffffff3f00", "700000000000000001", pane]);
    assert_eq!(pipeline.query.fingerprint(), 4_320_523_473_122_767_852);

    for (key, value) in &pipeline.stored {
        let cut = (0..value.len()).map(|length| value[..length].to_vec());
        for damaged in cut.chain([[&[2], &value[1..]].concat(), [value, &[0][..]].concat()]) {
            let mut running = Running::new(&pipeline.query, 1 << 20, &|_| None).unwrap();
            assert_eq!(running.restore([(key, damaged)]), Err(StateError));
        }
    }
}

/// At this size, 10,000 keys fit the default limit.
#[test]
fn three_minutes_of_a_key_take_what_the_manual_says() {
    let mut pipeline = Pipeline::new(
        "SELECT avg(v), count(*) FROM \"#\"
         GROUP BY k, HOP(ts, INTERVAL '1' SECOND, INTERVAL '3' MINUTE)",
    );
    pipeline.send_all((0..400).map(|second| json!({"k": "hall", "v": 1.5, "ts": second * 1000})));
    assert_eq!(pipeline.running.state_bytes().div_ceil(1000), 48);
}
