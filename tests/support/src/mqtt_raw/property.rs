//! The properties of 5.0, each as its identifier and the bytes of its value.

use super::packets::{Cursor, string, variable};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Property(pub u8, pub Vec<u8>);

pub const MESSAGE_EXPIRY: u8 = 0x02;
pub const ASSIGNED_CLIENT_ID: u8 = 0x12;
pub(super) const REASON_STRING: u8 = 0x1F;

macro_rules! constructors {
    ($($id:tt $name:ident($($field:ident: $type:ty),+) => $bytes:expr,)+) => {
        $(pub fn $name($($field: $type),+) -> Property {
            Property($id, $bytes.into())
        })+
    };
}

constructors! {
    0x01 payload_format(format: u8) => [format],
    MESSAGE_EXPIRY message_expiry(seconds: u32) => seconds.to_be_bytes(),
    0x03 content_type(text: &str) => string(text),
    0x08 response_topic(topic: &str) => string(topic),
    0x09 correlation_data(data: &[u8]) => string(data),
    0x0B subscription_id(id: usize) => variable(id),
    0x11 session_expiry(seconds: u32) => seconds.to_be_bytes(),
    0x13 server_keep_alive(seconds: u16) => seconds.to_be_bytes(),
    0x15 authentication_method(name: &str) => string(name),
    0x17 request_problem_information(wanted: u8) => [wanted],
    0x18 will_delay(seconds: u32) => seconds.to_be_bytes(),
    0x21 receive_maximum(count: u16) => count.to_be_bytes(),
    0x22 topic_alias_maximum(count: u16) => count.to_be_bytes(),
    0x23 topic_alias(alias: u16) => alias.to_be_bytes(),
    0x26 user(name: &str, value: &str) => [string(name), string(value)].concat(),
    0x27 maximum_packet_size(bytes: u32) => bytes.to_be_bytes(),
}

/// The value of the first property with this identifier.
pub fn find(properties: &[Property], id: u8) -> Option<&[u8]> {
    properties.iter().find(|property| property.0 == id).map(|property| &property.1[..])
}

pub fn find_text(properties: &[Property], id: u8) -> Option<&str> {
    find(properties, id).map(|bytes| str::from_utf8(&bytes[2..]).unwrap())
}

pub(super) fn encode(properties: &[Property]) -> Vec<u8> {
    let block = properties.iter().flat_map(|Property(id, value)| [id].into_iter().chain(value));
    let block: Vec<u8> = block.copied().collect();
    [variable(block.len()), block].concat()
}

/// Panics at a property that a server must not send (MQTT-3.1.2-28, MQTT-4.12.0-6).
pub(super) fn decode(cursor: &mut Cursor) -> Vec<Property> {
    let length = cursor.variable();
    let (mut block, mut properties) = (Cursor(cursor.take(length)), Vec::new());
    while !block.0.is_empty() {
        let id = block.take(1)[0];
        let value = match id {
            0x01 => block.take(1).to_vec(),
            0x13 | 0x21..=0x23 => block.take(2).to_vec(),
            0x02 | 0x11 | 0x27 => block.take(4).to_vec(),
            0x0B => variable(block.variable()),
            0x03 | 0x08 | 0x09 | 0x12 | 0x1F => string(block.string()),
            0x26 => [string(block.string()), string(block.string())].concat(),
            _ => panic!("the broker sent the property {id:#04x}"),
        };
        properties.push(Property(id, value));
    }
    properties
}
