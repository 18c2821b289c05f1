//! The two ways to write a topic. Between them `/` and `.` trade places, which loses nothing.

use minicbor::{Decode, Encode};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum Spelling {
    /// `a.b`, with the wildcards `*` and `#`.
    #[default]
    #[n(0)]
    Dots,
    /// `a/b`, with the wildcards `+` and `#`.
    #[n(1)]
    Slashes,
}

impl Spelling {
    #[inline]
    pub(crate) fn separator(self) -> u8 {
        if self == Self::Dots { b'.' } else { b'/' }
    }

    /// Appends `key`, which is in this spelling, to `out` in the spelling `to`.
    #[inline]
    pub fn respell(self, key: &[u8], to: Self, out: &mut Vec<u8>) {
        if self == to {
            out.extend_from_slice(key);
        } else {
            out.extend(key.iter().map(|&byte| self.respell_byte(byte, to)));
        }
    }

    #[inline]
    pub(crate) fn respell_byte(self, byte: u8, to: Self) -> u8 {
        // `.` and `/` differ in their lowest bit alone.
        byte ^ u8::from((self != to) & (byte | 1 == b'/'))
    }

    pub fn respelled(self, key: &[u8], to: Self) -> String {
        let mut out = Vec::new();
        self.respell(key, to, &mut out);
        String::from_utf8_lossy(&out).into_owned()
    }
}
