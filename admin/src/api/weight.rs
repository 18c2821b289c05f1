//! As a tree, JSON can take ninety times the room of its text. So a body is first weighed, which
//! builds nothing. Text directly in the body, such as a payload, takes only its own room, and is free.
//!
//! `serde_json`'s `RawValue` would be shorter, but its feature gives every `Value` in the program a
//! magic key that is parsed again, with a fresh limit on nesting.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// Of each list or object in a body. An AMQP frame of the usual size holds no larger a table.
const MAX_PART_BYTES: usize = 128 << 10;

pub(super) type Body = Weight<{ usize::MAX }>;
type Part = Weight<MAX_PART_BYTES>;

/// About the fewest bytes in which a value can be written. Reading fails once it is past `MAX`.
pub(super) struct Weight<const MAX: usize>(usize);

impl<const MAX: usize> Weight<MAX> {
    fn add<E: Error>(self, bytes: usize) -> Result<Self, E> {
        match self.0 + bytes {
            total if total <= MAX => Ok(Self(total)),
            _ => Err(E::custom(format_args!("a list or an object has at most {MAX} bytes"))),
        }
    }
}

impl<'de, const MAX: usize> Deserialize<'de> for Weight<MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(1))
    }
}

impl<'de, const MAX: usize> Visitor<'de> for Weight<MAX> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self(text.len() + 2))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(item) = list.next_element::<Part>()? {
            self = self.add(item.0 + 1)?;
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = object.next_entry::<Part, Part>()? {
            self = self.add(key.0 + value.0 + 2)?;
        }
        Ok(self)
    }
}
