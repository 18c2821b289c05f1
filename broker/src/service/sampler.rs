//! Turns counts into rates, and keeps a short history. It runs on the clock's thread, so the path
//! of a message only ever adds to integers.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use slotmap::SecondaryMap;

use super::shared::Shared;
use crate::keys::VhostKey;
use crate::machine::{Core, Metered};
use crate::{Meter, Sample, Steps, Totals};

pub const SAMPLE_INTERVAL_MS: u64 = 2_000;
/// Ten minutes.
const SAMPLES_KEPT: usize = 300;

#[derive(Default)]
pub(super) struct Samples {
    /// Oldest first.
    pub history: VecDeque<Sample>,
    pub rates: Arc<Rates>,
}

/// Only of what has moved.
#[derive(Default)]
pub(super) struct Rates(HashMap<Metered, Steps<f64>>);

impl Rates {
    pub fn fill(&self, metered: Metered, meter: &mut Meter) {
        meter.rates = self.0.get(&metered).copied().unwrap_or_default();
    }
}

/// The counts at the last sample, of all that has any.
#[derive(Default)]
pub(super) struct Sampler(HashMap<Metered, Steps>);

impl Sampler {
    pub fn sample(&mut self, shared: &Shared) {
        let status = shared.with(|core| {
            core.end_idle_watches();
            core.status()
        });
        let last = shared.samples.lock().history.back().copied();
        let (totals, rates) = match last {
            // An idle broker walks nothing, however much it holds.
            Some(last) if last.status.counters == status.counters => {
                (last.totals, Rates::default())
            }
            _ => {
                let elapsed_ms = status.uptime_ms - last.map_or(0, |last| last.status.uptime_ms);
                let totals = shared.totals().values().map(|(_, totals)| *totals).sum();
                (totals, self.measure(shared, elapsed_ms))
            }
        };
        let mut samples = shared.samples.lock();
        if samples.history.len() == SAMPLES_KEPT {
            samples.history.pop_front();
        }
        samples.history.push_back(Sample { status, totals });
        samples.rates = Arc::new(rates);
    }

    fn measure(&mut self, shared: &Shared, elapsed_ms: u64) -> Rates {
        let exchanges = shared.with(|core| core.exchange_keys()).into_iter();
        let exchanges = exchanges.map(|(vhost, key)| Metered::Exchange(vhost, key));
        let keys = exchanges.chain(shared.queue_keys().into_iter().map(Metered::Queue)).collect();
        let counted = shared.gather(
            |_| keys,
            |core, metered| {
                core.steps(metered)
                    .filter(|steps| *steps != Steps::default())
                    .map(|now| (metered, now))
            },
        );
        let moved = counted.iter().filter_map(|(metered, now)| {
            let earlier = self.0.get(metered).copied().unwrap_or_default();
            (earlier != *now).then(|| (*metered, now.rates_since(&earlier, elapsed_ms)))
        });
        let rates = Rates(moved.collect());
        self.0.clear();
        self.0.extend(counted);
        rates
    }
}

impl Shared {
    pub fn totals(&self) -> SecondaryMap<VhostKey, (String, Totals)> {
        let mut all = self.with(|core| core.begin_totals());
        let keys = self.queue_keys();
        self.visit(|_| keys, |core, key| core.total_queue(key, &mut all));
        self.visit(Core::connection_keys, |core, key| core.total_connection(key, &mut all));
        all
    }
}
