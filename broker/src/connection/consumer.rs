//! Channels, and the consumers on them.

use super::Unacked;
use super::roster::Roster;
use crate::keys::{ChannelKey, ConnectionKey, QueueKey};
use crate::queue::Reader;
use crate::routing::Selector;
use crate::{ChannelId, ConsumerId, Qos, SubscriptionOptions};

pub(crate) struct Channel {
    pub connection: ConnectionKey,
    pub id: ChannelId,
    pub last_tag: u64,
    pub unacked: Unacked,
    /// For all its consumers together, and for each new one.
    pub prefetch: u32,
    pub consumer_prefetch: u32,
    pub is_flowing: bool,
    pub consumers: Roster,
}

impl Channel {
    pub fn new(connection: ConnectionKey, id: ChannelId) -> Self {
        Self {
            connection,
            id,
            last_tag: 0,
            unacked: Unacked::default(),
            prefetch: u32::MAX,
            consumer_prefetch: u32::MAX,
            is_flowing: true,
            consumers: Roster::default(),
        }
    }
}

pub(crate) struct Consumer {
    pub connection: ConnectionKey,
    pub channel: ChannelKey,
    pub id: ConsumerId,
    pub tag: Option<Box<str>>,
    pub queue: QueueKey,
    pub role: Role,
    pub prefetch: u32,
    pub unacked: u32,
    pub priority: i32,
    pub is_exclusive: bool,
    pub selection: Option<Box<Selection>>,
    pub reader: Option<Box<Reader>>,
}

impl Consumer {
    #[inline]
    pub fn reader_mut(&mut self) -> &mut Reader {
        self.reader.as_mut().expect("the consumer of a stream")
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    AutoAck,
    Ack,
    /// A session on its own queue. Its tags are the offsets, so a packet id survives a restart.
    Session,
    /// A session on a queue that it shares.
    Member(SubscriptionOptions),
}

/// A selector, and how far it has looked in each lane.
pub(crate) struct Selection {
    pub selector: Selector,
    pub cursors: Vec<Cursor>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor {
    /// It wants no item in memory below this offset.
    pub checked: u64,
    /// It wants no entry of the gap below this offset.
    pub fetched: u64,
}

/// Half of the packet ids go to a session's own queue, and half to those that it shares.
pub(crate) const PACKET_ID_SPAN: u64 = (1 << 15) - 1;

impl Role {
    /// Whether a delivery needs no acknowledgement. A session's own queue has its own `qos`.
    #[inline]
    pub fn settles_at_once(self, qos: Qos) -> bool {
        match self {
            Self::AutoAck => true,
            Self::Ack => false,
            Self::Session => qos == Qos::AtMostOnce,
            Self::Member(options) => qos.min(options.max_qos) == Qos::AtMostOnce,
        }
    }

    #[inline]
    pub fn packet_id(self, tag: u64) -> u16 {
        let first = if self == Self::Session { 1 } else { 1 + PACKET_ID_SPAN };
        (first + tag % PACKET_ID_SPAN) as u16
    }
}

impl Unacked {
    /// Whether `tag` would get a packet id that is still in use.
    #[inline]
    pub fn would_wrap(&self, tag: u64) -> bool {
        self.first_tag().is_some_and(|first| tag - first >= PACKET_ID_SPAN)
    }

    /// The only tag in use that could have this packet id.
    #[inline]
    pub fn tag_of(&self, packet_id: u16) -> Option<u64> {
        let first = self.first_tag()?;
        let residue = u64::from(packet_id.checked_sub(1).filter(|&id| id < u16::MAX - 1)?);
        let first_residue = first % PACKET_ID_SPAN;
        // Most are the oldest, and the branch spares them a second division.
        if residue == first_residue {
            return Some(first);
        }
        Some(first + (residue + PACKET_ID_SPAN - first_residue) % PACKET_ID_SPAN)
    }
}
