//! Packets as bytes. Encoding checks nothing, and decoding checks all that it can.

use super::property::{self, Property};
use crate::Raw;

pub const CONNACK: u8 = 0x20;
pub const PUBACK: u8 = 0x40;
pub const PUBREC: u8 = 0x50;
pub const PUBREL: u8 = 0x62;
pub const PUBCOMP: u8 = 0x70;
pub const SUBSCRIBE: u8 = 0x82;
pub const SUBACK: u8 = 0x90;
pub const UNSUBSCRIBE: u8 = 0xA2;
pub const UNSUBACK: u8 = 0xB0;
pub const PINGREQ: u8 = 0xC0;
pub const PINGRESP: u8 = 0xD0;
pub const DISCONNECT: u8 = 0xE0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V31 = 3,
    V311 = 4,
    V5 = 5,
}

impl Version {
    pub const ALL: [Self; 3] = [Self::V31, Self::V311, Self::V5];

    /// What is expected of this version.
    pub fn pick<T>(self, before_5: T, in_5: T) -> T {
        if self == Self::V5 { in_5 } else { before_5 }
    }

    pub fn properties(self, properties: &[Property]) -> Vec<u8> {
        self.pick(Vec::new(), property::encode(properties))
    }

    /// Each filter comes with its options, of which the low two bits are the QoS.
    pub fn subscribe(self, id: u16, filters: &[(&str, u8)], properties: &[Property]) -> Vec<u8> {
        let filters = filters.iter().flat_map(|&(filter, options)| [string(filter), vec![options]]);
        let filters = filters.collect::<Vec<_>>().concat();
        packet(SUBSCRIBE, &[&id.to_be_bytes(), &self.properties(properties), &filters])
    }

    pub fn unsubscribe(self, id: u16, filters: &[&str]) -> Vec<u8> {
        let filters: Vec<u8> = filters.iter().flat_map(string).collect();
        packet(UNSUBSCRIBE, &[&id.to_be_bytes(), &self.properties(&[]), &filters])
    }
}

pub fn packet(first_byte: u8, fields: &[&[u8]]) -> Vec<u8> {
    let body = fields.concat();
    [vec![first_byte], variable(body.len()), body].concat()
}

pub fn string(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let bytes = bytes.as_ref();
    [&u16::try_from(bytes.len()).unwrap().to_be_bytes(), bytes].concat()
}

pub fn variable(value: usize) -> Vec<u8> {
    match value {
        ..0x80 => vec![value as u8],
        _ => [vec![value as u8 | 0x80], variable(value >> 7)].concat(),
    }
}

/// A PUBLISH, or a will.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    pub topic: String,
    pub payload: Vec<u8>,
    pub qos: u8,
    pub retain: bool,
    pub dup: bool,
    pub id: u16,
    pub properties: Vec<Property>,
}

pub fn message(topic: &str, qos: u8, payload: impl AsRef<[u8]>) -> Message {
    let (topic, payload) = (topic.into(), payload.as_ref().into());
    Message { topic, payload, qos, id: qos.min(1).into(), ..Message::default() }
}

impl Message {
    pub fn retained(self) -> Self {
        Self { retain: true, ..self }
    }

    pub fn repeated(self) -> Self {
        Self { dup: true, ..self }
    }

    pub fn numbered(self, id: u16) -> Self {
        Self { id, ..self }
    }

    pub fn with(mut self, property: Property) -> Self {
        self.properties.push(property);
        self
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.payload).unwrap()
    }

    pub fn encode(&self, version: Version) -> Vec<u8> {
        let first_byte = 0x30 | u8::from(self.dup) << 3 | self.qos << 1 | u8::from(self.retain);
        let id = &self.id.to_be_bytes()[..if self.qos == 0 { 0 } else { 2 }];
        let properties = version.properties(&self.properties);
        packet(first_byte, &[&string(&self.topic), id, &properties, &self.payload])
    }
}

/// Any other packet from the broker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    pub first_byte: u8,
    pub id: u16,
    pub session_present: bool,
    pub codes: Vec<u8>,
    pub properties: Vec<Property>,
}

impl Reply {
    pub fn code(&self) -> u8 {
        self.codes.first().copied().unwrap_or(0)
    }

    pub fn reason_string(&self) -> Option<&str> {
        property::find_text(&self.properties, property::REASON_STRING)
    }
}

#[derive(Debug)]
pub enum Packet {
    Message(Message),
    Reply(Reply),
}

impl Packet {
    /// For an async test. `None` once the connection has ended.
    pub async fn read(raw: &mut Raw, version: Version) -> Option<Self> {
        let mut header = raw.try_read(2).await?;
        while header[header.len() - 1] >= 0x80 {
            header.extend(raw.try_read(1).await?);
        }
        let body = raw.try_read(Cursor(&header[1..]).variable()).await?;
        Some(Self::decode(header[0], &body, version))
    }

    /// Checks MQTT-2.1.3-1, MQTT-2.2.1-4, MQTT-2.2.2-1, MQTT-3.2.2-1 and MQTT-3.3.1-2.
    pub(super) fn decode(first_byte: u8, body: &[u8], version: Version) -> Self {
        let mut cursor = Cursor(body);
        let properties = |cursor: &mut Cursor| match version {
            Version::V5 => property::decode(cursor),
            _ => Vec::new(),
        };
        if first_byte >> 4 == 3 {
            let (dup, qos, retain) =
                (first_byte & 8 != 0, first_byte >> 1 & 3, first_byte & 1 != 0);
            let topic = str::from_utf8(cursor.string()).unwrap().into();
            let id = if qos == 0 { 0 } else { cursor.two_bytes() };
            assert!(if qos == 0 { !dup } else { qos < 3 && id != 0 }, "{first_byte:#04x}, {id}");
            let (properties, payload) = (properties(&mut cursor), cursor.0.into());
            return Self::Message(Message { topic, payload, qos, retain, dup, id, properties });
        }
        let mut reply = Reply { first_byte, ..Reply::default() };
        match first_byte {
            CONNACK => reply.session_present = [false, true][usize::from(cursor.take(1)[0])],
            PUBACK | PUBREC | PUBREL | PUBCOMP | SUBACK | UNSUBACK => reply.id = cursor.two_bytes(),
            PINGRESP => {}
            DISCONNECT if version == Version::V5 => {}
            _ => panic!("the broker sent a packet that starts with {first_byte:#04x}"),
        }
        if let SUBACK | UNSUBACK = first_byte {
            reply.properties = properties(&mut cursor);
            reply.codes = cursor.0.into();
        } else if first_byte == CONNACK || (version == Version::V5 && !cursor.0.is_empty()) {
            reply.codes = cursor.take(1).into();
            reply.properties = properties(&mut cursor);
        }
        assert!(cursor.0.is_empty() || cursor.0 == reply.codes, "left over in {body:?}");
        Self::Reply(reply)
    }
}

pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn take(&mut self, length: usize) -> &'a [u8] {
        self.0.split_off(..length).expect("a whole packet")
    }

    fn two_bytes(&mut self) -> u16 {
        u16::from_be_bytes(self.take(2).try_into().unwrap())
    }

    pub fn string(&mut self) -> &'a [u8] {
        let length = self.two_bytes();
        self.take(length.into())
    }

    pub fn variable(&mut self) -> usize {
        let byte = usize::from(self.take(1)[0]);
        if byte < 0x80 { byte } else { byte & 0x7F | self.variable() << 7 }
    }
}
