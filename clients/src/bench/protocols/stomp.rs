//! STOMP 1.2. One subscriber reads a `/queue/`; several share one `/topic/`, since brokers differ in their wildcards.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use memchr::memchr;

use super::{Client, Decoded, Event, Identity, Request, Role, write_digits};
use crate::bench::body::{Bodies, Stamp};
use crate::bench::plan::Plan;

/// The receipt id of every frame but SEND, whose ids are numbers.
const REPLY_RECEIPT: &str = "reply";
/// Enough to keep the ids in the largest window distinct.
const RECEIPT_DIGITS: usize = 5;
/// The most that is searched for the end of a frame's headers, or of a body that has no `content-length`.
const MAX_SEARCH_BYTES: usize = 64 * 1024;

pub struct Stomp {
    connect: Request,
    /// A SUBSCRIBE short of its blank line.
    subscribe: Option<String>,
    uses_topic: bool,
    durable: bool,
    /// A SEND up to its body, and where in that the receipt id is.
    template: Vec<u8>,
    receipt: Range<usize>,
}

impl Stomp {
    pub fn new(plan: &Plan, identity: Identity) -> Self {
        let (durable, uses_topic, prefetch) =
            (plan.workload.qos > 0, plan.uses_topics(), plan.shape.prefetch);
        let destination = if uses_topic {
            format!("destination:/topic/{}", identity.topic_root(plan, '.'))
        } else {
            format!("destination:/queue/{}", identity.queue(plan))
        };
        let mut subscribe = format!("SUBSCRIBE\nid:0\n{destination}\n");
        let mut send = format!("SEND\n{destination}\ncontent-length:{}", plan.shape.body_bytes);
        let mut receipt = 0..0;
        if durable {
            subscribe += &format!("ack:client-individual\nprefetch-count:{prefetch}\n");
            subscribe += &format!("activemq.prefetchSize:{prefetch}\n");
            send += "\npersistent:true\nreceipt:";
            receipt = send.len()..send.len() + RECEIPT_DIGITS;
            send += &"0".repeat(RECEIPT_DIGITS);
        } else {
            subscribe += "ack:auto\n";
        }
        let login =
            format!("host:{}\nlogin:{}\npasscode:{}", plan.vhost(), plan.user(), plan.password());
        Self {
            connect: format!("CONNECT\naccept-version:1.2\n{login}\n\n\0").into(),
            subscribe: (identity.role == Role::Subscriber).then_some(subscribe),
            uses_topic,
            durable,
            template: (send + "\n\n").into(),
            receipt,
        }
    }
}

impl Client for Stomp {
    fn login(&self) -> Request {
        self.connect.clone()
    }

    /// A topic keeps nothing, so its subscriptions must stand before the first publish.
    fn prepare(&self) -> Vec<Request> {
        let subscribe = self.subscribe.iter().filter(|_| self.uses_topic);
        subscribe.map(|headers| format!("{headers}receipt:{REPLY_RECEIPT}\n\n\0").into()).collect()
    }

    fn consume(&self, out: &mut Vec<u8>) {
        if let Some(headers) = self.subscribe.as_ref().filter(|_| !self.uses_topic) {
            out.extend_from_slice(format!("{headers}\n\0").as_bytes());
        }
    }

    fn publish(&mut self, stamp: Stamp, bodies: &Bodies, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&self.template);
        write_digits(&mut out[start..][self.receipt.clone()], stamp.sequence);
        bodies.write(stamp, out);
        out.push(0);
    }

    fn decode<'a>(&'a mut self, input: &'a [u8], out: &mut Vec<u8>) -> Result<Decoded<'a>> {
        if let [b'\n' | b'\r', ..] = input {
            return Ok(Some((1, Event::Nothing)));
        }
        let Some((frame_bytes, frame)) = Frame::parse(input)? else { return Ok(None) };
        let event = match frame.command {
            b"MESSAGE" => {
                if self.durable {
                    // The id goes back escaped just as it came.
                    out.extend_from_slice(b"ACK\nid:");
                    out.extend_from_slice(
                        frame.ack.context("the broker sent a MESSAGE without an ack header")?,
                    );
                    out.extend_from_slice(b"\n\n\0");
                }
                Event::Delivery(frame.body)
            }
            b"RECEIPT" if frame.receipt_id != Some(REPLY_RECEIPT.as_bytes()) => Event::Confirmed(1),
            b"RECEIPT" | b"CONNECTED" => Event::Reply,
            b"ERROR" => {
                let detail = frame.body.split(|&byte| byte == b'\n').next();
                let [message, detail] = [frame.message, detail].map(Option::unwrap_or_default);
                bail!(
                    "the broker said {:?} {:?}",
                    String::from_utf8_lossy(message),
                    String::from_utf8_lossy(detail)
                );
            }
            other => bail!(
                "the broker sent an unexpected STOMP frame, {:?}",
                String::from_utf8_lossy(other)
            ),
        };
        Ok(Some((frame_bytes, event)))
    }

    fn logout(&self) -> Request {
        format!("DISCONNECT\nreceipt:{REPLY_RECEIPT}\n\n\0").into()
    }
}

/// A frame, with only the headers that matter here. Of a repeated header, the first counts.
#[derive(Default)]
struct Frame<'a> {
    command: &'a [u8],
    content_length: Option<&'a [u8]>,
    ack: Option<&'a [u8]>,
    receipt_id: Option<&'a [u8]>,
    message: Option<&'a [u8]>,
    body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The first frame and its length, if it is whole.
    fn parse(input: &'a [u8]) -> Result<Option<(usize, Self)>> {
        let mut frame = Self::default();
        let mut position = 0;
        loop {
            let Some(end) = find(b'\n', input, position)? else { return Ok(None) };
            let line = &input[position..end];
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            match line {
                _ if position == 0 => frame.command = line,
                [] => break position = end + 1,
                _ => frame.note_header(line),
            }
            position = end + 1;
        }
        let rest = &input[position..];
        let body_bytes = match frame.content_length {
            Some(digits) => {
                let length = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
                Some(length.context("the broker sent a content-length that is not a number")?)
            }
            None => find(0, rest, 0)?,
        };
        let Some((body, [end, ..])) = body_bytes.and_then(|bytes| rest.split_at_checked(bytes))
        else {
            return Ok(None);
        };
        ensure!(*end == 0, "the broker sent a body longer than its content-length");
        Ok(Some((position + body.len() + 1, Self { body, ..frame })))
    }

    #[inline]
    fn note_header(&mut self, line: &'a [u8]) {
        self.content_length = self.content_length.or_else(|| line.strip_prefix(b"content-length:"));
        self.ack = self.ack.or_else(|| line.strip_prefix(b"ack:"));
        self.receipt_id = self.receipt_id.or_else(|| line.strip_prefix(b"receipt-id:"));
        self.message = self.message.or_else(|| line.strip_prefix(b"message:"));
    }
}

/// The position of the first `byte` at or after `from`.
fn find(byte: u8, input: &[u8], from: usize) -> Result<Option<usize>> {
    let found = memchr(byte, &input[from..input.len().min(MAX_SEARCH_BYTES)]);
    ensure!(
        found.is_some() || input.len() < MAX_SEARCH_BYTES,
        "the broker sent a STOMP frame with no end in sight"
    );
    Ok(found.map(|offset| from + offset))
}
