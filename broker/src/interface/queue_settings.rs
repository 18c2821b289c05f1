//! A queue's optional behaviour, read from the same arguments on every protocol.

use minicbor::{Decode, Encode};

use super::stream::{parse_age, spell_age};
use super::{Refusal, RefusalKind};
use crate::{Table, Value};

/// As in RabbitMQ.
const QUORUM_NORMAL_PRIORITY: u8 = 4;
const MAX_AGE: &str = "x-max-age";

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
#[rustfmt::skip]
pub struct QueueSettings {
    #[n(0)] pub message_ttl_ms: Option<u64>,
    /// The queue goes after this long unused.
    #[n(1)] pub expires_ms: Option<u64>,
    #[n(2)] pub max_length: Option<u64>,
    #[n(3)] pub max_length_bytes: Option<u64>,
    #[n(4)] pub overflow: Option<Overflow>,
    #[n(5)] pub dead_letter_exchange: Option<String>,
    #[n(6)] pub dead_letter_key: Option<String>,
    /// How often a message may come back before it is dead-lettered.
    #[n(7)] pub delivery_limit: Option<u64>,
    #[n(8)] pub max_priority: u8,
    #[n(9)] pub single_active_consumer: bool,
    /// Set for `x-queue-type: quorum`, which has two priorities: up to this one, and above it.
    #[n(10)] pub normal_priority: Option<u8>,
    /// Set for `x-queue-type: stream`. Its only other settings are its size and its age.
    #[cbor(n(11), default)] pub is_stream: bool,
    #[n(12)] pub max_age_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Overflow {
    #[default]
    #[n(0)] DropHead,
    #[n(1)] RejectPublish,
    #[n(2)] RejectPublishAndDeadLetter,
}

impl QueueSettings {
    /// Reads `x-message-ttl` and its kin, and ignores arguments that it does not know.
    pub fn from_arguments(arguments: &Table) -> Result<Self, Refusal> {
        let is_stream = |(name, value): &(String, Value)| {
            name == "x-queue-type" && value.to_text().as_deref() == Some("stream")
        };
        Self::read(arguments, arguments.iter().any(is_stream))
    }

    /// Only a stream has an age, and a policy that may reach one.
    pub(crate) fn read(arguments: &Table, has_age: bool) -> Result<Self, Refusal> {
        let mut settings = Self::default();
        for (name, value) in arguments.iter().filter(|(name, _)| has_age || name != MAX_AGE) {
            settings.set(name, value).map_err(|expected| invalid(name, value, expected))?;
        }
        settings.checked()
    }

    /// The same, for a protocol whose headers are all text.
    pub fn from_text<'a>(
        headers: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, Refusal> {
        let typed = |(name, text): (&str, &str)| {
            let value = text.parse().map(Value::Integer).or(text.parse().map(Value::Bool)).ok();
            // An exchange may be named `7`.
            let value = value.filter(|value| Self::default().set(name, value).is_ok());
            (name.into(), value.unwrap_or_else(|| text.into()))
        };
        Self::from_arguments(&headers.into_iter().map(typed).collect())
    }

    /// The arguments that [`QueueSettings::from_arguments`] reads as these settings.
    pub fn to_arguments(&self) -> Table {
        let count = |count: Option<u64>| count.map(|count| Value::Integer(count as i64));
        let overflow = self.overflow.map(|overflow| match overflow {
            Overflow::DropHead => "drop-head".into(),
            Overflow::RejectPublish => "reject-publish".into(),
            Overflow::RejectPublishAndDeadLetter => "reject-publish-dlx".into(),
        });
        let arguments = [
            ("x-message-ttl", count(self.message_ttl_ms)),
            ("x-expires", count(self.expires_ms)),
            ("x-max-length", count(self.max_length)),
            ("x-max-length-bytes", count(self.max_length_bytes)),
            ("x-overflow", overflow),
            ("x-dead-letter-exchange", self.dead_letter_exchange.as_deref().map(Value::from)),
            ("x-dead-letter-routing-key", self.dead_letter_key.as_deref().map(Value::from)),
            ("x-delivery-limit", count(self.delivery_limit)),
            ("x-max-priority", count((self.max_priority > 0).then_some(self.max_priority.into()))),
            ("x-single-active-consumer", self.single_active_consumer.then_some(Value::Bool(true))),
            ("x-queue-type", (self.kind() != "classic").then(|| self.kind().into())),
            ("x-max-age", self.max_age_ms.map(|age_ms| Value::Text(spell_age(age_ms)))),
        ];
        arguments.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
    }

    /// As `x-queue-type` spells it.
    pub fn kind(&self) -> &'static str {
        match (self.is_stream, self.normal_priority) {
            (true, _) => "stream",
            (false, Some(_)) => "quorum",
            (false, None) => "classic",
        }
    }

    /// On failure, says what the value should have been.
    fn set(&mut self, name: &str, value: &Value) -> Result<(), &'static str> {
        let integer = match *value {
            Value::Integer(integer) => Ok(integer),
            _ => Err("a whole number"),
        };
        let count = integer.and_then(|integer| u64::try_from(integer).or(Err("0 or more")));
        let text = match value {
            Value::Text(text) if text.len() <= usize::from(u8::MAX) => Ok(text.as_str()),
            _ => Err("text of at most 255 bytes"),
        };
        match name {
            "x-message-ttl" => self.message_ttl_ms = Some(count?),
            "x-expires" if count == Ok(0) => return Err("1 or more"),
            "x-expires" => self.expires_ms = Some(count?),
            "x-max-length" => self.max_length = Some(count?),
            "x-max-length-bytes" => self.max_length_bytes = Some(count?),
            "x-dead-letter-exchange" => self.dead_letter_exchange = Some(text?.to_owned()),
            "x-dead-letter-routing-key" => self.dead_letter_key = Some(text?.to_owned()),
            // A negative limit is RabbitMQ's way to ask for none.
            "x-delivery-limit" => self.delivery_limit = u64::try_from(integer?).ok(),
            "x-max-priority" => self.max_priority = count?.try_into().or(Err("at most 255"))?,
            "x-single-active-consumer" => match value {
                Value::Bool(single) => self.single_active_consumer = *single,
                _ => return Err("true or false"),
            },
            "x-overflow" => {
                self.overflow = Some(match text {
                    Ok("drop-head") => Overflow::DropHead,
                    Ok("reject-publish") => Overflow::RejectPublish,
                    Ok("reject-publish-dlx") => Overflow::RejectPublishAndDeadLetter,
                    _ => return Err("drop-head, reject-publish or reject-publish-dlx"),
                });
            }
            "x-queue-type" => match text {
                Ok("classic") => {}
                Ok("quorum") => self.normal_priority = Some(QUORUM_NORMAL_PRIORITY),
                Ok("stream") => self.is_stream = true,
                _ => return Err("classic, quorum or stream"),
            },
            MAX_AGE => {
                let age_ms = text.ok().and_then(parse_age);
                self.max_age_ms = Some(age_ms.ok_or("a number and Y, M, D, h, m or s, as in 7D")?);
            }
            _ => {}
        }
        Ok(())
    }

    fn checked(self) -> Result<Self, Refusal> {
        if self.dead_letter_key.is_some() && self.dead_letter_exchange.is_none() {
            return Err(RefusalKind::PreconditionFailed
                .because("invalid arg 'x-dead-letter-routing-key': needs x-dead-letter-exchange"));
        }
        match self.difference(&self.for_stream()).filter(|_| self.is_stream) {
            Some(name) => Err(RefusalKind::PreconditionFailed
                .because(format!("invalid arg '{name}': a stream does not take it"))),
            None => Ok(self),
        }
    }

    /// Those of them that a stream can have.
    pub(crate) fn for_stream(&self) -> Self {
        let Self { max_length_bytes, max_age_ms, .. } = *self;
        Self { is_stream: true, max_length_bytes, max_age_ms, ..Self::default() }
    }

    /// The lane for a message of this priority.
    #[inline]
    pub(crate) fn lane(&self, priority: u8) -> u8 {
        match (self.max_priority, self.normal_priority) {
            (0, Some(normal)) => u8::from(priority > normal),
            (highest, _) => priority.min(highest),
        }
    }

    /// The first argument in which the two differ. An explicit default equals an omitted one.
    pub(crate) fn difference(&self, other: &Self) -> Option<&'static str> {
        [
            ("x-queue-type", self.is_stream == other.is_stream),
            ("x-max-age", !self.is_stream || self.max_age_ms == other.max_age_ms),
            ("x-message-ttl", self.message_ttl_ms == other.message_ttl_ms),
            ("x-expires", self.expires_ms == other.expires_ms),
            ("x-max-length", self.max_length == other.max_length),
            ("x-max-length-bytes", self.max_length_bytes == other.max_length_bytes),
            ("x-overflow", self.overflow.unwrap_or_default() == other.overflow.unwrap_or_default()),
            ("x-dead-letter-exchange", self.dead_letter_exchange == other.dead_letter_exchange),
            ("x-dead-letter-routing-key", self.dead_letter_key == other.dead_letter_key),
            ("x-delivery-limit", self.delivery_limit == other.delivery_limit),
            ("x-max-priority", self.max_priority == other.max_priority),
            (
                "x-single-active-consumer",
                self.single_active_consumer == other.single_active_consumer,
            ),
        ]
        .into_iter()
        .find_map(|(name, same)| (!same).then_some(name))
    }
}

fn invalid(name: &str, value: &Value, expected: &str) -> Refusal {
    RefusalKind::PreconditionFailed
        .because(format!("invalid arg '{name}': expected {expected}, got {value:?}"))
}
