//! Heartbeats, and how long a client may stay silent.

use std::time::Duration;

use tokio::time::Instant;

use super::{Driver, LEAST_MESSAGE_BYTES};
use crate::{Farewell, Frontend};

/// A client that has hung up with nothing to deliver keeps its place in line for a hash this long,
/// in case it closed only its sending half.
const HUNG_UP_PATIENCE: Duration = Duration::from_secs(1);

impl<F: Frontend> Driver<F> {
    /// When [`Driver::keep_time`] next has something to do.
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let deadlines = [self.silence_deadline(), self.heartbeat_deadline(), self.share.deadline()];
        deadlines.into_iter().flatten().min()
    }

    fn silence_deadline(&self) -> Option<Instant> {
        let patience = match self.link.identity {
            _ if self.has_abandoned_login() => Some(HUNG_UP_PATIENCE),
            _ if self.link.closing || self.is_parked || self.login.is_some() => None,
            None => Some(Duration::from_secs(self.link.settings().limits.login_seconds)),
            Some(_) => self.link.max_silence.filter(|_| !self.is_starved),
        };
        self.heard_at.checked_add(patience?)
    }

    fn has_abandoned_login(&self) -> bool {
        self.login.is_some()
            && self.input.has_ended
            && self.input.bytes().len() < LEAST_MESSAGE_BYTES
    }

    fn heartbeat_deadline(&self) -> Option<Instant> {
        // Unwritten output will do for one, and a client that is held back must hear them too.
        let interval =
            self.link.heartbeat_interval.filter(|_| self.is_flushed && !self.cannot_write);
        self.wrote_at.checked_add(interval.filter(|_| !self.input.has_ended)?)
    }

    pub(super) fn keep_time(&mut self, now: Instant) {
        if self.silence_deadline().is_some_and(|deadline| deadline <= now) {
            if self.login.take().is_some() {
                return self.link.close();
            }
            let (reason, cause) = match self.link.identity {
                Some(_) => (Farewell::Silent, "it was silent for longer than it agreed to be"),
                None => {
                    (Farewell::LoginTimedOut, "it did not log in in time (limits.login_seconds)")
                }
            };
            self.give_up(reason, cause);
        } else if self.share.is_in_the_way(now) && !self.link.closing {
            let cause = "it stalled within a message, and memory is short (limits.memory_bytes)";
            self.give_up(Farewell::Silent, cause);
        } else if self.heartbeat_deadline().is_some_and(|deadline| deadline <= now) {
            self.frontend.heartbeat(&mut self.link);
            self.wrote_at = now;
        }
    }

    fn give_up(&mut self, reason: Farewell, cause: &str) {
        self.link.warn(format_args!("closing the connection: {cause}"));
        self.farewell = Some((reason, 0));
        self.link.close();
    }
}
