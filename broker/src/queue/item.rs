//! A message's place in one queue.

use troika_storage::{Body, BodyRef, Entry};

use crate::keys::{NEVER, Time};
use crate::store::Store;
use crate::{Message, Qos};

/// What a queue knows about its own copy of a message. It is stored, so its layout never changes:
/// bits 0–1 QoS, 2 retained, 3 released, 4 several ids, 5 redelivered, 6 moved, 7 shared,
/// 8–23 returns, 24 dead, and in a session's queue 32–63 the subscription id. Bits 25–63 are, in a
/// delay queue, the delay that is left, and in any other the low bits of the time of arrival.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mark(pub u64);

impl Mark {
    pub const RETAINED: u64 = 1 << 2;
    /// The client has the message (PUBREC), and only PUBREL is left to send.
    pub const RELEASED: u64 = 1 << 3;
    /// It matched more than one subscription with an id.
    pub const SEVERAL_IDS: u64 = 1 << 4;
    pub const REDELIVERED: u64 = 1 << 5;
    /// It came from a transaction, a delay, a will or another queue. If it left before that was
    /// synced, a crash could undo the move, and a consumer would see it happen twice or in part.
    pub const MOVED: u64 = 1 << 6;
    /// A session took it from a queue that it shares, by its right to that queue.
    pub const SHARED: u64 = 1 << 7;
    /// It was rejected or came back too often, and is only waiting to be dead-lettered.
    pub const DEAD: u64 = 1 << 24;

    /// QoS 1 is stored as 0, since storage is cheapest for a mark of 0.
    #[inline]
    pub fn new(qos: Qos, retained: bool, subscription_id: u32) -> Self {
        Self(
            qos as u64 ^ 1
                | (u64::from(retained) * Self::RETAINED)
                | u64::from(subscription_id) << 32,
        )
    }

    pub fn for_delay(delay_ms: u64) -> Self {
        Self(delay_ms << 25)
    }

    pub fn delay_ms(self) -> u64 {
        self.0 >> 25
    }

    #[inline]
    pub fn with_arrival(self, now: Time) -> Self {
        Self(self.0 | now << 25)
    }

    #[inline]
    pub fn without_arrival(self) -> Self {
        Self(self.0 & ((1 << 25) - 1))
    }

    /// Right for 16 years, and for a clock that went back by up to one. `now` if it has none.
    #[inline]
    pub fn arrival(self, now: Time) -> Time {
        let latest = now + (1 << 35);
        let age_ms = (latest << 25).wrapping_sub(self.0 >> 25 << 25) >> 25;
        if self.0 >> 25 == 0 { now } else { latest.saturating_sub(age_ms) }
    }

    #[inline]
    pub fn qos(self) -> Qos {
        Qos::from_low_bits(self.0 as u8 ^ 1)
    }

    #[inline]
    pub fn has(self, flag: u64) -> bool {
        self.0 & flag != 0
    }

    #[inline]
    pub fn set(&mut self, flag: u64) {
        self.0 |= flag;
    }

    #[inline]
    pub fn subscription_id(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub fn returns(self) -> u16 {
        (self.0 >> 8) as u16
    }

    pub fn count_return(&mut self) {
        self.0 += u64::from(self.returns() < u16::MAX) << 8;
    }

    /// The mark of a message that matched both subscriptions.
    pub fn merge(self, other: Self) -> Self {
        let (id, other_id) = (self.subscription_id(), other.subscription_id());
        let mut merged = Self::new(self.qos().max(other.qos()), false, id.max(other_id));
        merged.set((self.0 | other.0) & (Self::RETAINED | Self::SEVERAL_IDS));
        if id != 0 && other_id != 0 {
            merged.set(Self::SEVERAL_IDS);
        }
        merged
    }
}

#[derive(Clone)]
pub(crate) struct Item {
    pub offset: u64,
    /// A stored item may let go of its message, and have it read back if need be.
    pub message: Option<Message>,
    /// Of its body, if the lane has it on disk; otherwise 0.
    pub position: u64,
    pub expiry: Time,
    pub mark: Mark,
    pub body_bytes: u32,
}

impl Item {
    pub fn from_stored(entry: Entry, body: Body) -> Self {
        let message = Message::from_stored(body);
        Self {
            offset: entry.offset,
            position: entry.body.position,
            expiry: if entry.expiry == 0 { NEVER } else { entry.expiry },
            mark: Mark(entry.mark),
            body_bytes: message.body().len() as u32,
            message: Some(message),
        }
    }

    #[inline]
    pub fn is_stored(&self) -> bool {
        self.position != 0
    }

    #[inline]
    pub fn resident_bytes(&self) -> usize {
        size_of::<Self>() + self.message.as_ref().map_or(0, Message::size_bytes)
    }

    /// A client may hold the packet id of a QoS 2 delivery, so that must run to its end.
    #[inline]
    pub fn is_under_way(&self) -> bool {
        self.mark.has(Mark::REDELIVERED) && self.mark.qos() == Qos::ExactlyOnce
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        match self.expiry {
            _ if self.mark.has(Mark::DEAD) => 0,
            _ if self.is_under_way() => NEVER,
            expiry => expiry,
        }
    }
}

/// A message on its way into queues. Its body is stored once, by the first that needs it to be.
pub(crate) struct Arrival<'a> {
    pub message: &'a Message,
    /// As in [`Item`].
    pub position: u64,
    pub expiry: Time,
    pub priority: u8,
    pub body_bytes: u32,
    /// It never goes to disk.
    pub is_transient: bool,
}

impl<'a> Arrival<'a> {
    #[inline]
    pub fn new(message: &'a Message, now: Time) -> Self {
        let (envelope, body) = message.parts();
        Self {
            message,
            position: 0,
            expiry: envelope.time_to_live_ms.map_or(NEVER, |life| now.saturating_add(life)),
            priority: envelope.priority,
            body_bytes: body.len() as u32,
            is_transient: false,
        }
    }

    #[inline]
    pub fn store(&mut self, store: &mut Store, offset: u64, expiry: Time, mark: Mark) -> Entry {
        if self.position == 0 {
            self.position = store.pending.store(self.message.as_stored()).position;
        }
        let body = BodyRef { position: self.position, len: self.message.size_bytes() as u32 };
        Entry { offset, body, expiry: if expiry == NEVER { 0 } else { expiry }, mark: mark.0 }
    }
}
