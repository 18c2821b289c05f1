//! Values of headers and arguments.

use std::io::Write;

use amq_protocol::types::parsing::parse_value;
use amq_protocol::types::{AMQPValue, DecimalValue, FieldTable};
use troika_broker::{Table, Value};
use troika_config::Limits;

use crate::exception::Result;
use crate::wire::frame::{self, MAX_SHORT_STRING_BYTES};
use crate::wire::table::{self, Field};

/// The arguments of a method, sorted by name, so that their order never matters.
pub fn read_arguments(arguments: &FieldTable, limits: &Limits) -> Result<Table> {
    let arguments = from_table(arguments);
    let deepest = arguments.iter().map(|(_, value)| depth(value)).max();
    table::check_depth(1 + deepest.unwrap_or(0), limits)?;
    Ok(arguments)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::List(list) => 1 + list.iter().map(depth).max().unwrap_or(0),
        Value::Table(table) => 1 + table.iter().map(|(_, value)| depth(value)).max().unwrap_or(0),
        _ => 0,
    }
}

/// A nested table with a name that is not UTF-8 reads as null.
pub fn read_field(field: Field<'_>) -> Value {
    parse_value(field.0).map_or(Value::Null, |(_, value)| from_value(&value))
}

/// Appends an entry to a table's contents, unless a name in it is no short string.
pub fn write_header(table: &mut Vec<u8>, name: &str, value: &Value) -> Option<()> {
    let start = table.len();
    table.push(name.len() as u8);
    table.extend_from_slice(name.as_bytes());
    let written = write_value(table, value).filter(|()| name.len() <= MAX_SHORT_STRING_BYTES);
    if written.is_none() {
        table.truncate(start);
    }
    written
}

/// Written in place: every dead letter comes this way, and the library would copy each level.
fn write_value(out: &mut Vec<u8>, value: &Value) -> Option<()> {
    let mut write = |head: &[u8], rest: &[u8]| {
        out.extend_from_slice(head);
        out.extend_from_slice(rest);
        Some(())
    };
    match value {
        Value::Null => write(b"V", &[]),
        Value::Bool(value) => write(b"t", &[(*value).into()]),
        Value::Integer(value) => write(b"l", &value.to_be_bytes()),
        Value::Float(value) => write(b"d", &value.to_be_bytes()),
        Value::Decimal { scale, digits } => write(&[b'D', *scale], &digits.to_be_bytes()),
        Value::Timestamp(seconds) => write(b"T", &seconds.to_be_bytes()),
        Value::Text(text) => write_sized(out, b'S', |out| out.write_all(text.as_bytes()).ok()),
        Value::Bytes(bytes) => write_sized(out, b'x', |out| out.write_all(bytes).ok()),
        Value::List(list) => {
            write_sized(out, b'A', |out| list.iter().try_for_each(|value| write_value(out, value)))
        }
        Value::Table(table) => write_sized(out, b'F', |out| {
            table.iter().try_for_each(|(name, value)| write_header(out, name, value))
        }),
    }
}

fn write_sized(
    out: &mut Vec<u8>,
    letter: u8,
    contents: impl FnOnce(&mut Vec<u8>) -> Option<()>,
) -> Option<()> {
    out.push(letter);
    frame::write_with_length(out, contents)
}

fn from_table(table: &FieldTable) -> Table {
    table.into_iter().map(|(name, value)| (name.to_string(), from_value(value))).collect()
}

fn from_value(value: &AMQPValue) -> Value {
    match value {
        AMQPValue::Void => Value::Null,
        AMQPValue::Boolean(value) => Value::Bool(*value),
        AMQPValue::ShortShortInt(value) => Value::Integer((*value).into()),
        AMQPValue::ShortShortUInt(value) => Value::Integer((*value).into()),
        AMQPValue::ShortInt(value) => Value::Integer((*value).into()),
        AMQPValue::ShortUInt(value) => Value::Integer((*value).into()),
        AMQPValue::LongInt(value) => Value::Integer((*value).into()),
        AMQPValue::LongUInt(value) => Value::Integer((*value).into()),
        AMQPValue::LongLongInt(value) => Value::Integer(*value),
        AMQPValue::Float(value) => Value::Float((*value).into()),
        AMQPValue::Double(value) => Value::Float(*value),
        AMQPValue::DecimalValue(DecimalValue { scale, value }) => {
            Value::Decimal { scale: *scale, digits: *value }
        }
        AMQPValue::ShortString(text) => text.as_str().into(),
        AMQPValue::LongString(text) => str::from_utf8(text.as_bytes())
            .map_or_else(|_| Value::Bytes(text.as_bytes().to_vec()), Value::from),
        AMQPValue::ByteArray(bytes) => Value::Bytes(bytes.as_slice().to_vec()),
        AMQPValue::Timestamp(seconds) => Value::Timestamp(*seconds),
        AMQPValue::FieldArray(list) => Value::List(list.into_iter().map(from_value).collect()),
        AMQPValue::FieldTable(table) => Value::Table(from_table(table)),
    }
}
