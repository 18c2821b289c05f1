//! What happens with time. The core's clock never steps, so no timer fires early or stalls.

use super::{Core, SLICE_WORK};
use crate::keys::{ConnectionKey, NEVER, QueueKey, Time, VhostKey};
use crate::store::rows;

/// A smaller difference from the wall clock is drift, and not worth a write.
const WALL_STEP_MS: u64 = 2_000;
/// A timer costs about as much as this many entries.
const TIMER_WORK: usize = 16;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    Queue(QueueKey),
    Will(VhostKey, Box<str>),
    /// An index into `Core::resting`.
    Rested(usize),
    /// Its token expires.
    Token(ConnectionKey),
    Statistics,
    Policies,
}

impl Core {
    /// When [`Core::tick`] next has something to do.
    #[inline]
    pub fn next_deadline(&self) -> Time {
        if !self.dirty.is_empty() {
            return self.now;
        }
        self.timers.first().map_or(NEVER, |(time, _)| *time)
    }

    /// Does one slice of what is due.
    pub fn tick(&mut self) {
        self.work = SLICE_WORK;
        while self.work > 0 && self.timers.first().is_some_and(|(time, _)| *time <= self.now) {
            match self.timers.pop_first().expect("just seen").1 {
                Timer::Queue(queue) => self.wake_queue(queue),
                Timer::Will(vhost, client_id) => self.publish_will(vhost, &client_id),
                Timer::Rested(index) => {
                    let taken = self.resting.remove(index);
                    self.restore(vec![taken]);
                }
                Timer::Token(connection) => self.expel(connection),
                Timer::Statistics => self.publish_statistics(),
                Timer::Policies => self.continue_review(),
            }
            self.spend(TIMER_WORK);
        }
        self.work = SLICE_WORK;
        self.dispatch();
    }

    /// Has the queue looked at no later than `time`. A queue has one timer, which may fire early.
    #[inline]
    pub(super) fn set_queue_timer(&mut self, key: QueueKey, time: Time) {
        let queue = &mut self.queues[key];
        if time < queue.timer {
            self.timers.remove(&(queue.timer, Timer::Queue(key)));
            self.timers.insert((time, Timer::Queue(key)));
            queue.timer = time;
        }
    }

    /// Milliseconds since 1970.
    pub(super) fn wall_ms(&self) -> u64 {
        self.now.saturating_add_signed(self.wall_ahead_ms)
    }

    pub fn set_wall_clock(&mut self, wall_ms: u64) {
        if wall_ms.abs_diff(self.wall_ms()) > WALL_STEP_MS {
            self.wall_ahead_ms = wall_ms as i64 - self.now as i64;
            self.store_clock();
        }
    }

    pub(super) fn store_clock(&mut self) {
        self.store.put(0, &rows::Clock { time: self.now, wall_ahead_ms: self.wall_ahead_ms });
    }
}
