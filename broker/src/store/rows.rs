//! Durable state other than messages, as CBOR. A table's or a field's number never changes, and
//! recovery reads the tables in order, so a row refers only to earlier tables.

use std::borrow::Cow;
use std::collections::BTreeSet;

use minicbor::{Decode, Encode};
use troika_config::{PolicyTarget, PolicyValue};

use crate::keys::{Id, Time};
use crate::{
    Grant, Grantee, Identity, QueueName, QueueSettings, Spelling, StreamSubscription,
    SubscriptionOptions, SubscriptionTarget, Table, UserLimits, Value,
};

pub(crate) trait Row: Encode<()> + for<'a> Decode<'a, ()> {
    const TABLE: u8;
}

macro_rules! tables {
    ($($number:literal => $row:ty,)*) => {
        $(impl Row for $row {
            const TABLE: u8 = $number;
        })*
    };
}

tables! {
    1 => Ids,
    2 => Clock,
    10 => Vhost,
    20 => User,
    21 => Grant,
    22 => Declared,
    30 => Exchange,
    35 => Policy,
    40 => Queue,
    41 => Lease,
    42 => Bookmark,
    50 => Binding,
    60 => Session,
    61 => Membership,
    62 => Received,
    63 => Will,
    70 => State<'_>,
}

#[derive(Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct Ids {
    #[n(0)] pub reserved: Id,
}

/// Written when the wall clock steps, so that stored deadlines keep their meaning.
#[derive(Clone, Copy, Default, Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct Clock {
    #[n(0)] pub time: Time,
    #[n(1)] pub wall_ahead_ms: i64,
}

#[derive(Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct Vhost {
    #[n(0)] pub name: String,
    #[n(1)] pub stored_bytes: Option<u64>,
}

#[derive(Clone, Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct User {
    #[n(0)] pub name: String,
    /// With its scheme; empty for none.
    #[n(1)] pub password_hash: String,
    #[n(2)] pub is_administrator: bool,
    #[n(3)] pub other_tags: Option<Vec<String>>,
    #[n(4)] pub limits: Option<UserLimits>,
}

/// The users, and the grants by grantee and virtual host, that came from the settings.
#[derive(Default, PartialEq, Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct Declared {
    #[n(0)] pub users: BTreeSet<String>,
    #[n(1)] pub grants: BTreeSet<(Grantee, String)>,
}

#[derive(Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct Exchange {
    #[n(0)] pub vhost: Id,
    #[n(1)] pub name: String,
    #[n(2)] pub kind: String,
    #[n(3)] pub auto_delete: bool,
    #[n(4)] pub internal: bool,
    #[n(5)] pub arguments: Table,
    #[n(6)] pub user: Option<String>,
}

#[derive(Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct Policy {
    #[n(0)] pub vhost: Id,
    #[n(1)] pub name: String,
    #[n(2)] pattern: String,
    /// An index into `TARGETS`.
    #[n(3)] target: usize,
    #[n(4)] priority: i32,
    #[n(5)] definition: Table,
}

impl Policy {
    const TARGETS: [PolicyTarget; 4] = [
        PolicyTarget::All,
        PolicyTarget::Queues,
        PolicyTarget::Sessions,
        PolicyTarget::Subscriptions,
    ];

    pub fn new(vhost: Id, name: &str, policy: &troika_config::Policy) -> Self {
        let target = Self::TARGETS.iter().position(|&target| target == policy.apply_to);
        let definition = policy.definition.iter().map(|(key, value)| match value {
            PolicyValue::Number(number) => (key.clone(), Value::Integer(*number)),
            PolicyValue::Text(text) => (key.clone(), Value::Text(text.clone())),
        });
        Self {
            vhost,
            name: name.into(),
            pattern: policy.pattern.clone(),
            target: target.expect("every target is listed"),
            priority: policy.priority,
            definition: definition.collect(),
        }
    }

    /// `None` if it has a target or a value that this version does not know.
    pub fn to_policy(&self, vhost: &str) -> Option<troika_config::Policy> {
        let definition = self.definition.iter().map(|(key, value)| match value {
            Value::Integer(number) => Some((key.clone(), PolicyValue::Number(*number))),
            Value::Text(text) => Some((key.clone(), PolicyValue::Text(text.clone()))),
            _ => None,
        });
        Some(troika_config::Policy {
            pattern: self.pattern.clone(),
            vhost: Some(vhost.into()),
            apply_to: *Self::TARGETS.get(self.target)?,
            priority: self.priority,
            definition: definition.collect::<Option<_>>()?,
        })
    }
}

#[derive(Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct Queue {
    #[n(0)] pub vhost: Id,
    #[n(1)] pub name: QueueName,
    #[n(2)] pub auto_delete: bool,
    #[n(3)] pub settings: QueueSettings,
    #[n(4)] pub holder: Option<Identity>,
}

/// Keyed by lane: its entries below this offset may have been delivered, and no new one
/// is below it.
#[derive(Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct Lease {
    #[n(0)] pub end: u64,
}

/// Where a named reader of a stream goes on.
#[derive(Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct Bookmark {
    #[n(0)] pub queue: Id,
    #[n(1)] pub name: ReaderName,
    #[n(2)] pub offset: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[rustfmt::skip]
pub(crate) enum ReaderName {
    #[n(0)] Chosen { #[n(0)] user: String, #[n(1)] name: String },
    #[n(1)] Membership(#[n(0)] Id),
}

impl ReaderName {
    pub fn user(&self) -> Option<&str> {
        if let Self::Chosen { user, .. } = self { Some(user) } else { None }
    }
}

#[derive(Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct Binding {
    #[n(0)] pub vhost: Id,
    #[n(1)] pub exchange: String,
    #[n(2)] pub destination: Destination,
    #[n(3)] pub key: String,
    #[n(4)] pub spelling: Spelling,
    #[n(5)] pub arguments: Table,
    #[n(6)] pub selector: Option<String>,
    #[n(7)] pub options: SubscriptionOptions,
    #[n(8)] pub holder: Option<Identity>,
}

#[derive(Encode, Decode)]
#[rustfmt::skip]
pub(crate) enum Destination {
    #[n(0)] Queue(#[n(0)] Id),
    #[n(1)] Exchange(#[n(0)] String),
}

/// Keyed by its queue.
#[derive(Clone, Copy, Default, PartialEq, Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct Session {
    #[n(0)] pub expiry_seconds: u32,
    /// Unset while its client is connected.
    #[n(1)] pub ends_at: Option<Time>,
}

/// A session's subscription to a share group or a public queue.
#[derive(Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct Membership {
    #[n(0)] pub session: Id,
    #[n(1)] pub target: SubscriptionTarget,
    #[n(2)] pub options: SubscriptionOptions,
    #[n(3)] pub stream: Option<Box<StreamSubscription>>,
}

/// A QoS 2 publish that has not been released. The key says it all.
#[derive(Encode, Decode)]
pub(crate) struct Received;

impl Received {
    pub fn id(session: Id, packet_id: u16) -> Id {
        session << u16::BITS | Id::from(packet_id)
    }

    pub fn split(id: Id) -> (Id, u16) {
        (id >> u16::BITS, id as u16)
    }
}

#[derive(Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct Will {
    #[n(0)] pub vhost: Id,
    #[n(1)] pub client_id: String,
    #[cbor(n(2), with = "minicbor::bytes")] pub message: Vec<u8>,
    #[n(3)] pub delay_seconds: u32,
    /// Set once its connection has ended.
    #[n(4)] pub due: Option<Time>,
    #[n(5)] pub holder: Option<Identity>,
}

/// One key of a transaction's state.
#[derive(Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct State<'a> {
    #[n(0)] pub vhost: Id,
    #[n(1)] pub space: Cow<'a, str>,
    #[cbor(n(2), with = "minicbor::bytes")] pub key: Cow<'a, [u8]>,
    #[cbor(n(3), with = "minicbor::bytes")] pub value: Cow<'a, [u8]>,
}
