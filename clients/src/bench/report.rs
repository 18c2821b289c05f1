//! What a run measured, as text and as JSON.

use std::fmt;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;

use super::plan::Plan;
use super::workload::Shape;

/// An hour. A longer latency is recorded as this.
const MAX_LATENCY_NS: u64 = 3_600_000_000_000;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub workload: &'static str,
    pub shape: Shape,
    /// What was counted: `deliveries`, `confirms` or `connects`.
    pub unit: &'static str,
    pub count: u64,
    pub seconds: f64,
    pub per_second: f64,
    /// From publish to delivery, or from the TCP connect to the end of the login.
    pub latency: Option<Latency>,
    /// From publish to PUBACK, PUBCOMP, confirm or receipt.
    pub confirm_latency: Option<Latency>,
    /// The share of one core that the generator used. Near 100, it may be what limits the rate.
    pub generator_cpu_percent: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Latency {
    pub samples: u64,
    pub p50_us: f64,
    pub p90_us: f64,
    pub p99_us: f64,
    pub p999_us: f64,
    pub max_us: f64,
}

pub struct Samples(Histogram<u64>);

impl Samples {
    fn new() -> Self {
        Self(Histogram::new_with_max(MAX_LATENCY_NS, 3).expect("the bounds are constant and valid"))
    }

    pub fn record(&mut self, latency_ns: u64) {
        self.0.saturating_record(latency_ns);
    }

    fn summary(&self) -> Option<Latency> {
        let us = |quantile| self.0.value_at_quantile(quantile) as f64 / 1e3;
        (!self.0.is_empty()).then(|| Latency {
            samples: self.0.len(),
            p50_us: us(0.5),
            p90_us: us(0.9),
            p99_us: us(0.99),
            p999_us: us(0.999),
            max_us: us(1.0),
        })
    }
}

/// Gathers figures from the moment that it is made.
pub struct Meter {
    started: Instant,
    cpu_at_start: Duration,
    pub latency: Samples,
    pub confirm_latency: Samples,
}

impl Meter {
    pub fn start() -> Self {
        let (latency, confirm_latency) = (Samples::new(), Samples::new());
        Self { started: Instant::now(), cpu_at_start: cpu_time(), latency, confirm_latency }
    }

    pub fn report(&self, plan: &Plan, unit: &'static str, count: u64) -> Report {
        let cpu = cpu_time() - self.cpu_at_start;
        let seconds = self.started.elapsed().as_secs_f64();
        Report {
            workload: plan.workload.name,
            shape: plan.shape,
            unit,
            count,
            seconds,
            per_second: count as f64 / seconds,
            latency: self.latency.summary(),
            confirm_latency: self.confirm_latency.summary(),
            generator_cpu_percent: 100.0 * cpu.as_secs_f64() / seconds,
        }
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("a thread's CPU time is not negative")
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { workload, unit, count, seconds, per_second, .. } = self;
        writeln!(formatter, "{workload}: {per_second:.0} {unit}/s ({count} in {seconds:.2} s)")?;
        for (name, latency) in [("latency", self.latency), ("confirm", self.confirm_latency)] {
            if let Some(Latency { samples, p50_us, p90_us, p99_us, p999_us, max_us }) = latency {
                writeln!(
                    formatter,
                    "  {name} µs: p50 {p50_us:.1}, p90 {p90_us:.1}, p99 {p99_us:.1}, p99.9 {p999_us:.1}, \
                     max {max_us:.1} ({samples} samples)"
                )?;
            }
        }
        write!(formatter, "  generator: {:.0}% of a core", self.generator_cpu_percent)
    }
}
