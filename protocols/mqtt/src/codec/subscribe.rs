//! SUBSCRIBE and UNSUBSCRIBE. Their filters are read one by one, so that a limit can stop early.

use troika_broker::{Qos, SendRetained, SubscriptionOptions};

use super::property::Variable;
use super::wire::{Reader, malformed};
use super::{Properties, Property, Version};
use crate::fault::{Reason, Result};
use crate::stream::StreamOptions;

const QOS: u8 = 0b11;
const NO_LOCAL: u8 = 1 << 2;
const RETAIN_AS_PUBLISHED: u8 = 1 << 3;
const RETAIN_HANDLING: u8 = 0b11 << 4;

#[derive(Debug)]
pub struct Subscribe<'a> {
    pub packet_id: u16,
    pub stream_options: StreamOptions<'a>,
    /// 0 for none.
    subscription_id: u32,
    version: Version,
    filters: Reader<'a>,
}

impl<'a> Subscribe<'a> {
    pub(super) fn read(mut reader: Reader<'a>, version: Version) -> Result<Self> {
        let packet_id = reader.packet_id()?;
        let (mut subscription_id, mut stream_options) = (0, StreamOptions::default());
        for property in Properties::take(&mut reader, version)? {
            match property? {
                zero @ Property::SubscriptionId(Variable(0)) => return Err(zero.cannot_be_zero()),
                Property::SubscriptionId(Variable(id)) => subscription_id = id,
                Property::User(name, value) => stream_options.note(name, value),
                other => return Err(other.misplaced_in("SUBSCRIBE")),
            }
        }
        Ok(Self {
            packet_id,
            stream_options,
            subscription_id,
            version,
            filters: at_least_one_filter(reader)?,
        })
    }

    fn read_filter(&mut self) -> Result<(&'a str, SubscriptionOptions, SendRetained)> {
        let (filter, bits) = (self.filters.string()?, self.filters.byte()?);
        let known = match self.version {
            Version::V5 => QOS | NO_LOCAL | RETAIN_AS_PUBLISHED | RETAIN_HANDLING,
            Version::V31 | Version::V311 => QOS,
        };
        if bits & !known != 0 {
            return Err(malformed("a subscription has reserved bits set in its options"));
        }
        let max_qos = Qos::from_level(bits & QOS)
            .ok_or_else(|| Reason::ProtocolError.because("a subscription asks for QoS 3"))?;
        let send_retained = match (bits & RETAIN_HANDLING) >> 4 {
            0 => SendRetained::Always,
            1 => SendRetained::IfNew,
            2 => SendRetained::Never,
            _ => return Err(Reason::ProtocolError.because("a subscription has Retain Handling 3")),
        };
        let options = SubscriptionOptions {
            max_qos,
            no_local: bits & NO_LOCAL != 0,
            retain_as_published: bits & RETAIN_AS_PUBLISHED != 0,
            id: self.subscription_id,
        };
        Ok((filter, options, send_retained))
    }
}

impl<'a> Iterator for Subscribe<'a> {
    type Item = Result<(&'a str, SubscriptionOptions, SendRetained)>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.filters.is_empty()).then(|| self.read_filter())
    }
}

#[derive(Debug)]
pub struct Unsubscribe<'a> {
    pub packet_id: u16,
    filters: Reader<'a>,
}

impl<'a> Unsubscribe<'a> {
    pub(super) fn read(mut reader: Reader<'a>, version: Version) -> Result<Self> {
        let packet_id = reader.packet_id()?;
        for property in Properties::take(&mut reader, version)? {
            match property? {
                Property::User(..) => {}
                other => return Err(other.misplaced_in("UNSUBSCRIBE")),
            }
        }
        Ok(Self { packet_id, filters: at_least_one_filter(reader)? })
    }
}

impl<'a> Iterator for Unsubscribe<'a> {
    type Item = Result<&'a str>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.filters.is_empty()).then(|| self.filters.string())
    }
}

fn at_least_one_filter(reader: Reader<'_>) -> Result<Reader<'_>> {
    if reader.is_empty() {
        return Err(Reason::ProtocolError.because("the packet has no topic filter"));
    }
    Ok(reader)
}
