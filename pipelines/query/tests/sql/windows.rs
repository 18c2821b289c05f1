//! When windows close, and what is late.

use serde_json::{Value, json};
use troika_query::{Fault, Sink};

use crate::harness::{NOW, Pipeline};

const DAY: i64 = 86_400_000;

fn counting(window: &str) -> Pipeline {
    Pipeline::new(&format!("SELECT window_end AS ts, count(*) AS n FROM \"#\" GROUP BY {window}"))
}

fn at<const N: usize>(times: [i64; N]) -> [Value; N] {
    times.map(|ts| json!({"ts": ts}))
}

#[test]
fn an_alert_on_a_sliding_average() {
    let mut pipeline = Pipeline::new(
        r#"INSERT INTO "alerts/{room}"
        SELECT level(2) AS room, avg(temp) AS mean, count(*) AS n, window_end
        FROM "sensors/+/temp"
        WHERE temp IS NOT NULL
        GROUP BY room, HOP(ts, INTERVAL '1' SECOND, INTERVAL '3' MINUTE)
        HAVING avg(temp) > 30"#,
    );
    assert_eq!(*pipeline.query.sink(), Sink::Topic("alerts/+".into()));
    assert_eq!(pipeline.query.key_names(), ["room"]);
    pipeline.push("sensors/cellar/temp", br#"{"ts": 500, "temp": 12}"#);
    let rows = pipeline.send_all([
        json!({"ts": "1970-01-01T00:00:01.5Z", "temp": 34}),
        json!({"ts": 500, "temp": 29}),
        json!({"ts": 600}),
        json!({"ts": 7000, "temp": 0}),
    ]);
    assert_eq!(rows, json!([{"room": "hall", "mean": 31.5, "n": 2, "window_end": 2000}]));
    assert_eq!(pipeline.out.topics, ["alerts/hall"]);
    let newest = json!([{"room": "hall", "mean": 21.0, "n": 3, "window_end": 8000}]);
    assert_eq!(pipeline.current(&["hall"]), newest);
}

#[test]
fn silence_closes_a_window_when_its_time_has_come() {
    let mut pipeline = counting("TUMBLE(ts, INTERVAL '1' MINUTE)");
    assert_eq!(pipeline.running.next_tick_ms(), None);
    pipeline.send_all(at([10_000, 20_000]));
    assert_eq!(pipeline.tick(NOW), json!([]));
    assert_eq!(pipeline.running.next_tick_ms(), Some(NOW + 45_000));
    assert_eq!(pipeline.tick(NOW + 44_999), json!([]));
    assert_eq!(pipeline.tick(NOW + 45_000), json!([{"ts": 60_000, "n": 2}]));
    assert_eq!(pipeline.running.next_tick_ms(), None);

    pipeline.tick(NOW + DAY);
    pipeline.send_all(at([60_000, 59_999]));
    pipeline.assert_rejected(Fault::Late, "1970-01-01T00:00:59.999Z");
}

#[test]
fn a_single_event_is_closed_by_silence() {
    let mut pipeline = counting("SESSION(ts, INTERVAL '1' SECOND)");
    pipeline.send_all(at([NOW]));
    pipeline.tick(NOW);
    assert_eq!(pipeline.running.next_tick_ms(), Some(NOW + 6000));
    assert_eq!(pipeline.tick(NOW + 6000), json!([{"ts": NOW + 1000, "n": 1}]));
}

#[test]
fn the_time_that_the_broker_was_down_is_not_silence() {
    let mut pipeline = counting("TUMBLE(ts, INTERVAL '1' SECOND)");
    pipeline.send_all(at([NOW, NOW]));
    pipeline.tick(NOW);
    pipeline.restart();
    assert_eq!(pipeline.tick(NOW + DAY), json!([]));
    pipeline.send_all(at([NOW + 1]));
    assert_eq!(pipeline.finish(), json!([{"ts": NOW + 1000, "n": 3}]));
}

#[test]
fn a_wrong_clock_makes_nothing_else_late() {
    // Too far ahead to keep, a little ahead of the broker, and far ahead of a replay.
    for (base, wrong) in
        [(NOW, NOW + 365 * DAY), (NOW, NOW + 600_000), (0, NOW), (NOW - DAY / 8, NOW)]
    {
        for position in 0..3 {
            let mut pipeline = counting("TUMBLE(ts, INTERVAL '1' SECOND)");
            let mut times = vec![base, base + 1, base + 2];
            times.insert(position, wrong);
            for ts in times {
                assert_eq!(pipeline.send(json!({"ts": ts})), json!([]));
                pipeline.restart();
            }
            assert_eq!(pipeline.finish()[0], json!({"ts": base + 1000, "n": 3}));
            if wrong > NOW + DAY {
                pipeline.assert_rejected(Fault::Malformed, "too far in the future");
            }
            assert_eq!(pipeline.out.rejections, []);
        }
    }
}

#[test]
fn a_pause_in_a_replay_does_not_confirm_a_wrong_clock() {
    let mut pipeline = counting("TUMBLE(ts, INTERVAL '1' SECOND)");
    pipeline.send_all(at([0, 1, NOW]));
    pipeline.tick(NOW);
    assert_eq!(pipeline.tick(NOW + 6000), json!([{"ts": 1000, "n": 2}]));
    assert_eq!(pipeline.tick(NOW + 600_000), json!([]));
    assert_eq!(pipeline.send_all(at([2000, 9000])), json!([{"ts": 3000, "n": 1}]));
    assert_eq!(pipeline.out.rejections, []);
}

#[test]
fn silence_confirms_a_leap_soon_if_no_window_was_open_and_in_the_end_if_one_was() {
    for (was_open, wait) in [(false, 6000), (true, 3_600_000)] {
        let mut pipeline = counting("TUMBLE(ts, INTERVAL '1' SECOND)");
        pipeline.send_all(at([0, 1]));
        if was_open {
            pipeline.send_all(at([NOW]));
        }
        pipeline.tick(NOW);
        assert_eq!(pipeline.tick(NOW + 6000), json!([{"ts": 1000, "n": 2}]));
        let since = if was_open { NOW } else { NOW + 6000 };
        if !was_open {
            pipeline.send_all(at([since]));
            pipeline.tick(since);
        }
        assert_eq!(pipeline.running.next_tick_ms(), Some(since + wait));
        assert_eq!(pipeline.tick(since + wait), json!([{"ts": since + 1000, "n": 1}]));
    }
}

#[test]
fn windows_close_while_a_busy_source_brings_nothing_that_counts() {
    for (time, wait) in [("arrival_time", 1000), ("ts", 6000)] {
        let mut pipeline = Pipeline::new(&format!(
            "SELECT count(*) AS n FROM \"#\" WHERE bad GROUP BY TUMBLE({time}, INTERVAL '1' SECOND)"
        ));
        pipeline.send(json!({"ts": NOW, "bad": true}));
        let closed = (0..10_000).step_by(500).find(|elapsed| {
            pipeline.now = NOW + elapsed;
            pipeline.send(json!({"bad": false})) == json!([{"n": 1}])
        });
        assert_eq!(closed, Some(wait));
    }
}

#[test]
fn a_gap_in_a_backlog_is_not_silence() {
    let mut pipeline = counting("TUMBLE(ts, INTERVAL '1' SECOND)");
    pipeline.send_all(at([NOW, NOW]));
    pipeline.now = NOW + DAY;
    assert_eq!(pipeline.send("malformed"), json!([]));
    pipeline.send_all(at([NOW + 1]));
    assert_eq!(pipeline.finish(), json!([{"ts": NOW + 1000, "n": 3}]));
}

#[test]
fn event_time_can_leap_if_it_goes_on_from_there_or_run_ahead_if_allowed() {
    let mut pipeline = counting("TUMBLE(ts, INTERVAL '1' SECOND)");
    assert_eq!(pipeline.send_all(at([0, 1, 30 * DAY])), json!([]));
    assert_eq!(pipeline.send_all(at([30 * DAY])), json!([{"ts": 1000, "n": 2}]));

    let mut pipeline = counting("TUMBLE(ts, INTERVAL '1' SECOND) WITH (skew = INTERVAL '1' DAY)");
    assert_eq!(pipeline.send_all(at([NOW, NOW + DAY / 48])), json!([{"ts": NOW + 1000, "n": 1}]));
}

#[test]
fn allowed_lateness_gives_a_newer_row() {
    let options = "WITH (watermark = INTERVAL '0' SECOND, lateness = INTERVAL '2' SECOND)";
    let mut pipeline = counting(&format!("TUMBLE(ts, INTERVAL '1' SECOND) {options}"));
    assert_eq!(pipeline.send_all(at([100, 1000])), json!([{"ts": 1000, "n": 1}]));
    assert_eq!(pipeline.send_all(at([200])), json!([{"ts": 1000, "n": 2}]));
    assert_eq!(pipeline.send_all(at([3000, 300])), json!([{"ts": 2000, "n": 1}]));
    pipeline.assert_rejected(Fault::Late, "too late");
}

#[test]
fn arrival_time_follows_the_clock_and_is_never_late() {
    let mut pipeline = counting("TUMBLE(arrival_time, INTERVAL '1' SECOND)");
    pipeline.send("not JSON");
    assert_eq!(pipeline.running.next_tick_ms(), Some(NOW + 1000));
    assert_eq!(pipeline.tick(NOW + 1000), json!([{"ts": NOW + 1000, "n": 1}]));
    pipeline.now = NOW - 5000;
    pipeline.send("the clock was set back");
    assert_eq!(pipeline.tick(NOW + 2000), json!([{"ts": NOW + 2000, "n": 1}]));
}

#[test]
fn a_row_without_a_time_is_malformed() {
    let mut pipeline = counting("TUMBLE(ts, INTERVAL '1' SECOND)");
    for ts in
        json!([null, "noon", "2024-01-01T00:00:00", i64::MIN, 1e300, true]).as_array().unwrap()
    {
        pipeline.send(json!({"ts": ts}));
        pipeline.assert_rejected(Fault::Malformed, "event time");
    }
    assert_eq!(pipeline.running.keys(), 0);
}

#[test]
fn windows_close_in_slices_that_change_little() {
    let mut pipeline = counting("k, HOP(ts, INTERVAL '1' SECOND, INTERVAL '1' MINUTE)");
    pipeline.send_all((0..500).map(|k| json!({"k": k, "ts": 0})));
    pipeline.commit();
    pipeline.running.finish();
    assert!(pipeline.running.close_windows(100, &mut pipeline.out));
    assert_eq!((pipeline.out.rows.len(), pipeline.commit()), (100, 1));
}

#[test]
fn a_long_window_slides_at_a_cost_that_does_not_grow_with_it() {
    let mut pipeline = counting("HOP(ts, INTERVAL '1' SECOND, INTERVAL '3' MINUTE)");
    pipeline.send_all((0..200).map(|second| json!({"ts": second * 1000})));
    (200..1800)
        .for_each(|second| pipeline.push("t", json!({"ts": second * 1000}).to_string().as_bytes()));
    pipeline.running.close_windows(1600, &mut pipeline.out);
    // Merging all 180 panes counts as 22 windows, and is needed once in 180.
    assert!((1350..1500).contains(&pipeline.out.rows.len()), "{}", pipeline.out.rows.len());
    assert!(pipeline.out.rows.iter().all(|row| row["n"] == 180));
}
