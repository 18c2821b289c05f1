//! The engine's own time for each message: `cargo bench -p troika-query`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use troika_query::{Host, Message, Query, Rejection, Running, Scalar};

/// Seconds of event time. The first fill the longest window, and the rest are timed.
const FILLING: usize = 190;
const TIMED: usize = 180;
const KEYS: usize = 10_000;
/// Between commits.
const BATCH: usize = 4096;

const STATEMENTS: &[(&str, &str)] = &[
    ("filter, 10% pass", r#"SELECT device, temp FROM "t" WHERE temp > 36"#),
    ("filter, all pass", r#"SELECT * FROM "t" WHERE temp >= 0"#),
    ("regex", r#"SELECT device FROM "t" WHERE regexp_like(status, 'fail|error')"#),
    ("running", r#"SELECT device, count(*) AS n FROM "t" GROUP BY device"#),
    (
        "tumble",
        r#"SELECT device, avg(temp) AS mean, count(*) AS n, window_end FROM "t"
           GROUP BY device, TUMBLE(ts, INTERVAL '10' SECOND)"#,
    ),
    (
        "hop",
        r#"SELECT level(2) AS room, avg(temp) AS mean, count(*) AS n, window_end FROM "t"
           WHERE temp IS NOT NULL GROUP BY room, HOP(ts, INTERVAL '1' SECOND, INTERVAL '3' MINUTE)
           HAVING avg(temp) > 30"#,
    ),
    (
        "session",
        r#"SELECT device, count(*) AS n FROM "t" GROUP BY device, SESSION(ts, INTERVAL '5' SECOND)"#,
    ),
];

struct Discard;

impl Host for Discard {
    fn emit(&mut self, topic: &str, row: &[u8]) {
        black_box((topic, row));
    }

    fn reject(&mut self, rejection: Rejection<'_>) {
        panic!("{rejection:?}");
    }

    fn retained(&self, _topic: &str) -> Option<Vec<u8>> {
        None
    }
}

fn main() {
    for (name, sql) in STATEMENTS {
        let query = Query::parse(&format!("INSERT INTO \"out\" {sql}")).unwrap();
        let mut running = Running::new(&query, 1 << 30, &|_| None).unwrap();
        let mut rng = fastrand::Rng::with_seed(1);
        let times =
            (0..FILLING + TIMED).map(|second| run(&mut running, &messages(second, &mut rng)));
        let time: Duration = Vec::from_iter(times)[FILLING..].iter().sum();
        let (each, state) = (time.as_nanos() / (TIMED * KEYS) as u128, running.state_bytes() >> 20);
        println!("{name:18} {each:5} ns {state:4} MiB");
    }
}

/// Each key reports about once a second.
fn messages(second: usize, rng: &mut fastrand::Rng) -> Vec<(String, String)> {
    Vec::from_iter((0..KEYS).map(|index| {
        let (key, temp) = (rng.usize(..KEYS), rng.f64() * 40.0);
        let ts = 1_700_000_000_000 + second * 1000 + index * 1000 / KEYS - rng.usize(..500);
        let body = format!(
            r#"{{"device":"sensor-{key:05}","ts":{ts},"temp":{temp:.2},"humidity":48,"battery":3.7,"status":"ok"}}"#
        );
        (format!("sensors/{key}/temp"), body)
    }))
}

fn run(running: &mut Running, messages: &[(String, String)]) -> Duration {
    let start = Instant::now();
    for batch in messages.chunks(BATCH) {
        for (topic, body) in batch {
            let (payload, header) = (body.as_bytes(), &|_: &str| Scalar::Null);
            let message = Message { topic, payload, header, arrival_ms: 1 << 41, position: 0 };
            running.push(&message, &mut Discard);
        }
        while running.close_windows(BATCH, &mut Discard) {}
        running.take_changes(&mut |key, value| {
            black_box((key, value));
        });
    }
    start.elapsed()
}
