//! The events, the statements, and the rows that must come of them.

use std::collections::HashMap;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde_json::{Value, json};

const SENSORS: u32 = 10_000;
/// So each sensor has about ten events in a window.
const EVENTS_PER_MS: u64 = 100;
/// Within the watermark.
const DISORDER_MS: u64 = 500;
const WINDOW_MS: u64 = 1_000;
const DAY_MS: u64 = 86_400_000;

#[derive(Clone, Copy, ValueEnum)]
pub enum Job {
    /// Passes one event in ten
    Filter,
    /// Counts and sums for each of 10,000 sensors, in windows of a second of event time
    Window,
}

pub struct Event {
    ts: u64,
    sensor: u32,
    value: u64,
}

/// The same each time, but for the day.
pub fn events(count: u64) -> Result<Vec<Event>> {
    let now_ms = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as u64;
    let (start_ms, mut rng) = ((now_ms / DAY_MS - 1) * DAY_MS, fastrand::Rng::with_seed(1));
    let event = |number| Event {
        ts: start_ms + number / EVENTS_PER_MS + rng.u64(..DISORDER_MS),
        sensor: rng.u32(..SENSORS),
        value: rng.u64(..100),
    };
    Ok((0..count).map(event).collect())
}

impl Event {
    pub fn to_json(&self) -> String {
        let Self { ts, sensor, value } = self;
        format!(r#"{{"ts":{ts},"sensor":"s{sensor}","value":{value}}}"#)
    }

    /// One whose time closes this one's window and all near it, and which the filter stops.
    pub fn closer(&self) -> Self {
        Self { ts: self.ts + 10 * WINDOW_MS, sensor: 0, value: 0 }
    }
}

impl Job {
    pub fn name(self) -> &'static str {
        match self {
            Self::Filter => "filter",
            Self::Window => "window",
        }
    }

    pub fn sql(self) -> &'static str {
        match self {
            Self::Filter => {
                r#"INSERT INTO "rows" SELECT ts, sensor, value FROM "events" WHERE value >= 90"#
            }
            Self::Window => {
                r#"INSERT INTO "rows"
                   SELECT sensor, window_start, count(*) AS n, sum(value) AS total FROM "events"
                   GROUP BY sensor, TUMBLE(ts, INTERVAL '1' SECOND)
                   WITH (watermark = INTERVAL '1' SECOND, idle = INTERVAL '1' HOUR)"#
            }
        }
    }

    pub fn expected_rows(self, events: &[Event]) -> Result<Vec<String>> {
        if let Self::Filter = self {
            return sorted(events.iter().filter(|event| event.value >= 90).map(Event::to_json));
        }
        let mut windows = HashMap::<_, (u64, u64)>::new();
        for Event { ts, sensor, value } in events {
            let (n, total) = windows.entry((sensor, ts - ts % WINDOW_MS)).or_default();
            (*n, *total) = (*n + 1, *total + value);
        }
        sorted(windows.iter().map(|((sensor, start), (n, total))| {
            let sensor = format!("s{sensor}");
            json!({ "sensor": sensor, "window_start": start, "n": n, "total": total }).to_string()
        }))
    }
}

/// With the fields of each in order too.
fn sorted(rows: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Vec<String>> {
    let rewrite = |row: &[u8]| {
        let mut row: Value = serde_json::from_slice(row)?;
        row.sort_all_objects();
        Ok(row.to_string())
    };
    let mut rows = rows.into_iter().map(|row| rewrite(row.as_ref())).collect::<Result<Vec<_>>>()?;
    rows.sort_unstable();
    Ok(rows)
}

pub fn verify(rows: Vec<Vec<u8>>, expected: &[String]) -> Result<()> {
    let rows = sorted(rows)?;
    ensure!(rows.len() == expected.len(), "{} rows came of {}", rows.len(), expected.len());
    let wrong = rows.iter().zip(expected).find(|(row, expected)| row != expected);
    ensure!(wrong.is_none(), "a row, and what it should have been: {wrong:?}");
    Ok(())
}
