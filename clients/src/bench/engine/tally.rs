//! What all groups have done so far, and the clock of their stamps.

use std::time::Instant;

use crate::bench::body::Stamp;
use crate::bench::plan::Plan;
use crate::bench::report::Meter;
use crate::bench::workload::Kind;

/// One delivery in this many is timed. A prime, so that it does not keep step with batch sizes.
const SAMPLE_INTERVAL: u32 = 61;

pub struct Tally {
    pub delivered: u64,
    pub confirmed: u64,
    pub meter: Meter,
    epoch: Instant,
    /// None for a backlog, which was stamped by the clock of another run.
    sample_interval: Option<u32>,
    until_sample: u32,
}

impl Tally {
    pub fn start(plan: &Plan) -> Self {
        let interval = if plan.workload.kind == Kind::Latency { 1 } else { SAMPLE_INTERVAL };
        Self {
            delivered: 0,
            confirmed: 0,
            meter: Meter::start(),
            epoch: Instant::now(),
            sample_interval: plan.mode.is_live().then_some(interval),
            until_sample: 0,
        }
    }

    pub fn now_ns(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }

    /// Times a delivery, if it is its turn.
    #[inline]
    pub fn sample(&mut self, stamp: Stamp, now_ns: u64) {
        let Some(interval) = self.sample_interval else { return };
        if self.until_sample == 0 {
            self.until_sample = interval;
            self.meter.latency.record(now_ns.saturating_sub(stamp.sent_ns));
        }
        self.until_sample -= 1;
    }
}
