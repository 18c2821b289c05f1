//! The numbers and encodings of AMQP 0-9-1.

use anyhow::{Result, ensure};

use super::Fields;

pub const PROTOCOL_HEADER: &[u8] = b"AMQP\0\0\x09\x01";
pub const METHOD_FRAME: u8 = 1;
pub const HEADER_FRAME: u8 = 2;
pub const BODY_FRAME: u8 = 3;
pub const HEARTBEAT_FRAME: u8 = 8;
pub const FRAME_END: u8 = 0xce;
pub const FRAME_HEAD_BYTES: usize = 7;
/// The least that a broker may offer as its largest frame.
pub const MIN_FRAME_BYTES: u32 = 4096;
pub const CHANNEL: u16 = 1;
pub const EMPTY_TABLE: &[u8] = &[0; 4];
/// The reserved field that many methods begin with.
pub const RESERVED: &[u8] = &[0; 2];
/// The code 200, no text, and no method that failed.
pub const NORMAL_CLOSE: &[u8] = &[0, 200, 0, 0, 0, 0, 0];

// Flags, each of the methods that take it.
pub const PASSIVE: u8 = 1;
pub const DURABLE: u8 = 2;
pub const EXCLUSIVE: u8 = 4;
pub const NO_ACK: u8 = 2;
pub const MANDATORY: u8 = 1;
pub const MULTIPLE: u8 = 1;

/// A class and a method within it.
pub type Method = (u16, u16);
pub const CONNECTION_CLASS: u16 = 10;
pub const BASIC_CLASS: u16 = 60;
pub const CONNECTION_START: Method = (10, 10);
pub const CONNECTION_START_OK: Method = (10, 11);
pub const CONNECTION_TUNE: Method = (10, 30);
pub const CONNECTION_TUNE_OK: Method = (10, 31);
pub const CONNECTION_OPEN: Method = (10, 40);
pub const CONNECTION_OPEN_OK: Method = (10, 41);
pub const CONNECTION_CLOSE: Method = (10, 50);
pub const CONNECTION_CLOSE_OK: Method = (10, 51);
pub const CHANNEL_OPEN: Method = (20, 10);
pub const CHANNEL_OPEN_OK: Method = (20, 11);
pub const CHANNEL_CLOSE: Method = (20, 40);
pub const EXCHANGE_DECLARE: Method = (40, 10);
pub const EXCHANGE_DECLARE_OK: Method = (40, 11);
pub const EXCHANGE_DELETE: Method = (40, 20);
pub const EXCHANGE_DELETE_OK: Method = (40, 21);
pub const QUEUE_DECLARE: Method = (50, 10);
pub const QUEUE_DECLARE_OK: Method = (50, 11);
pub const QUEUE_BIND: Method = (50, 20);
pub const QUEUE_BIND_OK: Method = (50, 21);
pub const QUEUE_DELETE: Method = (50, 40);
pub const QUEUE_DELETE_OK: Method = (50, 41);
pub const BASIC_QOS: Method = (60, 10);
pub const BASIC_QOS_OK: Method = (60, 11);
pub const BASIC_CONSUME: Method = (60, 20);
pub const BASIC_CONSUME_OK: Method = (60, 21);
pub const BASIC_CANCEL: Method = (60, 30);
pub const BASIC_PUBLISH: Method = (60, 40);
pub const BASIC_RETURN: Method = (60, 50);
pub const BASIC_DELIVER: Method = (60, 60);
pub const BASIC_ACK: Method = (60, 80);
pub const BASIC_REJECT: Method = (60, 90);
pub const BASIC_NACK: Method = (60, 120);
pub const CONFIRM_SELECT: Method = (85, 10);
pub const CONFIRM_SELECT_OK: Method = (85, 11);
pub const TX_SELECT: Method = (90, 10);
pub const TX_SELECT_OK: Method = (90, 11);
pub const TX_COMMIT: Method = (90, 20);
pub const TX_COMMIT_OK: Method = (90, 21);

pub fn max_payload_bytes(frame_bytes: u32) -> usize {
    frame_bytes as usize - FRAME_HEAD_BYTES - 1
}

/// The kind and payload of the first frame, if it is whole.
#[inline]
pub fn read_frame(input: &[u8]) -> Result<Option<(u8, &[u8])>> {
    let Some((&[kind, _, _, size @ ..], rest)) = input.split_first_chunk::<FRAME_HEAD_BYTES>()
    else {
        return Ok(None);
    };
    let known = matches!(kind, METHOD_FRAME | HEADER_FRAME | BODY_FRAME | HEARTBEAT_FRAME);
    ensure!(known, "the broker sent something other than an AMQP 0-9-1 frame");
    let Some((payload, [end, ..])) = rest.split_at_checked(u32::from_be_bytes(size) as usize)
    else {
        return Ok(None);
    };
    ensure!(*end == FRAME_END, "the broker sent a frame without its end marker");
    Ok(Some((kind, payload)))
}

pub fn write_frame(
    kind: u8,
    channel: u16,
    out: &mut Vec<u8>,
    write_payload: impl FnOnce(&mut Vec<u8>),
) {
    let [high, low] = channel.to_be_bytes();
    out.extend_from_slice(&[kind, high, low, 0, 0, 0, 0]);
    let start = out.len();
    write_payload(out);
    let size = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&size.to_be_bytes());
    out.push(FRAME_END);
}

pub fn write_method((class, method): Method, fields: &[&[u8]], out: &mut Vec<u8>) {
    write_frame(METHOD_FRAME, if class == CONNECTION_CLASS { 0 } else { CHANNEL }, out, |out| {
        out.extend_from_slice(&class.to_be_bytes());
        out.extend_from_slice(&method.to_be_bytes());
        fields.iter().for_each(|field| out.extend_from_slice(field));
    });
}

pub fn method(method: Method, fields: &[&[u8]]) -> Vec<u8> {
    let mut frame = Vec::new();
    write_method(method, fields, &mut frame);
    frame
}

pub fn short_string(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}

pub fn long_string(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

pub fn read_short_string<'a>(fields: &mut Fields<'a>) -> Result<&'a [u8]> {
    let length = fields.u8()?;
    fields.bytes(length.into())
}

/// An entry of a table, with text for its value.
pub fn text_field(name: &str, value: &str) -> Vec<u8> {
    [&short_string(name)[..], b"S", &long_string(value.as_bytes())].concat()
}

pub fn integer_field(name: &str, value: i32) -> Vec<u8> {
    [&short_string(name)[..], b"I", &value.to_be_bytes()].concat()
}

pub fn table(fields: &[Vec<u8>]) -> Vec<u8> {
    long_string(&fields.concat())
}

pub fn start_ok(user: &str, password: &str) -> Vec<u8> {
    // Without these, a broker is silent about a wrong password and about a deleted queue.
    let capabilities = ["authentication_failure_close", "consumer_cancel_notify"];
    let capabilities =
        capabilities.map(|name| [&short_string(name)[..], b"t\x01"].concat()).concat();
    let properties =
        [&short_string("capabilities")[..], b"F", &long_string(&capabilities)].concat();
    let login = long_string(format!("\0{user}\0{password}").as_bytes());
    method(
        CONNECTION_START_OK,
        &[&long_string(&properties), &short_string("PLAIN"), &login, &short_string("en_US")],
    )
}

/// One channel, and no heartbeats.
pub fn tune_ok(frame_bytes: u32) -> Vec<u8> {
    method(CONNECTION_TUNE_OK, &[&CHANNEL.to_be_bytes(), &frame_bytes.to_be_bytes(), &[0, 0]])
}
