//! What a queue does unasked: it drops what is expired or over its limit, and gives memory back.

use crate::keys::{NEVER, QueueKey};
use crate::machine::publishing::Death;
use crate::machine::{Core, Wait};
use crate::queue::Pace;

/// How long a queue keeps memory that it no longer needs, in case it does again.
const TIDY_AFTER_MS: u64 = 1_000;

impl Core {
    pub(super) fn trim(&mut self, key: QueueKey) {
        if self.queues[key].stream.is_some() {
            return self.trim_stream(key);
        }
        if self.queues[key].is_measuring() {
            self.queues[key].lanes.iter_mut().for_each(|lane| lane.measure(key, &mut self.store));
        }
        for priority in 0..self.queues[key].lanes.len() {
            while self.work > 0
                && let queue = &mut self.queues[key]
                && queue.lanes[priority].deadline() <= self.now
                && queue.lane_front(key, priority as u8, &mut self.store)
            {
                let item = queue.lanes[priority].take(0, &mut self.store);
                self.discard(key, priority as u8, &item, Death::Expired);
            }
        }
        while self.work > 0
            && let queue = &mut self.queues[key]
            && queue.overflows()
            && let Some((priority, index)) = queue.first_droppable(key, &mut self.store)
        {
            let item = queue.lane_mut(priority).take(index, &mut self.store);
            self.discard(key, priority, &item, Death::Overflow);
        }
    }

    /// A command that counts or takes a queue's messages first waits until none is due to go.
    pub fn await_trim(&mut self, key: QueueKey) -> Result<(), Wait> {
        self.serve(key);
        let queue = &self.queues[key];
        if queue.overflows()
            || queue.is_measuring()
            || queue.lanes.iter().any(|lane| lane.deadline() <= self.now)
        {
            return Err(Wait::Queue(key));
        }
        Ok(())
    }

    /// Sets the queue's timer, and wakes those who wait for it.
    pub(super) fn schedule(&mut self, key: QueueKey) {
        let queue = &mut self.queues[key];
        // A deadline that has passed is waiting for its page.
        let deadlines =
            queue.lanes.iter().map(|lane| lane.deadline()).filter(|&time| time > self.now);
        let mut next = deadlines.fold(queue.ends_at.min(queue.cut_at()), Ord::min);
        if queue.is_untidy(self.now) {
            next = next.min(self.now + TIDY_AFTER_MS);
        }
        match queue.session.as_ref().map(|session| session.volatile.pace()) {
            Some(Pace::Holding(until)) => next = next.min(until),
            _ if queue.waiters.is_empty() => {}
            _ => self.connections.wake_all(&mut queue.waiters),
        }
        // A session's shares wait for its own backlog, which may have gone with no turn of its own.
        if let Some(session) =
            queue.session.as_ref().filter(|session| !session.memberships.is_empty())
            && let Some(connection) = session.connection
        {
            self.revive_consumers(connection);
        }
        self.set_queue_timer(key, next);
    }

    /// The queue's timer has fired.
    pub fn wake_queue(&mut self, key: QueueKey) {
        let queue = &mut self.queues[key];
        queue.timer = NEVER;
        if queue.ends_at <= self.now {
            return self.remove_queue(key);
        }
        queue.rechecks &= queue.len() > 0 || queue.unacked > 0;
        queue.tidy(self.now, &mut self.store);
        for &consumer in &queue.consumers {
            self.channels[self.consumers[consumer].channel].unacked.shrink();
        }
        self.stop_holding_if_due(key);
        self.mark_dirty(key);
    }
}
