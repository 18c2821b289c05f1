//! Every packet that a server sends, but PUBLISH.

use super::wire::put_variable;
use super::{Property, Version};
use crate::fault::Reason;

/// The packets that carry a packet id and, when all is well, nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ack {
    Publish = 0x40,
    Received = 0x50,
    Release = 0x62,
    Complete = 0x70,
}

impl Ack {
    /// Success, which is the same in every version.
    #[inline]
    pub fn write(self, packet_id: u16, out: &mut Vec<u8>) {
        let [high, low] = packet_id.to_be_bytes();
        out.extend_from_slice(&[self as u8, 2, high, low]);
    }
}

/// Each is given in the terms of 5.0, and says as much of that as its version can.
#[derive(Clone, Copy, Debug)]
pub enum Response<'a> {
    Accept { session_present: bool, properties: &'a [Property<'a>] },
    Refuse(Reason),
    Ack(Ack, u16, Reason),
    SubAck(u16, &'a [u8]),
    UnsubAck(u16, &'a [u8]),
    PingResp,
    Disconnect(Reason),
}

impl Response<'_> {
    /// Writes nothing if `version` has no such packet.
    pub fn write(self, version: Version, reason_string: Option<&str>, out: &mut Vec<u8>) {
        let is_5 = version == Version::V5;
        let mut body = Vec::new();
        let put_properties = |body: &mut Vec<u8>, properties: &[Property<'_>]| {
            if is_5 {
                let mut block = Vec::new();
                let all =
                    properties.iter().copied().chain(reason_string.map(Property::ReasonString));
                all.for_each(|property| property.write(&mut block));
                put_variable(body, block.len());
                body.append(&mut block);
            }
        };
        let first_byte = match self {
            Self::Accept { session_present, properties } => {
                body.extend([u8::from(session_present && version != Version::V31), 0]);
                put_properties(&mut body, properties);
                0x20
            }
            Self::Refuse(reason) => {
                let code = if is_5 { Some(reason as u8) } else { return_code(reason) };
                let Some(code) = code else { return };
                body.extend([0, code]);
                put_properties(&mut body, &[]);
                0x20
            }
            Self::Ack(ack, packet_id, reason) => {
                body.extend(packet_id.to_be_bytes());
                body.extend(is_5.then_some(reason as u8));
                put_properties(&mut body, &[]);
                ack as u8
            }
            Self::SubAck(packet_id, codes) => {
                body.extend(packet_id.to_be_bytes());
                put_properties(&mut body, &[]);
                // Before 5.0 there is one code for every failure.
                body.extend(codes.iter().map(|&code| if is_5 { code } else { code.min(0x80) }));
                0x90
            }
            Self::UnsubAck(packet_id, codes) => {
                body.extend(packet_id.to_be_bytes());
                put_properties(&mut body, &[]);
                body.extend(if is_5 { codes } else { &[] });
                0xB0
            }
            Self::PingResp => 0xD0,
            Self::Disconnect(_) if !is_5 => return,
            Self::Disconnect(reason) => {
                body.push(reason as u8);
                put_properties(&mut body, &[]);
                0xE0
            }
        };
        out.push(first_byte);
        put_variable(out, body.len());
        out.append(&mut body);
    }
}

/// The CONNACK return code of 3.1 and 3.1.1. Where none applies, no CONNACK is sent.
fn return_code(reason: Reason) -> Option<u8> {
    match reason {
        Reason::UnsupportedProtocolVersion => Some(1),
        Reason::ClientIdNotValid => Some(2),
        Reason::QuotaExceeded => Some(3),
        Reason::BadUserNameOrPassword => Some(4),
        Reason::NotAuthorized => Some(5),
        _ => None,
    }
}
