//! Random events, out of order, with restarts and slices at random, against a model that keeps
//! every event and works each window out from the start.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use troika_query::Fault;

use crate::harness::{Pipeline, seeded};

const PLAIN: &str = "count(*) AS n, count(v) AS present, sum(v) AS sum, avg(v) AS avg, min(v) AS min, \
    max(v) AS max, first(v) AS first, last(v) AS last, count(*) FILTER (WHERE v > 0) AS positive";
/// With these, windows are merged another way.
const COLLECTIONS: &str = ", lag(v) AS lag, top(v, 2) AS top, approx_count_distinct(v) AS kinds";

#[derive(Clone, Copy)]
struct Event {
    key: u8,
    ts: i64,
    value: Option<i64>,
}

fn events(rng: &mut Rng) -> Vec<Event> {
    let (keys, step, disorder) = (rng.u8(1..5), rng.i64(2..12), rng.i64(1..60));
    let mut time = rng.i64(-200..200);
    let event = |_| {
        time += if rng.u8(..40) == 0 { 150 } else { rng.i64(0..step) };
        let value = (rng.u8(..8) > 0).then(|| rng.i64(-9..10));
        Event { key: rng.u8(..keys), ts: time - rng.i64(0..disorder), value }
    };
    (0..100).map(event).collect()
}

/// `events` are in order.
fn row(events: &[Event], has_collections: bool) -> Value {
    let values = Vec::from_iter(events.iter().filter_map(|event| event.value));
    let sum = (!values.is_empty()).then(|| values.iter().sum::<i64>());
    let mut row = json!({
        "k": events[0].key, "n": events.len(), "present": values.len(), "sum": sum,
        "avg": sum.map(|sum| sum as f64 / values.len() as f64),
        "min": values.iter().min(), "max": values.iter().max(),
        "first": values.first(), "last": values.last(),
        "positive": values.iter().filter(|value| **value > 0).count(),
    });
    if has_collections {
        let mut sorted = values;
        sorted.sort_unstable_by(|one, other| other.cmp(one));
        row["lag"] = json!(events.iter().nth_back(1).and_then(|event| event.value));
        row["top"] = json!(sorted[..sorted.len().min(2)]);
        sorted.dedup();
        row["kinds"] = json!(sorted.len());
    }
    row
}

fn window_row(events: &[Event], has_collections: bool, start: i64, end: i64) -> Value {
    let mut events = events.to_vec();
    events.sort_by_key(|event| event.ts);
    let mut row = row(&events, has_collections);
    (row["window_start"], row["window_end"]) = (json!(start), json!(end));
    row
}

/// All rows, and the number of late events.
fn run(rng: &mut Rng, sql: &str, events: &[Event]) -> (Vec<Value>, usize) {
    let mut pipeline = Pipeline::new(sql);
    let mut disturb = |pipeline: &mut Pipeline| {
        let budget = if rng.bool() { 1 } else { rng.usize(..40) };
        let more = rng.bool() || pipeline.running.close_windows(budget, &mut pipeline.out);
        match rng.u8(..30) {
            0 => pipeline.restart(),
            1..8 => drop(pipeline.commit()),
            _ => {}
        }
        more
    };
    for event in events {
        let payload = json!({"k": event.key, "ts": event.ts, "v": event.value});
        pipeline.push("t", payload.to_string().as_bytes());
        disturb(&mut pipeline);
    }
    pipeline.running.finish();
    while disturb(&mut pipeline) {}
    if sql.contains("window_end") {
        pipeline.restart();
        assert_eq!((pipeline.running.state_bytes(), pipeline.stored.len()), (0, 1), "{sql}");
    }
    assert!(pipeline.out.rejections.iter().all(|(fault, _)| *fault == Fault::Late));
    (pipeline.out.rows, pipeline.out.rejections.len())
}

fn select(has_collections: bool) -> String {
    format!("SELECT k, {PLAIN}{}", if has_collections { COLLECTIONS } else { "" })
}

fn ms(length: i64) -> String {
    format!("INTERVAL '{length}' MILLISECOND")
}

/// The last row for each window of each key.
fn latest(rows: &[Value]) -> Vec<Value> {
    let place = |row: &Value| (row["window_end"].as_i64(), row["k"].as_i64());
    BTreeMap::from_iter(rows.iter().map(|row| (place(row), row.clone()))).into_values().collect()
}

#[test]
fn hopping_and_tumbling_windows() {
    let mut rng = seeded();
    for _ in 0..30 {
        let (events, has_collections, is_ranked) = (events(&mut rng), rng.bool(), rng.u8(..4) == 0);
        let slide = rng.i64(5..20);
        let size = [slide, slide * rng.i64(2..14), slide + rng.i64(1..40)][rng.usize(..3)];
        let (delay, lateness) = (rng.i64(0..30), rng.i64(-60..60).max(0));
        let sql = format!(
            "{}, window_start, window_end FROM \"t\" GROUP BY k, HOP(ts, {}, {}) {} \
             WITH (watermark = {}, lateness = {})",
            select(has_collections),
            ms(slide),
            ms(size),
            if is_ranked { "ORDER BY n DESC LIMIT 2" } else { "" },
            ms(delay),
            ms(lateness),
        );

        let (mut windows, mut newest, mut late) = (BTreeMap::<_, Vec<_>>::new(), i64::MIN, 0);
        for event in &events {
            newest = newest.max(event.ts);
            let starts =
                Vec::from_iter((event.ts - size + 1..=event.ts).filter(|at| at % slide == 0));
            if starts[0] + size + lateness <= newest - delay {
                late += 1;
                continue;
            }
            starts.iter().for_each(|at| windows.entry((*at, event.key)).or_default().push(*event));
        }
        let expected =
            windows.iter().map(|((at, _), all)| window_row(all, has_collections, *at, at + size));
        let mut expected = Vec::from_iter(expected);

        let (rows, rejected) = run(&mut rng, &sql, &events);
        assert_eq!(rejected, late, "{sql}");
        if is_ranked {
            expected.sort_by_key(|row| (row["window_end"].as_i64(), -row["n"].as_i64().unwrap()));
            let windows = expected.chunk_by(|one, other| one["window_end"] == other["window_end"]);
            let best = Vec::from_iter(windows.flat_map(|rows| rows.iter().take(2).cloned()));
            assert_eq!(rows, best, "{sql}");
        } else {
            assert_eq!(latest(&rows), expected, "{sql}");
            assert!(lateness > 0 || rows.len() == expected.len(), "a window came twice: {sql}");
        }
    }
}

#[test]
fn sessions() {
    let mut rng = seeded();
    for _ in 0..30 {
        let (events, has_collections) = (events(&mut rng), rng.bool());
        let (gap, delay) = (rng.i64(1..40), rng.i64(0..50));
        let sql = format!(
            "{}, window_start, window_end FROM \"t\" GROUP BY k, SESSION(ts, {}) WITH (watermark = {})",
            select(has_collections),
            ms(gap),
            ms(delay),
        );
        let sessions = |kept: &[Event]| {
            let mut kept = kept.to_vec();
            kept.sort_by_key(|event| (event.key, event.ts));
            let runs = kept.chunk_by(|one, next| one.key == next.key && next.ts - one.ts < gap);
            Vec::from_iter(runs.map(|run| (run[0].ts..run[run.len() - 1].ts + gap, run.to_vec())))
        };
        let (mut kept, mut watermark) = (Vec::new(), i64::MIN);
        for event in &events {
            watermark = watermark.max(event.ts - delay);
            let is_in_open_session = || {
                sessions(&kept).iter().any(|(span, run)| {
                    run[0].key == event.key && span.contains(&event.ts) && span.end > watermark
                })
            };
            if event.ts >= watermark || is_in_open_session() {
                kept.push(*event);
            }
        }
        let expected = sessions(&kept).into_iter();
        let expected =
            expected.map(|(span, run)| window_row(&run, has_collections, span.start, span.end));
        let expected = latest(&Vec::from_iter(expected));

        let (rows, rejected) = run(&mut rng, &sql, &events);
        assert_eq!((rows.len(), rejected), (expected.len(), events.len() - kept.len()), "{sql}");
        assert_eq!(latest(&rows), expected, "{sql}");
    }
}

#[test]
fn running_aggregates_and_the_last_rows() {
    let mut rng = seeded();
    for _ in 0..20 {
        let (events, has_collections) = (events(&mut rng), rng.bool());
        let rows = rng.bool().then(|| rng.usize(2..20));
        let window = rows.map_or(String::new(), |rows| format!(", LAST_ROWS({rows})"));
        let sql = format!("{} FROM \"t\" GROUP BY k{window}", select(has_collections));
        let expected = (0..events.len()).map(|index| {
            let own = events[..=index].iter().filter(|event| event.key == events[index].key);
            let own = Vec::from_iter(own.copied());
            row(&own[own.len().saturating_sub(rows.unwrap_or(usize::MAX))..], has_collections)
        });
        assert_eq!(run(&mut rng, &sql, &events), (expected.collect(), 0), "{sql}");
    }
}
