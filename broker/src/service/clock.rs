//! The clock's thread: it fires timers, finishes work that was cut into slices, and watches the
//! machine.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, SystemTime};

use super::memory::Memory;
use super::sampler::{SAMPLE_INTERVAL_MS, Sampler};
use super::shared::Shared;

const WATCH_INTERVAL_MS: u64 = 250;

/// Milliseconds since 1970.
pub(super) fn wall_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

pub(super) fn run(shared: &Shared, mut memory: Memory) {
    let (mut watch_at, mut sample_at, mut sampler) = (0, 0, Sampler::default());
    loop {
        let times = shared.with_state(|state| {
            if state.is_stopping {
                return None;
            }
            state.core.tick();
            let until = state.core.next_deadline().min(watch_at);
            state.clock_sleeps(until);
            Some((state.core.now(), until))
        });
        match times {
            None => return,
            Some((now, _)) if now >= watch_at => {
                watch_at = now + WATCH_INTERVAL_MS;
                watch(shared, &mut memory);
                if now >= sample_at {
                    sample_at = now + SAMPLE_INTERVAL_MS;
                    sampler.sample(shared);
                }
            }
            Some((now, until)) if until <= now => thread::yield_now(),
            Some((now, until)) => thread::park_timeout(Duration::from_millis(until - now)),
        }
    }
}

fn watch(shared: &Shared, memory: &mut Memory) {
    shared.measure_disk();
    let used_bytes = memory.used_bytes();
    shared.with(|core| {
        core.set_memory(used_bytes, memory.limit_bytes);
        core.set_traffic(shared.traffic[0].load(Relaxed), shared.traffic[1].load(Relaxed));
        core.set_wall_clock(wall_ms());
    });
}
