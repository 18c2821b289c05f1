//! What the queue of a session has that other queues do not.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::Mark;
use crate::keys::{ConnectionKey, ConsumerKey, Id, QueueKey, Time};
use crate::routing::Trie;
use crate::store::{Store, rows};
use crate::{Departure, Message, StreamSubscription, SubscriptionOptions, SubscriptionTarget};

/// Live QoS 0 messages that a session may have waiting, and may when memory is over budget.
const VOLATILE_BYTES: usize = 4 << 20;
const SCARCE_VOLATILE_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Session {
    pub connection: Option<ConnectionKey>,
    pub life: rows::Session,
    /// Packet ids of QoS 2 publishes that were routed and not yet released.
    pub received: BTreeSet<u16>,
    pub memberships: BTreeMap<SubscriptionTarget, Membership>,
    /// The ids of its subscriptions by filter, built when a message matches several.
    pub subscription_ids: Option<Box<Trie<u32>>>,
    pub volatile: Volatile,
    /// How its last connection ended.
    pub departure: Option<Box<Departure>>,
}

/// A subscription to a queue that the session shares with others.
pub(crate) struct Membership {
    pub id: Id,
    pub queue: QueueKey,
    pub options: SubscriptionOptions,
    pub stream: Option<Box<StreamSubscription>>,
    /// It finds nothing while the session is offline.
    pub consumer: ConsumerKey,
}

/// QoS 0 deliveries that could not leave at once. They never go to disk.
#[derive(Default)]
pub(crate) struct Volatile(Option<Box<Held>>);

/// Never empty. Most sessions have none, and so pay for a pointer alone.
#[derive(Default)]
struct Held {
    items: VecDeque<VolatileItem>,
    bytes: usize,
    pace: Pace,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Pace {
    #[default]
    KeepingUp,
    /// Its publishers wait, at most until then.
    Holding(Time),
    /// It was too slow even so, and loses its oldest messages until it has caught up.
    Dropping,
}

pub(crate) struct VolatileItem {
    pub message: Message,
    pub mark: Mark,
    pub expiry: Time,
    /// It follows the lane's entries below this offset.
    pub after: u64,
}

impl VolatileItem {
    fn resident_bytes(&self) -> usize {
        size_of::<Self>() + self.message.size_bytes()
    }
}

impl Volatile {
    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |held| held.items.len())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub fn pace(&self) -> Pace {
        self.0.as_ref().map_or(Pace::KeepingUp, |held| held.pace)
    }

    /// It lasts until the session has caught up.
    pub fn set_pace(&mut self, pace: Pace) {
        self.0.iter_mut().for_each(|held| held.pace = pace);
    }

    pub fn is_full(&self, store: &Store) -> bool {
        let limit = if store.is_over_budget() { SCARCE_VOLATILE_BYTES } else { VOLATILE_BYTES };
        self.0.as_ref().is_some_and(|held| held.bytes > limit && held.items.len() > 1)
    }

    pub fn push(&mut self, item: VolatileItem, store: &mut Store) {
        let held = self.0.get_or_insert_default();
        held.bytes += item.resident_bytes();
        store.resident_bytes += item.resident_bytes();
        held.items.push_back(item);
    }

    /// The oldest, unless it must follow the lane's entry at `first_offset`.
    #[inline(always)]
    pub fn pop(&mut self, first_offset: u64, store: &mut Store) -> Option<VolatileItem> {
        let held = self.0.as_mut()?;
        let item = held.items.pop_front_if(|item| item.after <= first_offset)?;
        held.bytes -= item.resident_bytes();
        store.resident_bytes -= item.resident_bytes();
        if held.items.is_empty() {
            self.0 = None;
        }
        Some(item)
    }

    /// Whether its oldest goes before the lane's entry at `offset`.
    #[inline]
    pub fn precedes(&self, offset: u64) -> bool {
        self.0.as_ref().is_some_and(|held| held.items[0].after <= offset)
    }

    pub fn clear(&mut self, store: &mut Store) {
        store.resident_bytes -= self.0.take().map_or(0, |held| held.bytes);
    }
}
