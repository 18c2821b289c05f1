//! Frames: a type, a channel, a length, a payload and an end marker.

use amq_protocol::protocol::constants::FRAME_END;
pub use amq_protocol::protocol::constants::{
    FRAME_BODY as BODY, FRAME_HEADER as HEADER, FRAME_HEARTBEAT as HEARTBEAT,
    FRAME_METHOD as METHOD,
};

use super::Reader;
use crate::exception::{Code, Result};

const START_BYTES: usize = 7;
pub const OVERHEAD_BYTES: usize = START_BYTES + 1;
pub const MAX_SHORT_STRING_BYTES: usize = u8::MAX as usize;

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub kind: u8,
    pub channel: u16,
    pub payload: &'a [u8],
}

/// The frames in what has been read so far.
#[derive(Clone, Copy)]
pub struct Frames<'a> {
    pub rest: &'a [u8],
    pub max_payload_bytes: usize,
}

impl<'a> Frames<'a> {
    /// Takes the first frame, if all of it is there. After an error, no frame can be found again.
    #[inline]
    pub fn take(&mut self) -> Result<Option<Frame<'a>>> {
        let mut reader = Reader(self.rest);
        let (Some(kind), Some(channel), Some(length)) = (reader.u8(), reader.u16(), reader.u32())
        else {
            return Ok(None);
        };
        let (length, max) = (length as usize, self.max_payload_bytes);
        if length > max {
            return Err(Code::FrameError
                .because(format_args!("frame size {length} is larger than max size {max}")));
        }
        match (reader.bytes(length), reader.u8()) {
            (Some(payload), Some(FRAME_END)) => {
                self.rest = reader.0;
                Ok(Some(Frame { kind, channel, payload }))
            }
            (Some(_), Some(end)) => {
                Err(Code::FrameError.because(format_args!("invalid frame end marker {end}")))
            }
            _ => Ok(None),
        }
    }

    /// Takes the first frame's payload only if it is whole, and of this kind and channel.
    #[inline]
    pub fn take_if(&mut self, kind: u8, channel: u16) -> Option<&'a [u8]> {
        let mut ahead = *self;
        let frame = ahead.take().ok()??;
        (frame.kind == kind && frame.channel == channel).then(|| {
            *self = ahead;
            frame.payload
        })
    }
}

/// Appends a frame whose payload is what `payload` appends.
#[inline]
pub fn write(out: &mut Vec<u8>, kind: u8, channel: u16, payload: impl FnOnce(&mut Vec<u8>)) {
    let [c0, c1] = channel.to_be_bytes();
    out.extend_from_slice(&[kind, c0, c1]);
    write_with_length(out, payload);
    write_end(out);
}

/// Appends what `contents` appends, behind four bytes of its length.
#[inline]
pub fn write_with_length<T>(out: &mut Vec<u8>, contents: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    out.extend_from_slice(&[0; size_of::<u32>()]);
    let start = out.len();
    let result = contents(out);
    let length = (out.len() - start) as u32;
    out[start - size_of::<u32>()..start].copy_from_slice(&length.to_be_bytes());
    result
}

#[inline]
pub fn write_start(out: &mut Vec<u8>, kind: u8, channel: u16, length: usize) {
    let ([c0, c1], [l0, l1, l2, l3]) = (channel.to_be_bytes(), (length as u32).to_be_bytes());
    out.extend_from_slice(&[kind, c0, c1, l0, l1, l2, l3]);
}

#[inline]
pub fn write_end(out: &mut Vec<u8>) {
    out.push(FRAME_END);
}

#[inline]
pub fn write_short_string(out: &mut Vec<u8>, text: &[u8]) {
    out.push(u8::try_from(text.len()).expect("callers bound short strings"));
    out.extend_from_slice(text);
}
