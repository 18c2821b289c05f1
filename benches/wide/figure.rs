//! One thing that a row measures.

use std::fmt;

use troika_bench_support::spell_rate;

#[derive(Clone, Copy)]
pub struct Figure {
    /// Empty if it is its row's only one.
    pub name: &'static str,
    value: Value,
    /// The pieces of work, such as bytes, in each message or request.
    work: u64,
}

#[derive(Clone, Copy)]
enum Value {
    PerSecond(f64),
    Seconds(f64),
    Share(f64),
}

impl Figure {
    pub fn rate(name: &'static str, per_second: f64) -> Self {
        Self { name, value: Value::PerSecond(per_second), work: 1 }
    }

    pub fn time(name: &'static str, seconds: f64) -> Self {
        Self { name, value: Value::Seconds(seconds), work: 1 }
    }

    pub fn share(name: &'static str, share: f64) -> Self {
        Self { name, value: Value::Share(share), work: 1 }
    }

    pub fn for_work(self, work: u64) -> Self {
        Self { work, ..self }
    }

    /// What a piece of work costs in `larger`, over what it costs in this.
    pub fn growth_to(self, larger: Self) -> Option<f64> {
        Some(self.lead_over(larger)? * self.work as f64 / larger.work as f64)
    }

    /// How many times as fast this is as `other`. Shares are of different wholes, so they have none.
    pub fn lead_over(self, other: Self) -> Option<f64> {
        match (self.value, other.value) {
            (Value::PerSecond(own), Value::PerSecond(other)) => Some(own / other),
            (Value::Seconds(own), Value::Seconds(other)) => Some(other / own),
            _ => None,
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.value {
            Value::PerSecond(rate) => formatter.write_str(&spell_rate(rate)),
            Value::Seconds(seconds @ 1e-3..) => write!(formatter, "{:.1} ms", seconds * 1e3),
            Value::Seconds(seconds) => write!(formatter, "{:.1} µs", seconds * 1e6),
            Value::Share(share) => write!(formatter, "{:.0}%", share * 100.0),
        }
    }
}
