//! The property list of a content header, sliced but not decoded.

use std::ops::{Index, IndexMut};

use super::{Reader, frame, table};

/// In the order of the wire.
#[derive(Clone, Copy)]
pub enum Property {
    ContentType,
    ContentEncoding,
    Headers,
    DeliveryMode,
    Priority,
    CorrelationId,
    ReplyTo,
    Expiration,
    MessageId,
    Timestamp,
    Type,
    UserId,
    AppId,
    ClusterId,
}

const COUNT: usize = Property::ClusterId as usize + 1;
const FIRST_FLAG: u16 = 1 << 15;

enum Layout {
    Fixed(usize),
    ShortString,
    Table,
}

const LAYOUTS: [Layout; COUNT] = {
    let mut layouts = [const { Layout::ShortString }; COUNT];
    layouts[Property::Headers as usize] = Layout::Table;
    layouts[Property::DeliveryMode as usize] = Layout::Fixed(1);
    layouts[Property::Priority as usize] = Layout::Fixed(1);
    layouts[Property::Timestamp as usize] = Layout::Fixed(8);
    layouts
};

/// The bytes of each property that is present, without their length.
#[derive(Clone, Copy, Default)]
pub struct RawProperties<'a>([Option<&'a [u8]>; COUNT]);

impl<'a> RawProperties<'a> {
    /// `None` unless `bytes` are the flags and exactly the properties that they announce.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (mut reader, mut properties) = (Reader(bytes), Self::default());
        let mut flags = reader.u16()?;
        while flags != 0 {
            let index = flags.leading_zeros() as usize;
            flags ^= FIRST_FLAG >> index;
            let value = match LAYOUTS.get(index)? {
                Layout::Fixed(length) => reader.bytes(*length),
                Layout::ShortString => reader.short_string(),
                Layout::Table => reader.long_string(),
            };
            properties.0[index] = Some(value?);
        }
        reader.0.is_empty().then_some(properties)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let present = || self.0.iter().enumerate().filter_map(|(i, value)| Some((i, (*value)?)));
        let flags: u16 = present().map(|(index, _)| FIRST_FLAG >> index).sum();
        out.extend_from_slice(&flags.to_be_bytes());
        for (index, value) in present() {
            match LAYOUTS[index] {
                Layout::Fixed(_) => out.extend_from_slice(value),
                Layout::ShortString => frame::write_short_string(out, value),
                Layout::Table => {
                    out.extend_from_slice(&(value.len() as u32).to_be_bytes());
                    out.extend_from_slice(value);
                }
            }
        }
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        bytes
    }

    /// The contents of the header table.
    #[inline]
    pub fn headers(&self) -> &'a [u8] {
        self[Property::Headers].unwrap_or_default()
    }

    pub fn with_headers(mut self, headers: &'a [u8]) -> Self {
        self[Property::Headers] = Some(headers);
        self
    }

    #[inline]
    pub fn octet(&self, property: Property) -> Option<u8> {
        self[property]?.first().copied()
    }
}

/// Makes a header the first in the property list that `out` has from `start` on, in place: each
/// delivery from a stream comes this way. False, with nothing changed, if the name is taken.
#[inline]
pub fn insert_integer_header(out: &mut Vec<u8>, start: usize, name: &str, value: u64) -> bool {
    let Some(properties) = RawProperties::parse(&out[start..]) else { return false };
    if table::entries(properties.headers()).any(|(taken, _)| taken == name.as_bytes()) {
        return false;
    }
    let before = properties.0[..Property::Headers as usize].iter().flatten();
    let length_at = start + 2 + before.map(|text| 1 + text.len()).sum::<usize>();
    let (old_bytes, old_end) = (properties[Property::Headers].map(<[u8]>::len), out.len());
    if old_bytes.is_none() {
        out[start] |= (FIRST_FLAG >> Property::Headers as usize).to_be_bytes()[0];
        out.extend_from_slice(&[0; 4]);
    }
    let entry_at = out.len();
    frame::write_short_string(out, name.as_bytes());
    out.push(b'l');
    out.extend_from_slice(&value.to_be_bytes());
    let length = (old_bytes.unwrap_or(0) + out.len() - entry_at) as u32;
    let (moved_at, new_bytes) = (length_at + old_bytes.map_or(0, |_| 4), out.len() - old_end);
    out[moved_at..].rotate_right(new_bytes);
    out[length_at..][..4].copy_from_slice(&length.to_be_bytes());
    true
}

impl<'a> Index<Property> for RawProperties<'a> {
    type Output = Option<&'a [u8]>;

    #[inline]
    fn index(&self, property: Property) -> &Self::Output {
        &self.0[property as usize]
    }
}

impl IndexMut<Property> for RawProperties<'_> {
    #[inline]
    fn index_mut(&mut self, property: Property) -> &mut Self::Output {
        &mut self.0[property as usize]
    }
}
