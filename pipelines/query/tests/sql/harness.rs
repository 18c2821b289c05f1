//! A runtime in miniature.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;
use troika_query::{Fault, Host, Message, Query, Rejection, Running, Scalar, Table};

/// The broker's clock, unless a test moves it: 2027-01-15T08:00:00Z.
pub const NOW: i64 = 1_800_000_000_000;

pub fn seeded() -> fastrand::Rng {
    let seed =
        std::env::var("TEST_SEED").map_or_else(|_| fastrand::u64(..), |s| s.parse().unwrap());
    println!("TEST_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

#[derive(Default)]
pub struct Outbox {
    pub rows: Vec<Value>,
    pub topics: Vec<String>,
    pub rejections: Vec<(Fault, String)>,
    pub retained: BTreeMap<&'static str, &'static str>,
}

impl Host for Outbox {
    fn emit(&mut self, topic: &str, row: &[u8]) {
        self.topics.push(topic.into());
        self.rows.push(object(row));
    }

    fn reject(&mut self, rejection: Rejection<'_>) {
        assert_eq!(rejection.row.map(object).is_some(), rejection.fault == Fault::Destination);
        self.rejections.push((rejection.fault, rejection.reason.into()));
    }

    fn retained(&self, topic: &str) -> Option<Vec<u8>> {
        self.retained.get(topic).map(|payload| payload.as_bytes().to_vec())
    }
}

/// A row can carry JSON that is valid but that `Value` cannot hold, such as `1e999`.
fn object(row: &[u8]) -> Value {
    let text = str::from_utf8(row).unwrap();
    let members = serde_json::from_str::<BTreeMap<String, Box<serde_json::value::RawValue>>>(text);
    assert!(members.is_ok() || text.contains("\\u"), "{text}");
    serde_json::from_str(text).unwrap_or_default()
}

pub struct Pipeline {
    pub query: Query,
    pub running: Running,
    pub out: Outbox,
    pub stored: BTreeMap<Vec<u8>, Vec<u8>>,
    pub now: i64,
    limit_bytes: usize,
    table: Option<Arc<Table>>,
    position: u64,
}

impl Pipeline {
    /// `sql` may leave out `INSERT INTO`.
    pub fn new(sql: &str) -> Self {
        Self::with(sql, usize::MAX / 2, None)
    }

    pub fn with(sql: &str, limit_bytes: usize, csv: Option<&str>) -> Self {
        let query = parse(sql).unwrap_or_else(|error| panic!("{error}"));
        let table = csv.map(|csv| Arc::new(Table::parse(csv.as_bytes()).unwrap()));
        let running = Running::new(&query, limit_bytes, &|_| table.clone()).unwrap();
        let (out, stored) = Default::default();
        Self { query, running, out, stored, now: NOW, limit_bytes, table, position: 0 }
    }

    /// Pushes a message, and closes no window.
    pub fn push(&mut self, topic: &str, payload: &[u8]) {
        self.position += 1;
        let header = |name: &str| match name {
            "unit" | "content-type" => Scalar::Text("from a header".into()),
            _ => Scalar::Null,
        };
        let (arrival_ms, position) = (self.now, self.position);
        let message = Message { topic, payload, header: &header, arrival_ms, position };
        self.running.push(&message, &mut self.out);
    }

    /// The rows that follow from a message.
    pub fn send(&mut self, payload: impl ToString) -> Value {
        self.push("sensors/hall/temp", payload.to_string().as_bytes());
        self.drain()
    }

    pub fn send_all<T: ToString>(&mut self, payloads: impl IntoIterator<Item = T>) -> Value {
        for payload in payloads {
            self.push("sensors/hall/temp", payload.to_string().as_bytes());
        }
        self.drain()
    }

    pub fn tick(&mut self, now: i64) -> Value {
        self.now = now;
        self.running.tick(now);
        self.drain()
    }

    pub fn finish(&mut self) -> Value {
        self.running.finish();
        self.drain()
    }

    pub fn drain(&mut self) -> Value {
        while self.running.close_windows(100, &mut self.out) {}
        std::mem::take(&mut self.out.rows).into()
    }

    /// The one rejection since the last call.
    #[track_caller]
    pub fn assert_rejected(&mut self, fault: Fault, reason: &str) {
        let found = std::mem::take(&mut self.out.rejections);
        assert!(
            matches!(&found[..], [one] if one.0 == fault && one.1.contains(reason)),
            "{found:?}"
        );
    }

    /// Gives the number of changes.
    pub fn commit(&mut self) -> usize {
        let mut seen = BTreeSet::new();
        self.running.take_changes(&mut |key, value| {
            assert!(seen.insert(key.to_vec()), "an entry changed twice");
            match value {
                Some(value) => drop(self.stored.insert(key.into(), value.into())),
                None => assert!(self.stored.remove(key).is_some(), "deleted what was never stored"),
            }
        });
        seen.len()
    }

    pub fn restart(&mut self) {
        self.commit();
        let before = (self.running.state_bytes(), self.running.keys(), self.running.watermark_ms());
        self.running =
            Running::new(&self.query, self.limit_bytes, &|_| self.table.clone()).unwrap();
        self.running.restore(self.stored.iter().rev()).unwrap();
        let after = (self.running.state_bytes(), self.running.keys(), self.running.watermark_ms());
        assert_eq!(after, before);
    }

    pub fn current(&self, key: &[&str]) -> Value {
        self.running.current(key, &self.out).unwrap().rows.iter().map(|row| object(row)).collect()
    }
}

pub fn parse(sql: &str) -> Result<Query, troika_query::SqlError> {
    let opening = if sql.starts_with("SELECT") { "INSERT INTO \"out\" " } else { "" };
    Query::parse(&format!("{opening}{sql}"))
}
