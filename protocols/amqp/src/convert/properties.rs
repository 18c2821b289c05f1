//! Properties that come from another protocol, or go to one.

use std::borrow::Cow;
use std::collections::BTreeMap;

use troika_broker::{Address, Envelope, Original, Properties, Qos, Spelling, Table, Value};

use super::value::{read_field, write_header};
use crate::DIALECT_ID;
use crate::wire::frame::MAX_SHORT_STRING_BYTES;
use crate::wire::{Property, RawProperties, Reader, table};

/// Starts a `correlation-id` that stands for binary data. Most clients read the property as text,
/// and would fail on such data or echo it damaged.
const HEX_PREFIX: &str = "hex:";
/// Carries correlation data that is too long for the property.
const CORRELATION_HEADER: &str = "x-correlation-id";
const TRANSIENT: u8 = 1;
const PERSISTENT: u8 = 2;

pub fn read_properties(bytes: &[u8]) -> Properties {
    let raw = RawProperties::parse(bytes).unwrap_or_default();
    let lossy = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let text = |property| raw[property].map(lossy);
    let headers: Vec<_> = table::entries(raw.headers())
        .map(|(name, field)| (lossy(name), read_field(field)))
        .collect();
    let long_correlation_id = || match Value::find(&headers, CORRELATION_HEADER)? {
        Value::Bytes(bytes) => Some(bytes.clone()),
        _ => None,
    };
    Properties {
        content_type: text(Property::ContentType),
        content_encoding: text(Property::ContentEncoding),
        correlation_id: raw[Property::CorrelationId].map(read_id).or_else(long_correlation_id),
        reply_to: text(Property::ReplyTo).map(Address::from_name),
        message_id: text(Property::MessageId),
        timestamp: raw[Property::Timestamp].and_then(|bytes| Reader(bytes).u64()),
        kind: text(Property::Type),
        user_id: text(Property::UserId),
        app_id: text(Property::AppId),
        priority: raw.octet(Property::Priority),
        persistent: raw.octet(Property::DeliveryMode).map(|mode| mode == PERSISTENT),
        headers,
        ..Properties::default()
    }
}

/// Appends a property list. Returns whether all of `properties` could be expressed.
pub fn write_properties(
    properties: &Properties,
    envelope: &Envelope<'_>,
    out: &mut Vec<u8>,
) -> bool {
    if let Some(Original { dialect: DIALECT_ID, bytes }) = &properties.original {
        return write_dead_letter(bytes, &properties.headers, out);
    }
    let mut complete = true;
    let mut headers = Vec::new();
    for (name, value) in &properties.headers {
        complete &= write_header(&mut headers, name, value).is_some();
    }
    let mut correlation_id = properties.correlation_id.as_deref().map(write_id);
    if correlation_id.take_if(|id| id.len() > MAX_SHORT_STRING_BYTES).is_some()
        && Value::find(&properties.headers, CORRELATION_HEADER).is_none()
    {
        let data = Value::Bytes(properties.correlation_id.clone().unwrap_or_default());
        write_header(&mut headers, CORRELATION_HEADER, &data);
    }
    let reply_to = properties.reply_to.as_ref().map(Address::to_name);
    let expiration = envelope.time_to_live_ms.map(|milliseconds| milliseconds.to_string());
    let timestamp = properties.timestamp.map(u64::to_be_bytes);
    // An MQTT publisher says it with its QoS.
    let by_qos = (envelope.spelling == Spelling::Slashes).then(|| envelope.qos > Qos::AtMostOnce);

    let mut raw = RawProperties::default();
    raw[Property::Headers] = (!headers.is_empty()).then_some(&headers);
    raw[Property::DeliveryMode] = properties
        .persistent
        .or(by_qos)
        .map(|on| if on { &[PERSISTENT][..] } else { &[TRANSIENT] });
    raw[Property::Priority] = properties.priority.as_ref().map(std::slice::from_ref);
    raw[Property::Timestamp] = timestamp.as_ref().map(|bytes| &bytes[..]);
    for (property, text) in [
        (Property::ContentType, properties.content_type.as_deref()),
        (Property::ContentEncoding, properties.content_encoding.as_deref()),
        (Property::CorrelationId, correlation_id.as_deref()),
        (Property::ReplyTo, reply_to.as_deref()),
        (Property::Expiration, expiration.as_deref()),
        (Property::MessageId, properties.message_id.as_deref()),
        (Property::Type, properties.kind.as_deref()),
        (Property::UserId, properties.user_id.as_deref()),
        (Property::AppId, properties.app_id.as_deref()),
    ] {
        match text {
            Some(text) if text.len() > MAX_SHORT_STRING_BYTES => complete = false,
            text => raw[property] = text.map(str::as_bytes),
        }
    }
    raw.write(out);
    complete
}

/// All but the expiration and the headers that the core changed is as the publisher wrote it.
fn write_dead_letter(original: &[u8], current: &Table, out: &mut Vec<u8>) -> bool {
    let mut raw = RawProperties::parse(original).unwrap_or_default();
    let written: BTreeMap<_, _> = table::entries(raw.headers()).collect();
    let (mut headers, mut complete) = (Vec::new(), true);
    for (name, value) in current {
        match written.get(name.as_bytes()) {
            Some(&field) if read_field(field) == *value => {
                table::write_entry(&mut headers, name.as_bytes(), field);
            }
            _ => complete &= write_header(&mut headers, name, value).is_some(),
        }
    }
    raw[Property::Expiration] = None;
    raw.with_headers(&headers).write(out);
    complete
}

/// Text that would be read back as other bytes must be spelled in hexadecimal itself.
fn as_text(data: &[u8]) -> Option<&str> {
    str::from_utf8(data).ok().filter(|text| !text.contains('\0') && from_hex(data).is_none())
}

fn write_id(data: &[u8]) -> Cow<'_, str> {
    as_text(data).map_or_else(|| (HEX_PREFIX.to_owned() + &hex::encode(data)).into(), Cow::from)
}

fn read_id(id: &[u8]) -> Vec<u8> {
    from_hex(id).unwrap_or_else(|| id.to_vec())
}

/// Undoes exactly what [`write_id`] does, so an id that merely looks like its work is kept.
fn from_hex(id: &[u8]) -> Option<Vec<u8>> {
    let data = hex::decode(id.strip_prefix(HEX_PREFIX.as_bytes())?).ok()?;
    (write_id(&data).as_bytes() == id).then_some(data)
}
