//! CONNECT.

use troika_broker::Qos;

use super::wire::{Reader, malformed};
use super::{Content, Properties, Property, Version};
use crate::fault::{Reason, Result, quoted};

const RESERVED: u8 = 1 << 0;
const CLEAN_START: u8 = 1 << 1;
const WILL: u8 = 1 << 2;
const WILL_QOS: u8 = 0b11 << 3;
const WILL_RETAIN: u8 = 1 << 5;
const PASSWORD: u8 = 1 << 6;
const USER_NAME: u8 = 1 << 7;

/// Mosquitto's bridge adds this to the protocol level.
const BRIDGE: u8 = 0x80;

/// The start of CONNECT, which says how to read the rest and how to refuse it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protocol {
    pub version: Version,
    pub is_bridge: bool,
}

impl Protocol {
    /// Also returns the rest of `body`.
    pub fn read(body: &[u8]) -> Result<(Self, &[u8])> {
        let mut reader = Reader(body);
        let (name, level) = (reader.binary()?, reader.byte()?);
        let version = match (name, level & !BRIDGE) {
            (b"MQIsdp", 3) => Version::V31,
            (b"MQTT", 4) => Version::V311,
            (b"MQTT", 5) => Version::V5,
            (b"MQIsdp" | b"MQTT", _) => {
                let cause = format!("there is no level {level} of the protocol {}", quoted(name));
                return Err(Reason::UnsupportedProtocolVersion.because(cause));
            }
            _ => {
                let cause = format!("the protocol name is {}, not 'MQTT'", quoted(name));
                return Err(Reason::ProtocolError.because(cause));
            }
        };
        Ok((Self { version, is_bridge: level & BRIDGE != 0 }, reader.0))
    }
}

#[derive(Debug, Default)]
pub struct Connect<'a> {
    pub clean_start: bool,
    pub keep_alive_seconds: u16,
    pub session_expiry_seconds: u32,
    pub receive_maximum: Option<u16>,
    pub maximum_packet_bytes: Option<u32>,
    pub topic_alias_maximum: u16,
    pub declines_problem_information: bool,
    pub authentication_method: Option<&'a str>,
    pub client_id: &'a str,
    pub will: Option<LastWill<'a>>,
    pub user_name: Option<&'a str>,
    pub password: Option<&'a [u8]>,
}

#[derive(Debug)]
pub struct LastWill<'a> {
    /// Not yet checked.
    pub topic: &'a [u8],
    pub delay_seconds: u32,
    pub content: Content<'a>,
}

impl<'a> Connect<'a> {
    pub const FIRST_BYTE: u8 = 0x10;

    /// Reads what follows the [`Protocol`].
    pub fn read(rest: &'a [u8], version: Version) -> Result<Self> {
        let mut reader = Reader(rest);
        let flags = reader.byte()?;
        check_flags(flags, version)?;
        let mut connect = Self {
            clean_start: flags & CLEAN_START != 0,
            keep_alive_seconds: reader.two_bytes()?,
            ..Self::default()
        };
        connect.read_properties(Properties::take(&mut reader, version)?)?;
        connect.client_id = reader.string()?;
        if flags & WILL != 0 {
            connect.will = Some(LastWill::read(flags, &mut reader, version)?);
        }
        // In 3.1 the packet's length overrules these two flags.
        let has = |flag: u8, reader: Reader<'_>| {
            flags & flag != 0 && !(version == Version::V31 && reader.is_empty())
        };
        if has(USER_NAME, reader) {
            connect.user_name = Some(reader.string()?);
        }
        if has(PASSWORD, reader) {
            connect.password = Some(reader.binary()?);
        }
        reader.finish()?;
        Ok(connect)
    }

    fn read_properties(&mut self, properties: Properties<'a>) -> Result<()> {
        let mut has_authentication_data = false;
        for property in properties {
            match property? {
                zero @ (Property::ReceiveMaximum(0) | Property::MaximumPacketSize(0)) => {
                    return Err(zero.cannot_be_zero());
                }
                Property::SessionExpiry(seconds) => self.session_expiry_seconds = seconds,
                Property::ReceiveMaximum(count) => self.receive_maximum = Some(count),
                Property::MaximumPacketSize(bytes) => self.maximum_packet_bytes = Some(bytes),
                Property::TopicAliasMaximum(count) => self.topic_alias_maximum = count,
                Property::RequestProblemInformation(wanted) => {
                    self.declines_problem_information = !wanted;
                }
                Property::AuthenticationMethod(name) => self.authentication_method = Some(name),
                Property::AuthenticationData(_) => has_authentication_data = true,
                Property::RequestResponseInformation(_) | Property::User(..) => {}
                other => return Err(other.misplaced_in("CONNECT")),
            }
        }
        if has_authentication_data && self.authentication_method.is_none() {
            return Err(Reason::ProtocolError.because("authentication data without a method"));
        }
        Ok(())
    }
}

fn check_flags(flags: u8, version: Version) -> Result<()> {
    // 3.1 gives no meaning to bits that are not in use, so its clients may leave anything there.
    if version == Version::V31 {
        Ok(())
    } else if flags & RESERVED != 0 {
        Err(malformed("CONNECT has its reserved flag set"))
    } else if flags & WILL == 0 && flags & (WILL_QOS | WILL_RETAIN) != 0 {
        Err(malformed("CONNECT has a will QoS or retain flag, but no will"))
    } else if version == Version::V311 && flags & (USER_NAME | PASSWORD) == PASSWORD {
        Err(malformed("CONNECT has a password, but no user name"))
    } else {
        Ok(())
    }
}

impl<'a> LastWill<'a> {
    fn read(flags: u8, reader: &mut Reader<'a>, version: Version) -> Result<Self> {
        let qos = Qos::from_level((flags & WILL_QOS) >> 3);
        let qos = qos.ok_or_else(|| malformed("the will has QoS 3"))?;
        let mut content = Content { qos, retain: flags & WILL_RETAIN != 0, ..Content::default() };
        let mut delay_seconds = 0;
        content.read_properties(Properties::take(reader, version)?, |property| match property {
            Property::WillDelay(seconds) => {
                delay_seconds = seconds;
                Ok(())
            }
            other => Err(other.misplaced_in("a will")),
        })?;
        let topic = reader.binary()?;
        content.payload = reader.binary()?;
        Ok(Self { topic, delay_seconds, content })
    }
}
