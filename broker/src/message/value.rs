//! Typed values of headers and arguments: the widest set that any protocol needs.

use std::borrow::Cow;

use minicbor::{Decode, Encode};

/// Named values, in order. A name may repeat.
pub type Table = Vec<(String, Value)>;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[rustfmt::skip]
pub enum Value {
    #[n(0)] Null,
    #[n(1)] Bool(#[n(0)] bool),
    #[n(2)] Integer(#[n(0)] i64),
    #[n(3)] Float(#[n(0)] f64),
    #[n(4)] Decimal { #[n(0)] scale: u8, #[n(1)] digits: u32 },
    #[n(5)] Text(#[n(0)] String),
    #[n(6)] Bytes(#[cbor(n(0), with = "minicbor::bytes")] Vec<u8>),
    /// Seconds since 1970.
    #[n(7)] Timestamp(#[n(0)] u64),
    #[n(8)] List(#[n(0)] Vec<Value>),
    #[n(9)] Table(#[n(0)] Table),
}

/// About what a value takes in memory beside its contents.
const VALUE_BYTES: usize = 32;

impl Value {
    /// About what the table takes in memory.
    pub(crate) fn table_bytes(table: &Table) -> usize {
        table.iter().map(|(name, value)| name.len() + value.size_bytes()).sum()
    }

    fn size_bytes(&self) -> usize {
        let contents = match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(values) => values.iter().map(Self::size_bytes).sum(),
            Self::Table(table) => Self::table_bytes(table),
            _ => 0,
        };
        VALUE_BYTES + contents
    }

    /// The first value named `name`.
    pub fn find<'a>(table: &'a Table, name: &str) -> Option<&'a Self> {
        table.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// The value for a protocol whose headers are text. Lists, tables and binary have none.
    pub fn to_text(&self) -> Option<Cow<'_, str>> {
        Some(match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => str::from_utf8(bytes).ok()?.into(),
            Self::Bool(value) => value.to_string().into(),
            Self::Integer(value) => value.to_string().into(),
            Self::Float(value) => value.to_string().into(),
            Self::Timestamp(seconds) => seconds.to_string().into(),
            Self::Decimal { scale, digits } => {
                let scale = usize::from(*scale);
                let mut text = format!("{digits:00$}", scale + 1);
                if scale > 0 {
                    text.insert(text.len() - scale, '.');
                }
                text.into()
            }
            Self::Null | Self::List(_) | Self::Table(_) => return None,
        })
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}
