//! MQTT's data types: integers, strings and binary data.

use crate::fault::{Fault, Reason, Result, quoted};

pub const MAX_STRING_BYTES: usize = u16::MAX as usize;
const MAX_VARIABLE_BYTES: usize = 4;

pub fn malformed(cause: &'static str) -> Fault {
    Reason::MalformedPacket.because(cause)
}

/// Checks a UTF-8 Encoded String (MQTT-1.5.4-1, MQTT-1.5.4-2).
pub fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).ok().filter(|text| fits_string(text)).ok_or_else(|| {
        Reason::MalformedPacket.because(format!("{} is not UTF-8 free of NUL", quoted(bytes)))
    })
}

pub fn fits_string(text: &str) -> bool {
    text.len() <= MAX_STRING_BYTES && !text.contains('\0')
}

/// The Variable Byte Integer at the start of `bytes` and its length, once all of it is there.
#[inline]
pub fn variable_integer(bytes: &[u8]) -> Result<Option<(u32, usize)>> {
    let mut value = 0;
    for index in 0..MAX_VARIABLE_BYTES {
        let Some(&byte) = bytes.get(index) else { return Ok(None) };
        value |= u32::from(byte & 0x7F) << (7 * index);
        if byte < 0x80 {
            return Ok(Some((value, index + 1)));
        }
    }
    Err(malformed("a variable byte integer is longer than four bytes"))
}

/// What is left of a whole packet.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn finish(self) -> Result<()> {
        if self.is_empty() { Ok(()) } else { Err(malformed("the packet has bytes left over")) }
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(truncated)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or_else(truncated)?;
        self.0 = rest;
        Ok(*array)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn two_bytes(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn four_bytes(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub fn variable(&mut self) -> Result<u32> {
        let (value, length) = variable_integer(self.0)?.ok_or_else(truncated)?;
        self.0 = &self.0[length..];
        Ok(value)
    }

    #[inline]
    pub fn binary(&mut self) -> Result<&'a [u8]> {
        let length = self.two_bytes()?;
        self.take(length.into())
    }

    pub fn string(&mut self) -> Result<&'a str> {
        text(self.binary()?)
    }

    #[inline]
    pub fn packet_id(&mut self) -> Result<u16> {
        match self.two_bytes()? {
            0 => Err(Reason::ProtocolError.because("a packet identifier is 0")),
            id => Ok(id),
        }
    }
}

fn truncated() -> Fault {
    malformed("the packet ends in the middle of a field")
}

#[inline]
pub fn variable_length(value: usize) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

#[inline]
pub fn put_variable(out: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// `bytes` is at most [`MAX_STRING_BYTES`] long.
#[inline]
pub fn put_binary(out: &mut Vec<u8>, bytes: &[u8]) {
    debug_assert!(bytes.len() <= MAX_STRING_BYTES);
    out.extend_from_slice(&(bytes.len() as u16).to_be_bytes());
    out.extend_from_slice(bytes);
}
