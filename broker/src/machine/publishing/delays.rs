//! Delayed messages wait in ordinary durable queues, so a million of them cost no memory.
//!
//! Each such queue holds every message for the same time, so its head is always the next due. A
//! delay is the sum of a few such times, and its message passes through their queues in turn.

use super::Source;
use crate::keys::{QueueKey, Time, VhostKey};
use crate::machine::Core;
use crate::queue::{Arrival, Item, Mark};
use crate::{Envelope, Message, QueueDefinition, QueueName};

/// Joins a waiting message's routing keys into one. It is never part of UTF-8.
pub(super) const KEY_SEPARATOR: u8 = 0xff;
/// A queue's time has this many significant bits: few queues, and few hops.
const HOLD_BITS: u32 = 5;
/// About 280 years, so that what is left after the first hop fits a mark.
const MAX_DELAY_MS: u64 = 1 << 43;

impl Core {
    pub(super) fn delay(
        &mut self,
        vhost: VhostKey,
        mut arrival: Arrival<'_>,
        since: Time,
        delay_ms: u64,
    ) {
        let delay_ms = delay_ms.min(MAX_DELAY_MS);
        let spare_bits = (delay_ms.ilog2() + 1).saturating_sub(HOLD_BITS);
        let hold_ms = delay_ms >> spare_bits << spare_bits;
        let name = QueueName::Delay(hold_ms);
        let existing = self.vhosts[vhost].queue(&name);
        let key =
            existing.unwrap_or_else(|| self.create_queue(vhost, QueueDefinition::durable(name)));
        arrival.expiry = since + hold_ms;
        let mark = Mark::for_delay(delay_ms - hold_ms);
        self.queues[key].push(&mut arrival, mark, self.now, &mut self.store);
        self.mark_dirty(key);
    }

    /// Moves on an item whose time in a delay queue is up.
    pub(super) fn end_hold(&mut self, key: QueueKey, item: &Item) {
        let message = item.message.as_ref().expect("the head of a lane has its message");
        let arrival = Arrival { position: item.position, ..Arrival::new(message, self.now) };
        match (self.queues[key].vhost, item.mark.delay_ms()) {
            (vhost, 0) => self.end_delay(vhost, arrival),
            (vhost, delay_ms) => self.delay(vhost, arrival, item.expiry, delay_ms),
        }
    }

    fn end_delay(&mut self, vhost: VhostKey, arrival: Arrival<'_>) {
        let (envelope, body) = arrival.message.parts();
        let mut keys = envelope.key.split(|&byte| byte == KEY_SEPARATOR);
        let key = keys.next().unwrap_or_default();
        let more_keys: Vec<_> = keys.map(|key| String::from_utf8_lossy(key).into()).collect();
        if more_keys.is_empty() {
            return self.forward(vhost, arrival, Source::Delay(&[]));
        }
        let message = Message::new(&Envelope { key, ..envelope }, body);
        self.forward(vhost, Arrival::new(&message, self.now), Source::Delay(&more_keys));
    }
}
