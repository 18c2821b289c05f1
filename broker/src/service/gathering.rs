//! Decides whether the next sync should wait a moment for the clients that the last one answered.
//!
//! A client with a window of unconfirmed messages sends more as soon as it is answered. If the next
//! sync starts just before those come, they wait for two syncs, and so on for ever: the window stays
//! split, and a slow disk gives half of what it could. Clients that do not come back at once gain
//! nothing by this, so each wait in vain makes the next try rarer.

use std::time::{Duration, Instant};

/// After a faster sync, the wait could not be timed, and a client could not answer within it.
const SLOW_SYNC: Duration = Duration::from_micros(400);
const MAX_WAIT: Duration = Duration::from_millis(10);
const MAX_SKIPPED_SYNCS: u32 = 64;

#[derive(Default)]
pub(super) struct Gathering {
    last_sync_time: Duration,
    /// How many waiters the present wait is for.
    quorum: usize,
    /// Syncs to go until the next try, and how many that were after the last wait in vain.
    skips: u32,
    backoff: u32,
}

impl Gathering {
    /// A sync took `time` and answered so many waiters, while others are `waiting` for the next.
    /// Gives how many that one should wait for, and until when.
    pub fn after_sync(
        &mut self,
        now: Instant,
        time: Duration,
        answered: usize,
        waiting: usize,
    ) -> Option<(usize, Instant)> {
        match std::mem::take(&mut self.quorum) {
            0 => self.skips = self.skips.saturating_sub(1),
            quorum if answered >= quorum => self.backoff /= 2,
            _ => {
                self.backoff = (2 * self.backoff + 1).min(MAX_SKIPPED_SYNCS);
                self.skips = self.backoff;
            }
        }
        // One stall does not make a disk slow.
        let usual_time = std::mem::replace(&mut self.last_sync_time, time).min(time);
        if usual_time < SLOW_SYNC || self.skips > 0 {
            return None;
        }
        // A few stragglers are not worth waiting for.
        self.quorum = waiting + answered - answered / 16;
        Some((self.quorum, now + MAX_WAIT.min(usual_time / 2)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOW: Duration = Duration::from_millis(4);

    /// The quorum after each of a run of syncs.
    fn quorums(syncs: impl IntoIterator<Item = (Duration, usize, usize)>) -> Vec<Option<usize>> {
        let (mut gathering, now) = (Gathering::default(), Instant::now());
        let quorum = |(time, answered, waiting)| {
            let (quorum, until) = gathering.after_sync(now, time, answered, waiting)?;
            assert_eq!(until, now + SLOW / 2);
            Some(quorum)
        };
        syncs.into_iter().map(quorum).collect()
    }

    #[test]
    fn a_split_window_is_waited_for_until_it_is_whole_and_then_stays_so() {
        let syncs = [(SLOW, 4, 6), (SLOW, 6, 4), (SLOW, 10, 0), (SLOW, 10, 0)];
        assert_eq!(quorums(syncs), [None, Some(10), Some(10), Some(10)]);
    }

    #[test]
    fn a_fast_disk_never_waits_even_after_a_stall() {
        let fast = Duration::from_micros(100);
        assert_eq!(quorums([fast, fast, SLOW, fast].map(|time| (time, 5, 5))), [None; 4]);
    }

    #[test]
    fn clients_that_do_not_come_back_are_seldom_waited_for() {
        let waits = quorums([(SLOW, 10, 10); 1_000]).into_iter().flatten().count();
        assert!((10..=25).contains(&waits), "{waits} waits");
    }
}
