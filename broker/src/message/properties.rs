//! The form through which properties cross protocols.
//!
//! Each protocol reads its own bytes into [`Properties`] and writes its own bytes from them, so
//! conversion is written once for each protocol and not once for each pair.

use std::borrow::Cow;

use minicbor::{Decode, Encode};

use super::{Envelope, Message, Table};

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
#[rustfmt::skip]
pub struct Properties {
    #[n(0)] pub headers: Table,
    #[n(1)] pub content_type: Option<String>,
    #[n(2)] pub content_encoding: Option<String>,
    #[cbor(n(3), with = "minicbor::bytes")] pub correlation_id: Option<Vec<u8>>,
    #[n(4)] pub reply_to: Option<Address>,
    #[n(5)] pub message_id: Option<String>,
    /// Seconds since 1970.
    #[n(6)] pub timestamp: Option<u64>,
    #[n(7)] pub kind: Option<String>,
    #[n(8)] pub user_id: Option<String>,
    #[n(9)] pub app_id: Option<String>,
    #[n(10)] pub priority: Option<u8>,
    /// What the publisher asked for. Durability itself belongs to the queue.
    #[n(11)] pub persistent: Option<bool>,
    /// Whether the publisher says that the body is UTF-8.
    #[n(12)] pub body_is_text: Option<bool>,
    /// In a dead letter: what its publisher wrote, which says more than this form can, such as
    /// the width of an integer.
    #[n(13)] pub original: Option<Original>,
    /// The pipelines that it came through. No client can read or write this.
    #[n(14)] pub pipelines: Option<Vec<String>>,
}

/// Property bytes, and the [`Dialect::id`] that reads them.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[rustfmt::skip]
pub struct Original {
    #[n(0)] pub dialect: u8,
    #[cbor(n(1), with = "minicbor::bytes")] pub bytes: Vec<u8>,
}

/// Where a reply should go.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub enum Address {
    #[n(0)] Queue(#[n(0)] String),
    /// A key on the topic exchange, spelled with dots.
    #[n(1)] Topic(#[n(0)] String),
}

impl Address {
    /// Marks a topic where only a queue's name can stand, as in AMQP's `reply-to`.
    pub const TOPIC_PREFIX: &str = "amq.topic.";

    pub fn from_name(name: String) -> Self {
        match name.strip_prefix(Self::TOPIC_PREFIX) {
            Some(key) => Self::Topic(key.into()),
            None => Self::Queue(name),
        }
    }

    pub fn to_name(&self) -> Cow<'_, str> {
        match self {
            Self::Queue(name) => name.into(),
            Self::Topic(key) => [Self::TOPIC_PREFIX, key].concat().into(),
        }
    }
}

/// How to read the property bytes of one protocol.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// Stored with each message, so it never changes. 0 is the core's own.
    pub id: u8,
    /// Given only bytes that the same protocol checked and put in an [`Envelope`].
    pub read_properties: fn(&[u8]) -> Properties,
}

/// The dialects of all the protocols in this build.
#[derive(Clone, Debug, Default)]
pub struct Dialects(Vec<Dialect>);

const CORE_DIALECT: u8 = 0;

impl Dialects {
    pub fn new(dialects: impl IntoIterator<Item = Dialect>) -> Self {
        Self(dialects.into_iter().collect())
    }

    pub fn properties(&self, message: &Message) -> Properties {
        let Envelope { origin, properties, .. } = message.envelope();
        if properties.is_empty() {
            return Properties::default();
        }
        match self.0.iter().find(|dialect| dialect.id == origin) {
            Some(dialect) => (dialect.read_properties)(properties),
            None => minicbor::decode(properties).unwrap_or_default(),
        }
    }

    /// For a copy of the message with other headers.
    pub(crate) fn properties_with_original(&self, message: &Message) -> Properties {
        let Envelope { origin, properties: bytes, .. } = message.envelope();
        let mut properties = self.properties(message);
        if origin != CORE_DIALECT && !bytes.is_empty() {
            properties.original = Some(Original { dialect: origin, bytes: bytes.into() });
        }
        properties
    }
}

impl Message {
    /// A message that the broker itself writes, such as a dead letter.
    pub fn with_properties(envelope: &Envelope<'_>, properties: &Properties, body: &[u8]) -> Self {
        let properties = minicbor::to_vec(properties).expect("a vector takes any write");
        Self::new(&Envelope { origin: CORE_DIALECT, properties: &properties, ..*envelope }, body)
    }
}
