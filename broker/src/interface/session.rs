//! Sessions: a queue with subscriptions that belongs to a client id and can outlive its connection.

use minicbor::{Decode, Encode};

use crate::{Message, Qos, StreamSubscription};

/// A session with this expiry stays until its client starts clean.
pub const NEVER_EXPIRES: u32 = u32::MAX;

#[derive(Debug)]
pub struct Attach {
    pub client_id: String,
    pub clean_start: bool,
    /// How long the session outlives its connection. With 0 it is not durable.
    pub expiry_seconds: u32,
    /// How many QoS 1 and 2 deliveries may be unacknowledged.
    pub max_inflight: u16,
    pub will: Option<Will>,
}

/// Published when the connection ends, unless `Disconnect` discarded it.
#[derive(Clone, Debug)]
pub struct Will {
    pub message: Message,
    pub delay_seconds: u32,
}

#[derive(Clone, Debug)]
pub struct Subscription {
    pub target: SubscriptionTarget,
    pub options: SubscriptionOptions,
    pub send_retained: SendRetained,
    /// Only with [`SubscriptionTarget::Queue`], which must then name a stream that exists. A
    /// stream's deliveries have at most QoS 1.
    pub stream: Option<Box<StreamSubscription>>,
}

/// Filters are well-formed MQTT filters, spelled with slashes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[rustfmt::skip]
pub enum SubscriptionTarget {
    #[n(0)] Filter(#[n(0)] String),
    #[n(1)] Shared { #[n(0)] group: String, #[n(1)] filter: String },
    /// Compete for a public queue, which is declared if it is missing.
    #[n(2)] Queue(#[n(0)] String),
}

impl SubscriptionTarget {
    pub fn size_bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Filter(text) | Self::Queue(text) => text.len(),
                Self::Shared { group, filter } => group.len() + filter.len(),
            }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct SubscriptionOptions {
    #[n(0)] pub max_qos: Qos,
    #[n(1)] pub no_local: bool,
    #[n(2)] pub retain_as_published: bool,
    /// Below 2^28; 0 for none.
    #[n(3)] pub id: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendRetained {
    Always,
    IfNew,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// PUBREC. [`Event::Release`](crate::Event) follows once that is on disk.
    Received,
    /// PUBACK or PUBCOMP, or any other reason to be done with the delivery.
    Finished,
}
