//! Writes a message: the method that carries it, its content header and its body frames.

use amq_protocol::protocol::basic;
use troika_broker::{Delivery, Envelope, Message, STREAM_OFFSET, Spelling, Table, Value};

use crate::convert::{write_header, write_properties};
use crate::wire::frame::{self, MAX_SHORT_STRING_BYTES, write_short_string};
use crate::wire::{MethodId, RawProperties, insert_integer_header, table};
use crate::{DIALECT_ID, Link};

const NO_ROUTE: (u16, &[u8]) = (312, b"NO_ROUTE");
/// The class, the weight and the body's size, which come before the properties.
const HEADER_START_BYTES: usize = 12;

#[derive(Clone, Copy)]
pub struct ContentWriter {
    pub channel: u16,
    pub max_payload_bytes: usize,
}

impl ContentWriter {
    #[inline]
    pub fn deliver(self, consumer_tag: &str, delivery: &Delivery, link: &mut Link) {
        let envelope = delivery.message.envelope();
        MethodId::DELIVER.write(link.output(), self.channel, |out| {
            write_short_string(out, consumer_tag.as_bytes());
            write_tag(out, delivery);
            write_route(out, &envelope);
        });
        let added = broker_headers(delivery, &envelope);
        self.content(&delivery.message, added, delivery.stream_offset(), link);
    }

    pub fn get_ok(self, delivery: &Delivery, remaining: u32, link: &mut Link) {
        let envelope = delivery.message.envelope();
        MethodId::GET_OK.write(link.output(), self.channel, |out| {
            write_tag(out, delivery);
            write_route(out, &envelope);
            out.extend_from_slice(&remaining.to_be_bytes());
        });
        self.content(&delivery.message, broker_headers(delivery, &envelope), None, link);
    }

    pub fn give_back(self, message: &Message, link: &mut Link) {
        MethodId::RETURN.write(link.output(), self.channel, |out| {
            out.extend_from_slice(&NO_ROUTE.0.to_be_bytes());
            write_short_string(out, NO_ROUTE.1);
            write_route(out, &message.envelope());
        });
        self.content(message, Table::new(), None, link);
    }

    #[inline]
    fn content(self, message: &Message, mut added: Table, offset: Option<u64>, link: &mut Link) {
        let (envelope, body) = message.parts();
        let foreign = (envelope.origin != DIALECT_ID).then(|| link.properties(message));
        let mut complete = envelope.key.len() <= MAX_SHORT_STRING_BYTES;
        frame::write(link.output(), frame::HEADER, self.channel, |out| {
            out.extend_from_slice(&(u32::from(basic::CLASS_ID) << 16).to_be_bytes());
            out.extend_from_slice(&(body.len() as u64).to_be_bytes());
            let start = out.len();
            match &foreign {
                None => out.extend_from_slice(envelope.properties),
                Some(properties) => complete &= write_properties(properties, &envelope, out),
            }
            let room = self.max_payload_bytes - HEADER_START_BYTES;
            if let Some(offset) = offset
                && (!insert_integer_header(out, start, STREAM_OFFSET, offset)
                    || out.len() - start > room)
            {
                added.insert(0, (STREAM_OFFSET.into(), Value::Integer(offset as i64)));
            }
            if !added.is_empty() || out.len() - start > room {
                let properties = out.split_off(start);
                complete &= amend(&properties, &added, room, out);
            }
        });
        if !complete {
            link.count_inexpressible("a routing key or a property was too long for AMQP");
        }
        let mut start = 0;
        while start < body.len() {
            let end = body.len().min(start + self.max_payload_bytes);
            frame::write_start(link.output(), frame::BODY, self.channel, end - start);
            link.write_body(message, start..end);
            frame::write_end(link.output());
            start = end;
        }
    }
}

#[inline]
fn write_tag(out: &mut Vec<u8>, delivery: &Delivery) {
    out.extend_from_slice(&delivery.tag.to_be_bytes());
    out.push(delivery.redelivered.into());
}

#[inline]
fn write_route(out: &mut Vec<u8>, envelope: &Envelope<'_>) {
    write_short_string(out, envelope.exchange);
    let mut key = envelope.key;
    if key.len() > MAX_SHORT_STRING_BYTES {
        let start = key[..MAX_SHORT_STRING_BYTES].utf8_chunks().next();
        key = start.map_or(&[], |whole_characters| whole_characters.valid().as_bytes());
    }
    out.push(key.len() as u8);
    envelope.spelling.respell(key, Spelling::Dots, out);
}

/// What the broker has to say about a delivery. Usually nothing.
#[inline]
fn broker_headers(delivery: &Delivery, envelope: &Envelope<'_>) -> Table {
    let mut headers = Table::new();
    if delivery.returns > 0 {
        headers.push(("x-delivery-count".into(), Value::Integer(delivery.returns.into())));
    }
    if delivery.retained {
        headers.push(("x-retained".into(), Value::Bool(true)));
    }
    if envelope.key.len() > MAX_SHORT_STRING_BYTES {
        let key = envelope.spelling.respelled(envelope.key, Spelling::Dots);
        headers.push(("x-routing-key".into(), Value::Text(key)));
    }
    headers
}

/// Appends `properties` with `added` in place of any headers of the same names. A content header
/// cannot be split, so headers that do not fit in `room` are left out: returns whether all fit.
#[cold]
fn amend(properties: &[u8], added: &Table, room: usize, out: &mut Vec<u8>) -> bool {
    let mut ours = Vec::new();
    for (name, value) in added {
        write_header(&mut ours, name, value);
    }
    let properties = RawProperties::parse(properties).unwrap_or_default();
    let theirs = table::entries(properties.headers())
        .filter(|(name, _)| added.iter().all(|(taken, _)| taken.as_bytes() != *name));
    let room = room.saturating_sub(properties.with_headers(&[]).to_bytes().len());
    let (mut headers, mut complete) = (Vec::new(), true);
    for (name, value) in table::entries(&ours).chain(theirs) {
        if headers.len() + 1 + name.len() + value.0.len() <= room {
            table::write_entry(&mut headers, name, value);
        } else {
            complete = false;
        }
    }
    properties.with_headers(&headers).write(out);
    complete
}
