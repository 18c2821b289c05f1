//! A binding, and the small copy of it that routing reads.

use super::{Exchange, Selector, Subject};
use crate::access::{Direction, Holder};
use crate::keys::{BindingKey, ExchangeKey, Id, QueueKey};
use crate::{Spelling, SubscriptionOptions, Table, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Target {
    Queue(QueueKey),
    Exchange(ExchangeKey),
}

pub(crate) struct Binding {
    /// Set if it is durable.
    pub id: Option<Id>,
    pub exchange: ExchangeKey,
    pub target: Target,
    pub key: Box<str>,
    pub spelling: Spelling,
    /// Sorted by name.
    pub arguments: Table,
    pub selector: Option<Box<Selector>>,
    pub options: SubscriptionOptions,
    pub holder: Holder,
    /// It can match messages that its holder may not read.
    pub is_guarded: bool,
    /// Where its [`Route`] stands among those with the same key.
    pub slot: u32,
    /// Where it stands among the bindings of its target.
    pub target_slot: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub binding: BindingKey,
    pub target: Target,
    pub options: SubscriptionOptions,
    pub has_selector: bool,
    pub is_guarded: bool,
}

impl Binding {
    pub fn new(exchange: ExchangeKey, target: Target, key: &str, spelling: Spelling) -> Self {
        let (arguments, options) = (Table::new(), SubscriptionOptions::default());
        let key = key.into();
        Self {
            id: None,
            exchange,
            target,
            key,
            spelling,
            arguments,
            selector: None,
            options,
            holder: None,
            is_guarded: false,
            slot: 0,
            target_slot: 0,
        }
    }

    /// What tells most bindings apart, and is cheap to hash.
    pub fn address(&self) -> (ExchangeKey, Target, &str) {
        (self.exchange, self.target, &self.key)
    }

    pub fn selector_source(&self) -> Option<&str> {
        self.selector.as_deref().map(Selector::source)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.address() == other.address()
            && self.arguments == other.arguments
            && self.selector_source() == other.selector_source()
    }

    pub fn selects(&self, subject: &Subject<'_>) -> bool {
        self.selector.as_ref().is_none_or(|selector| selector.accepts(subject))
    }

    /// Whether its holder may read a message that came this way with `key`.
    pub fn admits(&self, exchange: &Exchange, key: &[u8]) -> bool {
        match &self.holder {
            Some(rights) if exchange.is_topic_exchange => rights.allows(Direction::Subscribe, key),
            _ => !self.is_guarded,
        }
    }

    /// Whether a headers exchange takes the message this way.
    pub fn matches_headers(&self, subject: &Subject<'_>) -> bool {
        let mode = Value::find(&self.arguments, "x-match").and_then(Value::to_text);
        let mode = mode.as_deref().unwrap_or("all");
        let mut conditions = self.arguments.iter().filter(|(name, _)| {
            name != "x-match" && (mode.ends_with("-with-x") || !name.starts_with("x-"))
        });
        let holds = |(name, wanted): &(String, Value)| {
            subject.header(name).is_some_and(|value| *wanted == Value::Null || value == wanted)
        };
        if mode.starts_with("any") { conditions.any(holds) } else { conditions.all(holds) }
    }
}
