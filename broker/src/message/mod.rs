//! A published message, in the one form that it has in memory and in the journal.
//!
//! It keeps the publisher's key, property bytes and body as they came, in one allocation of its
//! own, so it pins no read buffer and every queue that holds it shares it.

mod properties;
mod spelling;
mod value;

use std::fmt;

use minicbor::{Decode, Encode};
pub use properties::{Address, Dialect, Dialects, Original, Properties};
pub use spelling::Spelling;
use troika_storage::{Body, append_to_body};
pub use value::{Table, Value};

/// The exchange on which MQTT and STOMP topics live.
pub const TOPIC_EXCHANGE: &str = "amq.topic";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Qos {
    #[n(0)] AtMostOnce = 0,
    /// What a message from any protocol but MQTT counts as.
    #[default]
    #[n(1)] AtLeastOnce = 1,
    #[n(2)] ExactlyOnce = 2,
}

impl Qos {
    pub fn from_level(level: u8) -> Option<Self> {
        [Self::AtMostOnce, Self::AtLeastOnce, Self::ExactlyOnce].get(usize::from(level)).copied()
    }

    #[inline]
    pub(crate) fn from_low_bits(bits: u8) -> Self {
        Self::from_level(bits & 0b11).unwrap_or(Self::ExactlyOnce)
    }
}

/// Everything in a message but its body.
#[derive(Clone, Copy, Debug, Default)]
pub struct Envelope<'a> {
    /// The [`Dialect::id`] of the protocol that wrote `properties`.
    pub origin: u8,
    /// At most 255 bytes. Empty for the default exchange, where the key is a queue's name.
    pub exchange: &'a [u8],
    /// UTF-8, spelled as `spelling` says. A queue's name is always [`Spelling::Dots`]: literal.
    pub key: &'a [u8],
    pub spelling: Spelling,
    pub qos: Qos,
    /// Counts only on [`TOPIC_EXCHANGE`].
    pub retain: bool,
    pub priority: u8,
    /// How long the message may wait in a queue.
    pub time_to_live_ms: Option<u64>,
    pub properties: &'a [u8],
}

/// Layout: origin, flags, priority, exchange length, key length (u32), properties length (u32),
/// the time to live (u64) if flagged, then exchange, key, properties and body.
#[derive(Clone, PartialEq, Eq)]
pub struct Message(Body);

/// Doubling would copy a whole body once more.
const GROWTH: usize = 8;

const FIXED_BYTES: usize = 12;
const RETAIN: u8 = 1 << 2;
const SLASHES: u8 = 1 << 3;
const EXPIRES: u8 = 1 << 4;

impl Message {
    #[inline]
    pub fn new(envelope: &Envelope<'_>, body: &[u8]) -> Self {
        let Envelope { exchange, key, properties, .. } = *envelope;
        let flag = |set: bool, bit: u8| if set { bit } else { 0 };
        let mut fixed = [0; FIXED_BYTES];
        fixed[0] = envelope.origin;
        fixed[1] = envelope.qos as u8
            | flag(envelope.retain, RETAIN)
            | flag(envelope.spelling == Spelling::Slashes, SLASHES)
            | flag(envelope.time_to_live_ms.is_some(), EXPIRES);
        fixed[2] = envelope.priority;
        fixed[3] = u8::try_from(exchange.len()).expect("front-ends bound exchange names");
        fixed[4..8].copy_from_slice(&(key.len() as u32).to_le_bytes());
        fixed[8..].copy_from_slice(&(properties.len() as u32).to_le_bytes());
        let time_to_live = envelope.time_to_live_ms.map(u64::to_le_bytes);
        let time_to_live = time_to_live.as_ref().map_or(&[][..], |bytes| bytes);

        let parts = [&fixed[..], time_to_live, exchange, key, properties, body];
        let mut bytes = Body::with_capacity(parts.iter().map(|part| part.len()).sum());
        for part in parts {
            append_to_body(&mut bytes, part);
        }
        Self(bytes)
    }

    /// Adds to a body that comes in pieces, of which `missing_bytes` are still to come after this.
    /// Room is taken in a few steps as they arrive, and ends up exact.
    pub fn extend_body(&mut self, piece: &[u8], missing_bytes: usize) {
        let len = self.0.len() + piece.len();
        if len > self.0.capacity() {
            let mut room = len + missing_bytes;
            while room / GROWTH >= len {
                room /= GROWTH;
            }
            let old = std::mem::replace(&mut self.0, Body::with_capacity(room));
            append_to_body(&mut self.0, &old);
        }
        append_to_body(&mut self.0, piece);
    }

    /// The envelope and the body.
    #[inline(always)]
    pub fn parts(&self) -> (Envelope<'_>, &[u8]) {
        let (fixed, mut rest) = self.0.split_first_chunk::<FIXED_BYTES>().expect("made by `new`");
        let [origin, flags, priority, exchange_len, k0, k1, k2, k3, p0, p1, p2, p3] = *fixed;
        let mut time_to_live_ms = None;
        if flags & EXPIRES != 0 {
            let (bytes, after) = rest.split_first_chunk().expect("made by `new`");
            (time_to_live_ms, rest) = (Some(u64::from_le_bytes(*bytes)), after);
        }
        let (exchange, rest) = rest.split_at(exchange_len.into());
        let (key, rest) = rest.split_at(u32::from_le_bytes([k0, k1, k2, k3]) as usize);
        let (properties, body) = rest.split_at(u32::from_le_bytes([p0, p1, p2, p3]) as usize);
        let envelope = Envelope {
            origin,
            exchange,
            key,
            spelling: if flags & SLASHES == 0 { Spelling::Dots } else { Spelling::Slashes },
            qos: Qos::from_low_bits(flags),
            retain: flags & RETAIN != 0,
            priority,
            time_to_live_ms,
            properties,
        };
        (envelope, body)
    }

    #[inline(always)]
    pub fn envelope(&self) -> Envelope<'_> {
        self.parts().0
    }

    #[inline]
    pub fn body(&self) -> &[u8] {
        self.parts().1
    }

    #[inline]
    pub(crate) fn qos(&self) -> Qos {
        Qos::from_low_bits(self.0[1])
    }

    /// Its size in memory and in the journal.
    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn from_stored(bytes: Body) -> Self {
        Self(bytes)
    }

    pub(crate) fn as_stored(&self) -> &Body {
        &self.0
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (envelope, body) = self.parts();
        let (exchange, key) = (envelope.exchange.escape_ascii(), envelope.key.escape_ascii());
        write!(formatter, "Message({exchange}, {key}, {} bytes)", body.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_that_comes_in_pieces_takes_room_as_they_come_and_ends_with_none_to_spare() {
        let mut random = fastrand::Rng::with_seed(1);
        let envelope = Envelope { key: b"key", properties: b"properties", ..Envelope::default() };
        for _ in 0..200 {
            let body: Vec<u8> = (0..random.usize(1..20_000)).map(|at| at as u8).collect();
            let (mut message, mut rest) = (Message::new(&envelope, &[]), &body[..]);
            while !rest.is_empty() {
                let piece = rest.split_off(..random.usize(..500).min(rest.len())).unwrap();
                message.extend_body(piece, rest.len());
                assert!(message.0.capacity() <= GROWTH * message.size_bytes());
            }
            assert_eq!(message, Message::new(&envelope, &body));
            assert_eq!(message.0.capacity(), message.size_bytes());
        }
    }
}
