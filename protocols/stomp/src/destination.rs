//! Destinations, read into the core's queues, exchanges and keys, and written from them.

use std::borrow::Cow;

use troika_broker::{Address, Envelope, Spelling, TOPIC_EXCHANGE};

use crate::fault::{Fault, Quoted, fault};
use crate::percent::{decode, encode, is_plain};
use crate::wire::Version;

/// What AMQP can name.
const MAX_NAME_BYTES: usize = 255;
/// What MQTT can name.
const MAX_KEY_BYTES: usize = 65_535;
const NEEDS_A_NAME: &str = "has no name after its prefix";

#[derive(Debug, PartialEq, Eq)]
pub enum Destination<'a> {
    /// Declared if it is missing.
    Queue(Cow<'a, str>),
    ExistingQueue(Cow<'a, str>),
    /// A topic is a key on the topic exchange.
    Exchange {
        name: Cow<'a, str>,
        key: Cow<'a, str>,
    },
    /// The connection's own queue for replies.
    Temporary,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Send,
    Subscribe,
}

impl<'a> Destination<'a> {
    #[inline]
    pub fn parse(text: &'a str, purpose: Purpose) -> Result<Self, Fault> {
        Self::read(text, purpose).map_err(|why| fault!("the destination {} {why}", Quoted(text)))
    }

    #[inline]
    fn read(text: &'a str, purpose: Purpose) -> Result<Self, &'static str> {
        let is_plain = is_plain(text.as_bytes());
        if !is_plain {
            refuse_activemq_syntax(text)?;
        }
        let decoded = |text: &'a str| if is_plain { text.into() } else { decode(text) };
        let name = |text| match decoded(text) {
            name if name.is_empty() => Err(NEEDS_A_NAME),
            name if name.len() > MAX_NAME_BYTES => Err("has a name of more than 255 bytes"),
            name => Ok(name),
        };
        let queue = |text| match name(text)? {
            name if is_plain || !has_wildcard(text) => Ok(name),
            name if purpose == Purpose::Subscribe && virtual_topic(&name).is_some() => Ok(name),
            _ => Err("has a wildcard, which only a topic may. Name one queue, and write a \
                      literal * as %2A and > as %3E"),
        };
        let keyed = |name, key: Cow<'a, str>| match key.len() {
            ..=MAX_KEY_BYTES => Ok(Self::Exchange { name, key }),
            _ => Err("has a key of more than 65535 bytes"),
        };
        let after = |one, other| text.strip_prefix(one).or_else(|| text.strip_prefix(other));

        if let Some(rest) = after("/queue/", "queue://") {
            queue(rest).map(Self::Queue)
        } else if let Some(rest) = after("/topic/", "topic://") {
            match purpose {
                _ if rest.is_empty() => Err(NEEDS_A_NAME),
                Purpose::Send => keyed(TOPIC_EXCHANGE.into(), decoded(rest)),
                Purpose::Subscribe if rest.starts_with("ActiveMQ.Advisory.") => {
                    Err("is an advisory topic, which Troika does not have. See /topic/$SYS.#")
                }
                Purpose::Subscribe => {
                    keyed(TOPIC_EXCHANGE.into(), decode(&pattern(rest)?).into_owned().into())
                }
            }
        } else if let Some(rest) = after("/amq/queue/", "/reply-queue/") {
            name(rest).map(Self::ExistingQueue)
        } else if let Some(rest) = text.strip_prefix("/exchange/") {
            match rest.split_once('/').unwrap_or((rest, "")) {
                ("", queue) => name(queue).map(Self::ExistingQueue),
                (exchange, key) => keyed(name(exchange)?, decoded(key)),
            }
        } else if let Some(rest) = after("/temp-queue/", "/temp-topic/") {
            name(rest).map(|_| Self::Temporary)
        } else if text.is_empty() || text.starts_with('/') {
            Err("is of no known kind. Write /queue/NAME, /topic/NAME, /exchange/NAME/KEY, \
                 /amq/queue/NAME or /temp-queue/NAME")
        } else {
            queue(text).map(Self::Queue)
        }
    }

    /// As a place for replies that other protocols can name too.
    pub fn into_address(self) -> Option<Address> {
        match self {
            Self::Queue(name) | Self::ExistingQueue(name) => Some(Address::Queue(name.into())),
            Self::Exchange { name, key } if name == TOPIC_EXCHANGE => {
                Some(Address::Topic(key.into()))
            }
            Self::Exchange { .. } | Self::Temporary => None,
        }
    }
}

/// Taken for part of a name, these would leave a subscriber waiting for ever.
fn refuse_activemq_syntax(text: &str) -> Result<(), &'static str> {
    if text.contains(',') {
        Err("is a list. Use a frame for each destination, and write a literal comma as %2C")
    } else if text.contains("?consumer.") {
        Err("has options. Give them as headers, and write a literal ? as %3F")
    } else {
        Ok(())
    }
}

fn has_wildcard(name: &str) -> bool {
    name.split('.').any(|level| matches!(level, "*" | ">"))
}

/// ActiveMQ's final `>` is the core's `#`.
fn pattern(text: &str) -> Result<String, &'static str> {
    let (above, last) = text.split_at(text.rfind('.').map_or(0, |dot| dot + 1));
    if above.split('.').any(|level| level == ">") {
        return Err("has > before its last level. Use # there, or write a literal > as %3E");
    }
    Ok([above, if last == ">" { "#" } else { last }].concat())
}

/// The pattern that feeds a queue named `Consumer.X.VirtualTopic.Y`.
pub fn virtual_topic(queue: &str) -> Option<String> {
    let (_consumer, topic) = queue.strip_prefix("Consumer.")?.split_once('.')?;
    topic.starts_with("VirtualTopic.").then(|| pattern(topic).ok())?
}

pub fn of_address(address: &Address) -> String {
    match address {
        Address::Queue(name) => format!("/amq/queue/{}", encode(name, &[])),
        Address::Topic(key) => format!("/topic/{}", encode(key, &[])),
    }
}

/// Appends, as a header's value, the destination at which a SEND would publish this message.
#[inline]
pub fn write_origin(envelope: &Envelope<'_>, version: Version, out: &mut Vec<u8>) {
    let Envelope { exchange, key, spelling, .. } = *envelope;
    if exchange.is_empty() {
        out.extend_from_slice(b"/queue/");
    } else if exchange == TOPIC_EXCHANGE.as_bytes() && !key.is_empty() {
        out.extend_from_slice(b"/topic/");
    } else {
        out.extend_from_slice(b"/exchange/");
        version.write_value(encode(&String::from_utf8_lossy(exchange), &['/']).as_bytes(), out);
        out.push(b'/');
    }
    if is_plain(key) && Version::needs_no_escapes(key) {
        return spelling.respell(key, Spelling::Dots, out);
    }
    let key = spelling.respelled(key, Spelling::Dots);
    let also: &[char] = if exchange.is_empty() && has_wildcard(&key) { &['*', '>'] } else { &[] };
    version.write_value(encode(&key, also).as_bytes(), out);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::unescape;

    fn topic(key: &str) -> Destination<'_> {
        Destination::Exchange { name: TOPIC_EXCHANGE.into(), key: key.into() }
    }

    #[test]
    fn each_spelling_is_read() {
        let exchange = |name: &'static str, key: &'static str| Destination::Exchange {
            name: name.into(),
            key: key.into(),
        };
        for (text, expected) in [
            ("/queue/a/b.c", Destination::Queue("a/b.c".into())),
            ("queue://a", Destination::Queue("a".into())),
            ("jobs", Destination::Queue("jobs".into())),
            ("/queue/100%.a%2fb*", Destination::Queue("100%.a/b*".into())),
            ("/amq/queue/*", Destination::ExistingQueue("*".into())),
            ("/exchange//a", Destination::ExistingQueue("a".into())),
            ("/exchange/x", exchange("x", "")),
            ("/exchange/x%2Fy/k/l", exchange("x/y", "k/l")),
            ("/topic/a.*.>", topic("a.*.#")),
            ("topic://>", topic("#")),
            ("/topic/a>.%3E", topic("a>.>")),
            ("/temp-topic/a", Destination::Temporary),
        ] {
            assert_eq!(Destination::parse(text, Purpose::Subscribe), Ok(expected), "{text}");
        }
        assert_eq!(Destination::parse("/topic/>", Purpose::Send), Ok(topic(">")));
    }

    #[test]
    fn a_send_to_a_messages_destination_goes_where_it_went() {
        let pieces = [
            "a",
            "é",
            ".",
            "/",
            ",",
            "*",
            ">",
            "%",
            "2C",
            "25",
            ":",
            "\\",
            "\n",
            "\0",
            "?consumer.",
        ];
        let mut rng = troika_test_support::seeded_rng();
        let mut text = || -> String {
            (0..rng.usize(1..6)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
        };
        for _ in 0..3_000 {
            let key = text();
            for exchange in ["", TOPIC_EXCHANGE, &text()] {
                let (exchange_bytes, key_bytes) = (exchange.as_bytes(), key.as_bytes());
                let envelope =
                    Envelope { exchange: exchange_bytes, key: key_bytes, ..Envelope::default() };
                let mut out = Vec::new();
                write_origin(&envelope, Version::V1_2, &mut out);
                assert!(!out.contains(&0) && !out.contains(&b'\n'));
                let expected = match exchange {
                    "" => Destination::Queue((&key).into()),
                    _ => Destination::Exchange { name: exchange.into(), key: (&key).into() },
                };
                let written = unescape(str::from_utf8(&out).unwrap());
                assert_eq!(Destination::parse(&written, Purpose::Send), Ok(expected));
            }
        }
    }
}
