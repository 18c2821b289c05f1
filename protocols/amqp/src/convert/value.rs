//! Values of headers and arguments.

use amq_protocol::frame::WriteContext;
use amq_protocol::types::generation::gen_value;
use amq_protocol::types::parsing::parse_value;
use amq_protocol::types::{AMQPValue, DecimalValue, FieldTable, ShortString};
use troika_broker::{Table, Value};
use troika_config::Limits;

use crate::exception::Result;
use crate::wire::frame::MAX_SHORT_STRING_BYTES;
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

/// Appends an entry to a table's contents. `None` if a name is no short string.
pub fn write_header(table: &mut Vec<u8>, name: &str, value: &Value) -> Option<()> {
    let field = encode(value).filter(|_| name.len() <= MAX_SHORT_STRING_BYTES)?;
    table::write_entry(table, name.as_bytes(), Field(&field));
    Some(())
}

pub fn encode(value: &Value) -> Option<Vec<u8>> {
    Some(gen_value(&to_value(value)?)(WriteContext::from(Vec::new())).ok()?.write)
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

fn to_value(value: &Value) -> Option<AMQPValue> {
    Some(match value {
        Value::Null => AMQPValue::Void,
        Value::Bool(value) => AMQPValue::Boolean(*value),
        Value::Integer(value) => AMQPValue::LongLongInt(*value),
        Value::Float(value) => AMQPValue::Double(*value),
        Value::Decimal { scale, digits } => {
            AMQPValue::DecimalValue(DecimalValue { scale: *scale, value: *digits })
        }
        Value::Text(text) => AMQPValue::LongString(text.as_str().into()),
        Value::Bytes(bytes) => AMQPValue::ByteArray(bytes.as_slice().into()),
        Value::Timestamp(seconds) => AMQPValue::Timestamp(*seconds),
        Value::List(list) => {
            AMQPValue::FieldArray(list.iter().map(to_value).collect::<Option<Vec<_>>>()?.into())
        }
        Value::Table(entries) => {
            let mut table = FieldTable::default();
            for (name, value) in entries {
                table.insert(ShortString::try_new(name).ok()?, to_value(value)?);
            }
            AMQPValue::FieldTable(table)
        }
    })
}
