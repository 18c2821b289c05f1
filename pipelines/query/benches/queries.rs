//! The engine's own time for each message: `cargo bench -p troika-query`.

use std::hint::black_box;
use std::time::Instant;

use troika_query::{Host, Message, Query, Rejection, Running, Scalar};

const MESSAGES: usize = 500_000;
const KEYS: usize = 10_000;
/// Between commits.
const BATCH: usize = 4096;
const ROUNDS: usize = 5;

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
    let mut rng = fastrand::Rng::with_seed(1);
    // Each key reports about once a second.
    let messages = Vec::from_iter((0..MESSAGES).map(|index| {
        let (key, temp) = (rng.usize(..KEYS), rng.f64() * 40.0);
        let ts = 1_700_000_000_000 + index * 1000 / KEYS - rng.usize(..500);
        let body = format!(
            r#"{{"device":"sensor-{key:05}","ts":{ts},"temp":{temp:.2},"humidity":48,"battery":3.7,"status":"ok"}}"#
        );
        (format!("sensors/{key}/temp"), body)
    }));
    for (name, sql) in STATEMENTS {
        let query = Query::parse(&format!("INSERT INTO \"out\" {sql}")).unwrap();
        let mut times = [(); ROUNDS].map(|()| nanoseconds_each(&query, &messages));
        times.sort_unstable();
        println!("{name:18} {:5} ns", times[ROUNDS / 2]);
    }
}

fn nanoseconds_each(query: &Query, messages: &[(String, String)]) -> u128 {
    let mut running = Running::new(query, 1 << 30, &|_| None).unwrap();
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
    start.elapsed().as_nanos() / messages.len() as u128
}
