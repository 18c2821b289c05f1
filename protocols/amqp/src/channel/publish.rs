//! Turns a whole publish into a message for the core.

use troika_broker::{
    Address, Command, Envelope, Identity, IfUnroutable, Message, Publish, PublishExtras,
    TOPIC_EXCHANGE, TransactionStep,
};

use super::{Mode, Request, direct_reply};
use crate::DIALECT_ID;
use crate::exception::{Code, Result};
use crate::reply::Reply;
use crate::wire::frame::MAX_SHORT_STRING_BYTES;
use crate::wire::table::{self, Field};
use crate::wire::{Property, RawProperties, Reader};

const MANDATORY: u8 = 1;
const IMMEDIATE: u8 = 2;
/// Ten years, as in RabbitMQ.
const MAX_EXPIRATION_MS: u64 = 315_360_000_000;

/// The arguments of `basic.publish`.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    exchange: &'a [u8],
    key: &'a [u8],
    mandatory: bool,
}

impl<'a> Route<'a> {
    #[inline]
    pub fn parse(mut reader: Reader<'a>) -> Result<Self> {
        let (Some(_reserved), Some(mut exchange), Some(mut key), &[bits]) =
            (reader.u16(), reader.short_string(), reader.short_string(), reader.0)
        else {
            return Err(Code::FrameError.because("basic.publish is of the wrong length"));
        };
        if bits & IMMEDIATE != 0 {
            return Err(Code::NotImplemented.because("immediate=true"));
        }
        if !key.is_ascii() {
            routing_key(key)?;
        }
        if exchange.is_empty()
            && let Some(topic) = key.strip_prefix(Address::TOPIC_PREFIX.as_bytes())
        {
            (exchange, key) = (TOPIC_EXCHANGE.as_bytes(), topic);
        }
        Ok(Self { exchange, key, mandatory: bits & MANDATORY != 0 })
    }
}

/// What a publisher's headers ask of the broker.
#[derive(Default)]
struct Directions {
    retain: bool,
    extras: Option<Box<PublishExtras>>,
    has_blind_keys: bool,
}

impl Directions {
    fn read(&mut self, headers: &[u8]) -> Result {
        for (name, value) in table::entries(headers) {
            match name {
                b"x-retain" => self.retain = value.is_true(),
                b"CC" | b"BCC" => {
                    self.has_blind_keys |= name == b"BCC";
                    self.add_keys(name, value)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_keys(&mut self, header: &[u8], keys: Field<'_>) -> Result {
        let Some(keys) = keys.as_array() else {
            let header = header.escape_ascii();
            return Err(Code::PreconditionFailed
                .because(format_args!("invalid message: header '{header}' must be an array")));
        };
        for key in keys.filter_map(Field::as_string) {
            self.extras.get_or_insert_default().more_keys.push(routing_key(key)?.into());
        }
        Ok(())
    }
}

impl Request<'_> {
    #[inline(always)]
    pub(super) fn prepare(
        &self,
        route: Route<'_>,
        properties: &[u8],
        body: &[u8],
    ) -> Result<Publish> {
        let Some(raw) = RawProperties::parse(properties) else {
            return Err(Code::FrameError.because("the properties do not match their flags"));
        };
        let mut directions = Directions::default();
        if let Some(headers) = raw[Property::Headers] {
            table::check(headers, &self.link.settings().limits)?;
            directions.read(headers)?;
        }
        if let Some(user) = raw[Property::UserId] {
            self.check_user(user)?;
        }
        let direct_reply = raw[Property::ReplyTo] == Some(direct_reply::PSEUDO_QUEUE.as_bytes());
        let rewritten = match directions.has_blind_keys || direct_reply {
            true => Some(self.rewrite(raw, direct_reply)?),
            false => None,
        };
        let envelope = Envelope {
            origin: DIALECT_ID,
            exchange: route.exchange,
            key: route.key,
            retain: directions.retain,
            priority: raw.octet(Property::Priority).unwrap_or(0),
            time_to_live_ms: raw[Property::Expiration].map(expiration_ms).transpose()?,
            properties: rewritten.as_deref().unwrap_or(properties),
            ..Envelope::default()
        };
        Ok(Publish {
            message: Message::new(&envelope, body),
            if_unroutable: if route.mandatory { IfUnroutable::Return } else { IfUnroutable::Drop },
            packet_id: None,
            extras: directions.extras,
        })
    }

    #[inline(always)]
    pub(super) fn submit(&mut self, publish: Publish) -> Result {
        let id = self.channel.id;
        match self.channel.mode {
            Mode::Plain => self.link.send(id, Command::Publish(publish)),
            Mode::Confirming => self.link.ask(id, Command::Publish(publish), Reply::Confirm(id)),
            Mode::Transactional(_) => self.add_to_transaction(TransactionStep::Publish(publish))?,
        }
        Ok(())
    }

    /// The properties without `BCC`, and with the real address for a direct reply.
    fn rewrite(&self, original: RawProperties<'_>, direct_reply: bool) -> Result<Vec<u8>> {
        let mut headers = Vec::new();
        for (name, value) in table::entries(original.headers()).filter(|(name, _)| name != b"BCC") {
            table::write_entry(&mut headers, name, value);
        }
        let mut properties = original;
        properties[Property::Headers] = original[Property::Headers].and(Some(&headers));
        if direct_reply {
            properties[Property::ReplyTo] = Some(self.reply_address()?.as_bytes());
        }
        Ok(properties.to_bytes())
    }

    fn check_user(&self, claimed: &[u8]) -> Result {
        let user = match self.link.identity().and_then(Identity::name) {
            Some(user) if user.as_bytes() == claimed => return Ok(()),
            user => user.unwrap_or_default(),
        };
        Err(Code::PreconditionFailed.because(format_args!(
            "user_id property set to '{}' but authenticated user was '{}'",
            String::from_utf8_lossy(claimed).escape_debug(),
            user.escape_debug(),
        )))
    }
}

/// What it holds beyond its own size.
pub(super) fn memory_bytes(publish: &Publish) -> usize {
    let keys = publish.extras.iter().flat_map(|extras| &extras.more_keys);
    publish.message.size_bytes() + keys.map(|key| size_of_val(key) + key.len()).sum::<usize>()
}

fn routing_key(key: &[u8]) -> Result<&str> {
    str::from_utf8(key).ok().filter(|key| key.len() <= MAX_SHORT_STRING_BYTES).ok_or_else(|| {
        Code::PreconditionFailed.because(format_args!(
            "a routing key must be at most {MAX_SHORT_STRING_BYTES} bytes of UTF-8, unlike '{}'",
            key[..key.len().min(MAX_SHORT_STRING_BYTES)].escape_ascii()
        ))
    })
}

fn expiration_ms(text: &[u8]) -> Result<u64> {
    let milliseconds = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    milliseconds.filter(|milliseconds| *milliseconds <= MAX_EXPIRATION_MS).ok_or_else(|| {
        Code::PreconditionFailed.because(format_args!(
            "invalid expiration '{}': expected milliseconds from 0 to {MAX_EXPIRATION_MS}",
            text.escape_ascii()
        ))
    })
}
