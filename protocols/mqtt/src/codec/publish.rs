//! PUBLISH, in both directions.

use std::borrow::Cow;

use troika_broker::Qos;

use super::property::Variable;
use super::wire::{Reader, malformed, put_binary, put_variable, variable_length};
use super::{Properties, Property, Version};
use crate::fault::{Reason, Result};
use crate::topic;

/// What a PUBLISH and a will have in common.
#[derive(Debug, Default)]
pub struct Content<'a> {
    pub qos: Qos,
    pub retain: bool,
    pub expiry_seconds: Option<u32>,
    /// The properties that reach subscribers unchanged, in the bytes and order that they came in.
    pub forwarded: Cow<'a, [u8]>,
    pub user_properties: usize,
    pub payload: &'a [u8],
}

impl<'a> Content<'a> {
    /// Hands the properties that belong to neither the message nor its expiry to `other`.
    pub(super) fn read_properties(
        &mut self,
        mut properties: Properties<'a>,
        mut other: impl FnMut(Property<'a>) -> Result<()>,
    ) -> Result<()> {
        // The properties to forward come in runs, between those that are not. One run needs no copy.
        let mut run = properties.unread();
        loop {
            let before = properties.unread();
            match properties.next().transpose()? {
                None => break,
                Some(Property::User(..)) => {
                    self.user_properties += 1;
                    continue;
                }
                Some(Property::ResponseTopic(name)) => {
                    topic::check_name(name.as_bytes())?;
                    continue;
                }
                Some(
                    Property::PayloadFormat(_)
                    | Property::ContentType(_)
                    | Property::CorrelationData(_),
                ) => continue,
                Some(Property::MessageExpiry(seconds)) => self.expiry_seconds = Some(seconds),
                Some(property) => other(property)?,
            }
            self.forward(&run[..run.len() - before.len()]);
            run = properties.unread();
        }
        self.forward(run);
        Ok(())
    }

    fn forward(&mut self, run: &'a [u8]) {
        if self.forwarded.is_empty() {
            self.forwarded = Cow::Borrowed(run);
        } else if !run.is_empty() {
            self.forwarded.to_mut().extend_from_slice(run);
        }
    }
}

#[derive(Debug)]
pub struct Incoming<'a> {
    /// Not yet checked.
    pub topic: &'a [u8],
    pub alias: Option<u16>,
    /// 0 at QoS 0.
    pub packet_id: u16,
    pub content: Content<'a>,
}

impl<'a> Incoming<'a> {
    #[inline(always)]
    pub(super) fn read(flags: u8, mut reader: Reader<'a>, version: Version) -> Result<Self> {
        let qos = match flags >> 1 {
            0b000 => Qos::AtMostOnce,
            0b001 | 0b101 => Qos::AtLeastOnce,
            0b010 | 0b110 => Qos::ExactlyOnce,
            0b100 => return Err(malformed("PUBLISH has DUP set at QoS 0")),
            _ => return Err(malformed("PUBLISH has QoS 3")),
        };
        let topic = reader.binary()?;
        let packet_id = if qos == Qos::AtMostOnce { 0 } else { reader.packet_id()? };
        let properties = Properties::take(&mut reader, version)?;
        let retain = flags & 1 != 0;
        let mut content = Content { qos, retain, payload: reader.0, ..Content::default() };
        let mut alias = None;
        if !properties.unread().is_empty() {
            content.read_properties(properties, |property| match property {
                Property::TopicAlias(number) => {
                    alias = Some(number);
                    Ok(())
                }
                Property::SubscriptionId(_) => Err(Reason::ProtocolError
                    .because("a client's PUBLISH cannot have a subscription identifier")),
                other => Err(other.misplaced_in("PUBLISH")),
            })?;
        }
        Ok(Self { topic, alias, packet_id, content })
    }
}

/// A PUBLISH up to its payload, which the caller appends.
#[derive(Clone, Copy, Debug)]
pub struct Outgoing<'a> {
    pub version: Version,
    pub dup: bool,
    pub qos: Qos,
    pub retain: bool,
    pub topic: &'a [u8],
    pub packet_id: u16,
    pub payload_bytes: usize,
    /// This and the rest count in 5.0 only.
    pub alias: Option<u16>,
    pub expiry_seconds: Option<u32>,
    pub subscription_ids: &'a [u32],
    pub forwarded: &'a [u8],
}

impl Outgoing<'_> {
    /// The most that an alias adds to a packet: itself, and a byte to each of two lengths.
    pub const ALIAS_BYTES: usize = 5;

    #[inline(always)]
    pub fn packet_bytes(&self) -> usize {
        let remaining = self.remaining_bytes();
        1 + variable_length(remaining) + remaining
    }

    #[inline(always)]
    fn remaining_bytes(&self) -> usize {
        let mut bytes = 2 + self.topic.len() + self.payload_bytes;
        if self.qos != Qos::AtMostOnce {
            bytes += 2;
        }
        if self.version == Version::V5 {
            let properties = self.property_bytes();
            bytes += variable_length(properties) + properties;
        }
        bytes
    }

    #[inline(always)]
    fn property_bytes(&self) -> usize {
        let ids = self.subscription_ids.iter().map(|&id| 1 + variable_length(id as usize));
        self.alias.map_or(0, |_| 3)
            + self.expiry_seconds.map_or(0, |_| 5)
            + ids.sum::<usize>()
            + self.forwarded.len()
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) {
        out.push(0x30 | u8::from(self.dup) << 3 | (self.qos as u8) << 1 | u8::from(self.retain));
        put_variable(out, self.remaining_bytes());
        put_binary(out, self.topic);
        if self.qos != Qos::AtMostOnce {
            out.extend_from_slice(&self.packet_id.to_be_bytes());
        }
        if self.version == Version::V5 {
            let property_bytes = self.property_bytes();
            put_variable(out, property_bytes);
            if property_bytes > 0 {
                self.write_properties(out);
            }
        }
    }

    fn write_properties(&self, out: &mut Vec<u8>) {
        if let Some(alias) = self.alias {
            Property::TopicAlias(alias).write(out);
        }
        if let Some(seconds) = self.expiry_seconds {
            Property::MessageExpiry(seconds).write(out);
        }
        for &id in self.subscription_ids {
            Property::SubscriptionId(Variable(id)).write(out);
        }
        out.extend_from_slice(self.forwarded);
    }
}
