//! Delays refusals, by name and by address. A right password never waits for this.

use std::hash::{BuildHasher, Hash, RandomState};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Longer than a hash takes, so that the time of a refusal does not tell who exists.
const FIRST_DELAY: Duration = Duration::from_millis(100);
/// Failures that cost only the first delay: a person mistyping, or a client that retries.
pub(super) const FREE_FAILURES: u32 = 3;
pub(super) const MAX_DELAY: Duration = Duration::from_secs(5);
pub(super) const FORGET_AFTER: Duration = Duration::from_secs(60);
/// Names and addresses share this many counters, so that no flood of them takes more memory.
const COUNTERS: usize = 4_096;

pub(super) fn delay_after(failures: u32) -> Duration {
    let factor = 2_u32.saturating_pow(failures.saturating_sub(FREE_FAILURES));
    FIRST_DELAY.saturating_mul(factor).min(MAX_DELAY)
}

#[derive(Default)]
pub(super) struct Failures {
    hasher: RandomState,
    /// How many there were, and when the last was. Empty until the first.
    counters: Mutex<Vec<(u32, Instant)>>,
}

impl Failures {
    /// Counts a failure, and says how long after its start it should be refused.
    pub fn count(&self, user: &str, address: IpAddr, now: Instant) -> Duration {
        delay_after(self.bump(user, now).max(self.bump(address, now)))
    }

    fn bump(&self, source: impl Hash, now: Instant) -> u32 {
        let mut counters = self.counters.lock();
        counters.resize(COUNTERS, (0, now));
        let (count, last) = &mut counters[self.hasher.hash_one(source) as usize % COUNTERS];
        *count = if now - *last > FORGET_AFTER { 1 } else { count.saturating_add(1) };
        *last = now;
        *count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_by_name_and_by_address_and_are_forgotten() {
        let start = Instant::now();
        let by_name = |index: u8| ("ada".to_owned(), IpAddr::from([10, 0, 0, index]));
        let by_address = |index: u8| (index.to_string(), IpAddr::from([10, 0, 0, 1]));
        for source in [by_name, by_address] {
            let failures = Failures::default();
            let fail = |index, now| {
                let (user, address) = source(index);
                failures.count(&user, address, now)
            };
            let delays: Vec<_> = (0..100).map(|index| fail(index, start)).collect();
            assert!(delays.is_sorted());
            assert_eq!((delays[0], delays[9]), (FIRST_DELAY, MAX_DELAY));
            assert_eq!(fail(0, start + 2 * FORGET_AFTER), FIRST_DELAY);
        }
    }
}
