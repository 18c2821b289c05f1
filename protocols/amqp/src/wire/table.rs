//! Field tables, walked in place. The type letters are RabbitMQ's.

use troika_config::Limits;

use super::{Reader, frame};
use crate::exception::{Code, Exception, Result};

/// A value as it is on the wire: its type letter, and what follows.
#[derive(Clone, Copy)]
pub struct Field<'a>(pub &'a [u8]);

impl<'a> Field<'a> {
    fn read(reader: &mut Reader<'a>) -> Option<Self> {
        let start = reader.0;
        let length = match reader.u8()? {
            b'V' => 0,
            b't' | b'b' | b'B' => 1,
            b's' | b'u' | b'U' => 2,
            b'I' | b'i' | b'f' => 4,
            b'D' => 5,
            b'l' | b'L' | b'd' | b'T' => 8,
            b'S' | b'x' | b'A' | b'F' => reader.u32()? as usize,
            _ => return None,
        };
        reader.bytes(length)?;
        Some(Self(&start[..start.len() - reader.0.len()]))
    }

    fn contents(self, letter: u8) -> Option<&'a [u8]> {
        Reader(self.0.strip_prefix(&[letter])?).long_string()
    }

    pub fn as_string(self) -> Option<&'a [u8]> {
        self.contents(b'S')
    }

    pub fn as_array(self) -> Option<impl Iterator<Item = Self>> {
        let mut reader = Reader(self.contents(b'A')?);
        Some(std::iter::from_fn(move || Self::read(&mut reader)))
    }

    /// Text counts too, since command-line clients can send nothing else.
    pub fn is_true(self) -> bool {
        matches!(self.0, [b't', 1..=u8::MAX]) || self.as_string() == Some(b"true")
    }
}

/// The names and values in a table's contents, up to the first that is malformed.
pub fn entries(table: &[u8]) -> impl Iterator<Item = (&[u8], Field<'_>)> {
    let mut reader = Reader(table);
    std::iter::from_fn(move || Some((reader.short_string()?, Field::read(&mut reader)?)))
}

pub fn write_entry(table: &mut Vec<u8>, name: &[u8], value: Field<'_>) {
    frame::write_short_string(table, name);
    table.extend_from_slice(value.0);
}

/// Refuses a table that is malformed, too long or too deep.
pub fn check(table: &[u8], limits: &Limits) -> Result {
    let (count, max) = (check_level(table, true, 1, limits)?, limits.headers);
    if count > max {
        return Err(Code::PreconditionFailed
            .because(format_args!("{count} headers are more than the configured max of {max}")));
    }
    Ok(())
}

/// Returns how many values the table (`named`) or array holds.
fn check_level(contents: &[u8], named: bool, depth: usize, limits: &Limits) -> Result<usize> {
    check_depth(depth, limits)?;
    let (mut reader, mut count) = (Reader(contents), 0);
    while !reader.0.is_empty() {
        if named {
            reader.short_string().ok_or_else(malformed)?;
        }
        let field = Field::read(&mut reader).ok_or_else(malformed)?;
        if let Some(inner) = field.contents(b'F').or(field.contents(b'A')) {
            check_level(inner, field.0[0] == b'F', depth + 1, limits)?;
        }
        count += 1;
    }
    Ok(count)
}

/// The outermost table is at depth 1.
pub fn check_depth(depth: usize, limits: &Limits) -> Result {
    let max = limits.table_depth.min(amq_protocol::types::MAX_FIELD_NESTING);
    if depth > max {
        return Err(Code::PreconditionFailed
            .because(format_args!("a table is nested deeper than the configured max of {max}")));
    }
    Ok(())
}

fn malformed() -> Exception {
    Code::FrameError.because("a field table is cut short or has a value of unknown type")
}
