//! What the core tells a connection.

use std::num::NonZeroU64;
use std::sync::Arc;

use super::{ChannelId, ConsumerId};
use crate::{Message, Qos};

#[derive(Debug)]
pub enum Event {
    /// This many requests in a row were answered with [`Answer::Done`].
    Done(u32),
    /// The reply to the oldest request that still wants one.
    Reply(Result<Answer, Refusal>),
    Delivery(Delivery),
    Notice(Notice),
}

/// An event that is neither a reply nor a delivery.
#[derive(Debug)]
pub enum Notice {
    /// A command that wanted no reply was refused.
    Refused {
        channel: ChannelId,
        refusal: Refusal,
    },
    Returned {
        channel: ChannelId,
        message: Message,
    },
    /// The consumer's queue was deleted.
    Cancelled {
        channel: ChannelId,
        consumer: ConsumerId,
    },
    /// Send PUBREL: after `Progress::Received`, and again whenever the session resumes.
    Release {
        packet_id: u16,
    },
    /// Publishes are held back for want of this resource.
    Blocked(&'static str),
    Unblocked,
}

#[derive(Debug)]
pub struct Delivery {
    pub message: Message,
    pub channel: ChannelId,
    pub consumer: ConsumerId,
    /// Counts from 1 on each channel. Sessions use `packet_id` instead.
    pub tag: u64,
    /// It may have been delivered before.
    pub redelivered: bool,
    /// How often it came back, if its queue has a delivery limit.
    pub returns: u16,
    /// It comes from the retained set, or its subscription keeps the publisher's flag.
    pub retained: bool,
    /// What is left of its life, if that is limited.
    pub remaining_ms: Option<NonZeroU64>,
    /// For a session: the QoS to send it at, and above QoS 0 the packet id to send it with.
    pub qos: Qos,
    pub packet_id: u16,
    /// For a session: the ids of the subscriptions that it matched.
    pub subscription_ids: Option<Arc<[u32]>>,
    /// When it entered its queue, in milliseconds since 1970. A session's queue does not know.
    pub arrived_ms: u64,
    /// One more than its offset, if it comes from a stream.
    pub(crate) stream_end: Option<NonZeroU64>,
}

impl Delivery {
    #[inline]
    pub fn stream_offset(&self) -> Option<u64> {
        self.stream_end.map(|end| end.get() - 1)
    }
}

#[derive(Debug)]
pub enum Answer {
    Done,
    /// The publish matched no queue.
    Unrouted,
    /// A full queue refused the publish.
    Rejected,
    Queue {
        messages: u32,
        consumers: u32,
    },
    Count(u32),
    Got {
        delivery: Box<Delivery>,
        remaining: u32,
    },
    /// Each message, and whether it may have been delivered before.
    Peeked(Vec<(Message, bool)>),
    Empty,
    Session {
        resumed: bool,
    },
    Subscribed(Vec<Result<(), Refusal>>),
    /// Whether each subscription existed.
    Unsubscribed(Vec<bool>),
}

/// The client asked for something that it cannot have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct Refusal {
    pub kind: RefusalKind,
    /// Names the cause in one line, in which the client's own text is escaped.
    pub text: String,
}

impl Refusal {
    pub(crate) const UNKNOWN_TAG: &str = "unknown delivery tag";

    /// Whether it settled a delivery that was not awaiting that. Only AMQP calls them tags.
    pub fn is_unknown_tag(&self) -> bool {
        self.text.starts_with(Self::UNKNOWN_TAG)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    BadLogin,
    UnknownVhost,
    AccessRefused,
    /// A subscription that a rule expressly denies.
    Denied,
    NotFound,
    /// Another connection owns it.
    Locked,
    PreconditionFailed,
    LimitExceeded,
    /// Not tried, because an earlier refusal or close stopped its channel or connection.
    Skipped,
}

impl RefusalKind {
    pub fn because(self, text: impl Into<String>) -> Refusal {
        Refusal { kind: self, text: text.into() }
    }
}
