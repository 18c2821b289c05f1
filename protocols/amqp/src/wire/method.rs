//! Method frames.

use amq_protocol::frame::WriteContext;
use amq_protocol::protocol::{AMQPClass, basic, connection, gen_class, parse_class};
use amq_protocol::types::MAX_FIELD_NESTING;

use super::{Reader, frame};
use crate::exception::{Code, Result};

/// A class and a method within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MethodId(pub u16, pub u16);

impl MethodId {
    /// For a fault that no method caused.
    pub const NONE: Self = Self(0, 0);
    pub const OPEN: Self = Self(connection::CLASS_ID, connection::Open::METHOD_ID);
    pub const PUBLISH: Self = Self(basic::CLASS_ID, basic::Publish::METHOD_ID);
    pub const RETURN: Self = Self(basic::CLASS_ID, basic::Return::METHOD_ID);
    pub const DELIVER: Self = Self(basic::CLASS_ID, basic::Deliver::METHOD_ID);
    pub const GET_OK: Self = Self(basic::CLASS_ID, basic::GetOk::METHOD_ID);
    pub const ACK: Self = Self(basic::CLASS_ID, basic::Ack::METHOD_ID);
    pub const NACK: Self = Self(basic::CLASS_ID, basic::Nack::METHOD_ID);
    pub const REJECT: Self = Self(basic::CLASS_ID, basic::Reject::METHOD_ID);

    /// The id at the start of a method frame's payload, and the arguments behind it.
    #[inline]
    pub fn split(payload: &[u8]) -> (Self, Reader<'_>) {
        let mut reader = Reader(payload);
        let ids = reader.u16().zip(reader.u16());
        (ids.map_or(Self::NONE, |(class, method)| Self(class, method)), reader)
    }

    /// Appends a frame of this method, whose arguments are what `arguments` appends.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>, channel: u16, arguments: impl FnOnce(&mut Vec<u8>)) {
        frame::write(out, frame::METHOD, channel, |out| {
            out.extend_from_slice(&(u32::from(self.0) << 16 | u32::from(self.1)).to_be_bytes());
            arguments(out);
        });
    }
}

/// The library bounds the depth to which it recurses.
pub fn parse_method(payload: &[u8]) -> Result<AMQPClass> {
    let Ok(([], method)) = parse_class(payload) else {
        let (MethodId(class, method), _) = MethodId::split(payload);
        return Err(Code::FrameError.because(format_args!(
            "cannot decode method {class}.{method}: it is unknown or of the wrong length, a name \
             is not UTF-8, or a table is malformed or nested more than {MAX_FIELD_NESTING} deep"
        )));
    };
    Ok(method)
}

pub fn write_method(out: &mut Vec<u8>, channel: u16, method: &AMQPClass) {
    frame::write(out, frame::METHOD, channel, |out| {
        let written = gen_class(method)(WriteContext::from(Vec::new()));
        out.extend(written.expect("names that are echoed were checked for NUL").write);
    });
}
