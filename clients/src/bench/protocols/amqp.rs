//! AMQP 0-9-1, on one channel. Each subscriber has a durable queue, and acknowledges once for each read.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::{Client, Decoded, Event, Fields, Identity, Request, Role};
use crate::bench::body::{Bodies, Stamp};
use crate::bench::plan::{Mode, Plan};

const PROTOCOL_HEADER: &[u8] = b"AMQP\0\0\x09\x01";
const METHOD_FRAME: u8 = 1;
const HEADER_FRAME: u8 = 2;
const BODY_FRAME: u8 = 3;
const HEARTBEAT_FRAME: u8 = 8;
const FRAME_END: u8 = 0xce;
const FRAME_HEAD_BYTES: usize = 7;
/// The least that a broker may offer as its largest frame.
const MIN_FRAME_BYTES: u32 = 4096;
const CHANNEL: u16 = 1;
const EMPTY_TABLE: &[u8] = &[0; 4];
/// The reserved field that many methods begin with.
const RESERVED: &[u8] = &[0; 2];

/// A class and a method within it.
type Method = (u16, u16);
const CONNECTION_CLASS: u16 = 10;
const BASIC_CLASS: u16 = 60;
const CONNECTION_START: Method = (10, 10);
const CONNECTION_START_OK: Method = (10, 11);
const CONNECTION_TUNE: Method = (10, 30);
const CONNECTION_TUNE_OK: Method = (10, 31);
const CONNECTION_OPEN: Method = (10, 40);
const CONNECTION_OPEN_OK: Method = (10, 41);
const CONNECTION_CLOSE: Method = (10, 50);
const CONNECTION_CLOSE_OK: Method = (10, 51);
const CHANNEL_OPEN: Method = (20, 10);
const CHANNEL_OPEN_OK: Method = (20, 11);
const CHANNEL_CLOSE: Method = (20, 40);
const QUEUE_DECLARE: Method = (50, 10);
const QUEUE_DECLARE_OK: Method = (50, 11);
const QUEUE_BIND: Method = (50, 20);
const QUEUE_BIND_OK: Method = (50, 21);
const QUEUE_DELETE: Method = (50, 40);
const QUEUE_DELETE_OK: Method = (50, 41);
const BASIC_QOS: Method = (60, 10);
const BASIC_QOS_OK: Method = (60, 11);
const BASIC_CONSUME: Method = (60, 20);
const BASIC_CONSUME_OK: Method = (60, 21);
const BASIC_PUBLISH: Method = (60, 40);
const BASIC_DELIVER: Method = (60, 60);
const BASIC_ACK: Method = (60, 80);
const BASIC_NACK: Method = (60, 120);
const CONFIRM_SELECT: Method = (85, 10);
const CONFIRM_SELECT_OK: Method = (85, 11);

const PASSIVE: u8 = 1;
const DURABLE: u8 = 2;
const NO_ACK: u8 = 2;
const MULTIPLE: u8 = 1;
/// The flag for the property `delivery-mode`, and its value.
const PERSISTENT: &[u8] = &[0x10, 0, 2];
const NO_PROPERTIES: &[u8] = &[0, 0];

pub struct Amqp {
    start_ok: Vec<u8>,
    open: Vec<u8>,
    prepare: Vec<Request>,
    consume: Vec<u8>,
    /// The method and header frames of a publish.
    template: Vec<u8>,
    body_bytes: usize,
    max_payload_bytes: usize,
    /// Every publish up to this tag is confirmed, and so are those in `confirmed_early`.
    confirmed_tag: u64,
    confirmed_early: BTreeSet<u64>,
    acknowledges: bool,
    arriving_tag: u64,
    arriving_bytes: u64,
    unacknowledged_tag: Option<u64>,
    /// A body that takes several frames, on its way in or out.
    long_body: Vec<u8>,
}

impl Amqp {
    pub fn new(plan: &Plan, identity: Identity) -> Self {
        let durable = plan.workload.qos > 0;
        let (queue, root) = (short_string(&identity.queue(plan)), identity.topic_root(plan, '.'));
        let route = if plan.uses_topics() {
            ["amq.topic", &root].map(short_string)
        } else {
            [vec![0], queue.clone()]
        };
        let body_bytes = u64::from(plan.shape.body_bytes);
        let mut template = method(BASIC_PUBLISH, &[RESERVED, &route.concat(), &[0]]);
        let properties = if durable { PERSISTENT } else { NO_PROPERTIES };
        let header = [&BASIC_CLASS.to_be_bytes(), RESERVED, &body_bytes.to_be_bytes(), properties];
        write_frame(HEADER_FRAME, CHANNEL, &mut template, |out| out.extend(header.concat()));
        Self {
            start_ok: start_ok(plan),
            open: method(CONNECTION_OPEN, &[&short_string(plan.vhost()), RESERVED]),
            prepare: prepare(plan, identity),
            consume: method(
                BASIC_CONSUME,
                &[RESERVED, &queue, &[0], &[if durable { 0 } else { NO_ACK }], EMPTY_TABLE],
            ),
            template,
            body_bytes: body_bytes as usize,
            max_payload_bytes: max_payload_bytes(MIN_FRAME_BYTES),
            confirmed_tag: 0,
            confirmed_early: BTreeSet::new(),
            acknowledges: durable,
            arriving_tag: 0,
            arriving_bytes: 0,
            unacknowledged_tag: None,
            long_body: Vec::new(),
        }
    }

    fn on_method(&mut self, mut fields: Fields, out: &mut Vec<u8>) -> Result<Event<'static>> {
        match (fields.u16()?, fields.u16()?) {
            BASIC_DELIVER => {
                read_short_string(&mut fields)?;
                self.arriving_tag = fields.u64()?;
            }
            BASIC_ACK => {
                return self
                    .on_confirm(fields.u64()?, fields.u8()? & MULTIPLE != 0)
                    .map(Event::Confirmed);
            }
            BASIC_NACK => bail!("the broker refused message {}", fields.u64()?),
            CONNECTION_START => out.extend_from_slice(&self.start_ok),
            CONNECTION_TUNE => {
                fields.u16()?;
                let offered_bytes = u32::from_be_bytes(fields.array()?);
                let frame_bytes =
                    if offered_bytes == 0 { u32::MAX } else { offered_bytes.max(MIN_FRAME_BYTES) };
                self.max_payload_bytes = max_payload_bytes(frame_bytes);
                let no_heartbeat = &[0, 0];
                let tuning =
                    [&CHANNEL.to_be_bytes()[..], &offered_bytes.to_be_bytes(), no_heartbeat];
                write_method(CONNECTION_TUNE_OK, &tuning, out);
                out.extend_from_slice(&self.open);
            }
            CONNECTION_CLOSE | CHANNEL_CLOSE => {
                let code = fields.u16()?;
                bail!(
                    "the broker said {code} {:?}",
                    String::from_utf8_lossy(read_short_string(&mut fields)?)
                );
            }
            CONNECTION_OPEN_OK | CONNECTION_CLOSE_OK | CHANNEL_OPEN_OK | QUEUE_DECLARE_OK
            | QUEUE_BIND_OK | QUEUE_DELETE_OK | BASIC_QOS_OK | BASIC_CONSUME_OK
            | CONFIRM_SELECT_OK => return Ok(Event::Reply),
            (class, method) => bail!("the broker sent an unexpected AMQP method, {class}.{method}"),
        }
        Ok(Event::Nothing)
    }

    /// Counts the publishes that a confirm covers for the first time. Confirms may come in any order.
    fn on_confirm(&mut self, tag: u64, multiple: bool) -> Result<u64> {
        let repeated =
            tag <= self.confirmed_tag || (!multiple && self.confirmed_early.contains(&tag));
        ensure!(!repeated, "the broker confirmed message {tag} twice");
        if !multiple && tag != self.confirmed_tag + 1 {
            self.confirmed_early.insert(tag);
            return Ok(1);
        }
        let mut count = tag - self.confirmed_tag;
        self.confirmed_tag = tag;
        while let Some(&early) =
            self.confirmed_early.first().filter(|&&early| early - 1 <= self.confirmed_tag)
        {
            self.confirmed_early.pop_first();
            count -= u64::from(early <= tag);
            self.confirmed_tag = self.confirmed_tag.max(early);
        }
        Ok(count)
    }

    fn on_body<'a>(&'a mut self, mut body: &'a [u8]) -> Result<Event<'a>> {
        if !self.long_body.is_empty() || (body.len() as u64) < self.arriving_bytes {
            self.long_body.extend_from_slice(body);
            body = &self.long_body;
        }
        ensure!(
            body.len() as u64 <= self.arriving_bytes,
            "the broker sent more of a body than it announced"
        );
        if (body.len() as u64) < self.arriving_bytes {
            return Ok(Event::Nothing);
        }
        self.unacknowledged_tag = self.acknowledges.then_some(self.arriving_tag);
        Ok(Event::Delivery(body))
    }
}

impl Client for Amqp {
    fn login(&self) -> Request {
        PROTOCOL_HEADER.into()
    }

    fn prepare(&self) -> Vec<Request> {
        self.prepare.clone()
    }

    fn consume(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.consume);
    }

    fn publish(&mut self, stamp: Stamp, bodies: &Bodies, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.template);
        if self.body_bytes <= self.max_payload_bytes {
            return write_frame(BODY_FRAME, CHANNEL, out, |out| bodies.write(stamp, out));
        }
        self.long_body.clear();
        bodies.write(stamp, &mut self.long_body);
        for part in self.long_body.chunks(self.max_payload_bytes) {
            write_frame(BODY_FRAME, CHANNEL, out, |out| out.extend_from_slice(part));
        }
    }

    fn decode<'a>(&'a mut self, input: &'a [u8], out: &mut Vec<u8>) -> Result<Decoded<'a>> {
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
        let event = match kind {
            METHOD_FRAME => self.on_method(Fields(payload), out)?,
            HEADER_FRAME => {
                let mut fields = Fields(payload);
                let _class_and_weight = fields.bytes(4)?;
                self.arriving_bytes = fields.u64()?;
                self.long_body.clear();
                if self.arriving_bytes == 0 { self.on_body(&[])? } else { Event::Nothing }
            }
            BODY_FRAME => self.on_body(payload)?,
            _ => Event::Nothing,
        };
        Ok(Some((FRAME_HEAD_BYTES + payload.len() + 1, event)))
    }

    fn end_batch(&mut self, out: &mut Vec<u8>) {
        if let Some(tag) = self.unacknowledged_tag.take() {
            write_method(BASIC_ACK, &[&tag.to_be_bytes(), &[MULTIPLE]], out);
        }
    }

    fn logout(&self) -> Request {
        let no_failed_method = &[0; 4];
        method(CONNECTION_CLOSE, &[&200u16.to_be_bytes(), &short_string(""), no_failed_method])
    }
}

fn start_ok(plan: &Plan) -> Vec<u8> {
    // Without this capability, a broker answers a wrong password by hanging up in silence.
    let capabilities = [&short_string("authentication_failure_close")[..], b"t\x01"].concat();
    let properties =
        [&short_string("capabilities")[..], b"F", &long_string(&capabilities)].concat();
    let login = long_string(format!("\0{}\0{}", plan.user(), plan.password()).as_bytes());
    method(
        CONNECTION_START_OK,
        &[&long_string(&properties), &short_string("PLAIN"), &login, &short_string("en_US")],
    )
}

fn prepare(plan: &Plan, identity: Identity) -> Vec<Request> {
    let (queue, durable) = (short_string(&identity.queue(plan)), plan.workload.qos > 0);
    let mut requests = vec![method(CHANNEL_OPEN, &[&[0]])];
    match identity.role {
        Role::Publisher => requests.extend(durable.then(|| method(CONFIRM_SELECT, &[&[0]]))),
        Role::Subscriber => {
            let flags = if let Mode::Drain(_) = plan.mode { PASSIVE } else { DURABLE };
            requests.push(method(QUEUE_DECLARE, &[RESERVED, &queue, &[flags], EMPTY_TABLE]));
            if plan.uses_topics() {
                let binding = ["amq.topic", &format!("{}.#", identity.topic_root(plan, '.'))]
                    .map(short_string);
                requests.push(method(
                    QUEUE_BIND,
                    &[RESERVED, &queue, &binding.concat(), &[0], EMPTY_TABLE],
                ));
            }
            requests.extend(
                durable.then(|| {
                    method(BASIC_QOS, &[&[0; 4], &plan.shape.prefetch.to_be_bytes(), &[0]])
                }),
            );
        }
        Role::Remover => requests.push(method(QUEUE_DELETE, &[RESERVED, &queue, &[0]])),
    }
    requests
}

fn max_payload_bytes(frame_bytes: u32) -> usize {
    frame_bytes as usize - FRAME_HEAD_BYTES - 1
}

fn write_frame(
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

fn write_method((class, method): Method, fields: &[&[u8]], out: &mut Vec<u8>) {
    write_frame(METHOD_FRAME, if class == CONNECTION_CLASS { 0 } else { CHANNEL }, out, |out| {
        out.extend_from_slice(&class.to_be_bytes());
        out.extend_from_slice(&method.to_be_bytes());
        fields.iter().for_each(|field| out.extend_from_slice(field));
    });
}

fn method(method: Method, fields: &[&[u8]]) -> Vec<u8> {
    let mut frame = Vec::new();
    write_method(method, fields, &mut frame);
    frame
}

fn short_string(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}

fn long_string(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn read_short_string<'a>(fields: &mut Fields<'a>) -> Result<&'a [u8]> {
    let length = fields.u8()?;
    fields.bytes(length.into())
}
