//! The versions of STOMP, and how each escapes header text.

use std::borrow::Cow;

use crate::fault::{Fault, fault};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// Also what is spoken until a version has been agreed.
    #[default]
    V1_0,
    V1_1,
    V1_2,
}

impl Version {
    pub const ALL: [Self; 3] = [Self::V1_0, Self::V1_1, Self::V1_2];

    pub fn name(self) -> &'static str {
        match self {
            Self::V1_0 => "1.0",
            Self::V1_1 => "1.1",
            Self::V1_2 => "1.2",
        }
    }

    /// Appends one header line. Neither part may hold a NUL, which no version can escape.
    #[inline]
    pub fn write_header(self, name: &str, value: &str, out: &mut Vec<u8>) {
        self.write_text(name.as_bytes(), true, out);
        out.push(b':');
        self.write_value(value.as_bytes(), out);
        out.push(b'\n');
    }

    #[inline]
    pub fn write_value(self, value: &[u8], out: &mut Vec<u8>) {
        self.write_text(value, false, out);
    }

    /// In any version.
    #[inline]
    pub fn needs_no_escapes(text: &[u8]) -> bool {
        let is_special = |byte| matches!(byte, b'\n' | b'\r' | b':' | b'\\');
        !text.iter().fold(false, |found, &byte| found | is_special(byte))
    }

    /// 1.0 has no escapes, but borrows those without which text would leave its header.
    #[inline]
    fn write_text(self, text: &[u8], is_name: bool, out: &mut Vec<u8>) {
        if Self::needs_no_escapes(text) {
            return out.extend_from_slice(text);
        }
        for &byte in text {
            match byte {
                b'\n' => out.extend_from_slice(br"\n"),
                b'\r' if self != Self::V1_1 => out.extend_from_slice(br"\r"),
                b':' if self != Self::V1_0 || is_name => out.extend_from_slice(br"\c"),
                b'\\' if self != Self::V1_0 => out.extend_from_slice(br"\\"),
                _ => out.push(byte),
            }
        }
    }

    /// Refuses a backslash that starts none of this version's escapes.
    pub(super) fn check_escapes(self, line: &str, number: usize) -> Result<(), Fault> {
        let mut bytes = line.bytes();
        while bytes.any(|byte| byte == b'\\') {
            match bytes.next() {
                Some(b'n' | b'c' | b'\\') => {}
                Some(b'r') if self == Self::V1_2 => {}
                _ => {
                    return Err(fault!(
                        "the header on line {number} has an escape that STOMP {} does not \
                         define. Write a backslash twice",
                        self.name()
                    ));
                }
            }
        }
        Ok(())
    }
}

/// Decodes text whose escapes have been checked.
pub fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let mut decoded = String::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(char) = chars.next() {
        decoded.push(match (char == '\\').then(|| chars.next()).flatten() {
            Some('n') => '\n',
            Some('r') => '\r',
            Some('c') => ':',
            _ => char,
        });
    }
    decoded.into()
}
