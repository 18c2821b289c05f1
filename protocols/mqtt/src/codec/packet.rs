//! Framing, and the small packets that a connected client sends.

use std::ops::RangeInclusive;

use troika_broker::Progress;

use super::wire::{Reader, malformed, variable_integer};
use super::{Incoming, Properties, Property, Subscribe, Unsubscribe, Version};
use crate::fault::{Fault, Reason, Result};

/// The largest Remaining Length, and the fixed header before it.
pub const MAX_PACKET_BYTES: usize = (1 << 28) - 1 + 5;

#[rustfmt::skip]
const NAMES: [&str; 16] = [
    "the reserved packet type 0", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL",
    "PUBCOMP", "SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP",
    "DISCONNECT", "AUTH",
];

#[derive(Clone, Copy, Debug)]
pub struct FixedHeader {
    pub first_byte: u8,
    pub header_bytes: usize,
    pub packet_bytes: usize,
}

impl FixedHeader {
    /// The header at the start of `input`, once all of it is there.
    #[inline]
    pub fn read(input: &[u8]) -> Result<Option<Self>> {
        let Some((&first_byte, rest)) = input.split_first() else { return Ok(None) };
        Ok(variable_integer(rest)?.map(|(remaining, length)| Self {
            first_byte,
            header_bytes: 1 + length,
            packet_bytes: 1 + length + remaining as usize,
        }))
    }

    /// What follows the header in `input`, once all of it is there.
    #[inline]
    pub fn body(self, input: &[u8]) -> Option<&[u8]> {
        input.get(self.header_bytes..self.packet_bytes)
    }

    /// Clients acknowledge in order. Given that `input` starts with a whole acknowledgement of
    /// `packet_id`, gives the ids and the length of the run that differs from it only in the id.
    #[inline]
    pub fn run_of_acks(self, input: &[u8], packet_id: u16) -> (RangeInclusive<u16>, usize) {
        let (packets, _) = input.as_chunks::<4>();
        let is_alike = |(packet, id): &(&[u8; 4], u16)| {
            let [high, low] = id.to_be_bytes();
            **packet == [self.first_byte, 2, high, low]
        };
        match packets.iter().zip(packet_id..=u16::MAX).take_while(is_alike).count() {
            0 => (packet_id..=packet_id, self.packet_bytes),
            count => (packet_id..=packet_id + (count - 1) as u16, 4 * count),
        }
    }
}

#[derive(Debug)]
pub enum Packet<'a> {
    Publish(Incoming<'a>),
    /// PUBACK, PUBREC or PUBCOMP. A PUBREC that refuses the message ends its delivery too.
    Progress(u16, Progress),
    PubRel(u16),
    Subscribe(Subscribe<'a>),
    Unsubscribe(Unsubscribe<'a>),
    PingReq,
    Disconnect {
        is_normal: bool,
        session_expiry_seconds: Option<u32>,
    },
}

impl<'a> Packet<'a> {
    /// Reads any packet that may follow CONNECT.
    #[inline(always)]
    pub fn read(first_byte: u8, body: &'a [u8], version: Version) -> Result<Self> {
        let reader = Reader(body);
        // 3.1 sets DUP when it repeats any packet that it sends at QoS 1.
        let dup = if version == Version::V31 { 0b1000 } else { 0 };
        match (first_byte >> 4, first_byte & 0x0F) {
            (3, flags) => Incoming::read(flags, reader, version).map(Self::Publish),
            (4 | 7, 0) => {
                Ok(Self::Progress(acknowledgement(reader, version)?.0, Progress::Finished))
            }
            (5, 0) => Ok(match acknowledgement(reader, version)? {
                (packet_id, ..0x80) => Self::Progress(packet_id, Progress::Received),
                (packet_id, _) => Self::Progress(packet_id, Progress::Finished),
            }),
            (6, flags) if flags & !dup == 2 => {
                Ok(Self::PubRel(acknowledgement(reader, version)?.0))
            }
            (8, flags) if flags & !dup == 2 => {
                Subscribe::read(reader, version).map(Self::Subscribe)
            }
            (10, flags) if flags & !dup == 2 => {
                Unsubscribe::read(reader, version).map(Self::Unsubscribe)
            }
            (12, 0) => reader.finish().map(|()| Self::PingReq),
            (14, 0) => disconnect(reader, version),
            (kind, flags) => Err(unexpected(kind, flags)),
        }
    }
}

#[cold]
fn unexpected(kind: u8, flags: u8) -> Fault {
    let name = NAMES[usize::from(kind)];
    match kind {
        0 => malformed(name),
        1 => Reason::ProtocolError.because("a second CONNECT"),
        2 | 9 | 11 | 13 => Reason::ProtocolError.because(format!("only a server sends {name}")),
        15 if flags == 0 => {
            Reason::ProtocolError.because("AUTH, but CONNECT named no authentication method")
        }
        _ => Reason::MalformedPacket.because(format!("{name} has the wrong flags, {flags:04b}")),
    }
}

/// The packet id and the reason code.
#[inline]
fn acknowledgement(mut reader: Reader<'_>, version: Version) -> Result<(u16, u8)> {
    let packet_id = reader.packet_id()?;
    if reader.is_empty() {
        return Ok((packet_id, 0));
    }
    let (code, properties) = reason(reader, version)?;
    for property in properties {
        match property? {
            Property::ReasonString(_) | Property::User(..) => {}
            other => return Err(other.misplaced_in("an acknowledgement")),
        }
    }
    Ok((packet_id, code))
}

fn disconnect(reader: Reader<'_>, version: Version) -> Result<Packet<'_>> {
    let (code, properties) = reason(reader, version)?;
    let mut session_expiry_seconds = None;
    for property in properties {
        match property? {
            Property::SessionExpiry(seconds) => session_expiry_seconds = Some(seconds),
            Property::ReasonString(_) | Property::User(..) | Property::ServerReference(_) => {}
            other => return Err(other.misplaced_in("DISCONNECT")),
        }
    }
    Ok(Packet::Disconnect { is_normal: code == 0, session_expiry_seconds })
}

/// The end of a packet, where 5.0 may have a reason code, and properties after that.
fn reason(mut reader: Reader<'_>, version: Version) -> Result<(u8, Properties<'_>)> {
    let (mut code, mut properties) = (0, Properties::new(&[]));
    if version == Version::V5 && !reader.is_empty() {
        code = reader.byte()?;
        if !reader.is_empty() {
            properties = Properties::take(&mut reader, version)?;
        }
    }
    reader.finish()?;
    Ok((code, properties))
}
