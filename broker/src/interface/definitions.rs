//! What clients declare, and who they are.

use std::fmt;

use minicbor::{Decode, Encode};

use super::QueueSettings;
use crate::Table;

/// Only `Public` names can be written by a client, so no client reaches the others by name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[rustfmt::skip]
pub enum QueueName {
    #[n(0)] Public(#[n(0)] String),
    /// The queue behind a subscription to a topic, named by its front-end.
    #[n(1)] Subscription(#[n(0)] String),
    #[n(2)] Session(#[n(0)] String),
    #[n(3)] ShareGroup { #[n(0)] group: String, #[n(1)] filter: String },
    /// Holds delayed messages for this many milliseconds.
    #[n(4)] Delay(#[n(0)] u64),
}

impl fmt::Display for QueueName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = match self {
            Self::Public(name) => ("queue", name),
            Self::Subscription(name) => ("subscription", name),
            Self::Session(client_id) => ("session", client_id),
            Self::ShareGroup { group, .. } => ("share group", group),
            Self::Delay(_) => return formatter.write_str("delayed messages"),
        };
        write!(formatter, "{kind} '{}'", name.escape_debug())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueueDefinition {
    pub name: QueueName,
    pub durable: bool,
    /// Only its connection may use it, and it goes when that does. It is never durable.
    pub exclusive: bool,
    /// It goes when its last consumer does.
    pub auto_delete: bool,
    pub settings: QueueSettings,
}

impl QueueDefinition {
    /// A queue that stays until it is deleted.
    pub fn durable(name: QueueName) -> Self {
        let settings = QueueSettings::default();
        Self { name, durable: true, exclusive: false, auto_delete: false, settings }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ExchangeDefinition {
    pub name: String,
    /// `direct`, `fanout`, `topic`, `headers`, `x-consistent-hash` or `x-delayed-message`.
    pub kind: String,
    pub durable: bool,
    /// It goes when its last binding does.
    pub auto_delete: bool,
    /// Clients cannot publish to it.
    pub internal: bool,
    pub arguments: Table,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BindingDefinition {
    pub exchange: String,
    pub destination: Destination,
    /// Spelled with dots.
    pub key: String,
    pub arguments: Table,
    /// An SQL condition on properties, which a message must meet to pass.
    pub selector: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    Queue(QueueName),
    Exchange(String),
}

/// One of the things that an import declares.
#[derive(Clone, Debug)]
pub enum Object {
    Policy(String, troika_config::Policy),
    Exchange(ExchangeDefinition),
    Queue(QueueDefinition),
    /// With a user, it carries only what that user may read.
    Binding {
        definition: BindingDefinition,
        user: Option<String>,
    },
}

pub enum Credentials {
    None,
    Password { user: String, password: Vec<u8> },
}

/// Where a connection comes from.
#[derive(Clone, Debug)]
pub struct Peer {
    pub address: std::net::SocketAddr,
    /// It came through a proxy or from a foreign web page, so it is not local whatever its address.
    pub relayed: bool,
    /// The user that its client certificate names. TLS has verified the certificate.
    pub certificate_name: Option<std::sync::Arc<str>>,
    /// Its listener's user for clients with no login or an unknown name.
    pub anonymous_user: Option<std::sync::Arc<str>>,
}

impl Peer {
    /// One that connected directly, and of which nothing else is known.
    pub fn at(address: std::net::SocketAddr) -> Self {
        Self { address, relayed: false, certificate_name: None, anonymous_user: None }
    }
}
