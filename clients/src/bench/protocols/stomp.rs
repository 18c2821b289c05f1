//! STOMP 1.2. One subscriber reads a `/queue/`; several share one `/topic/`, since brokers differ in their wildcards.

use std::ops::Range;

use anyhow::{Context, Result, bail};

use super::{Client, Decoded, Event, Identity, Request, Role, write_digits};
use crate::bench::body::{Bodies, Stamp};
use crate::bench::plan::Plan;
use crate::codec::stomp::{Frame, connect};

/// The receipt id of every frame but SEND, whose ids are numbers.
const REPLY_RECEIPT: &str = "reply";
/// Enough to keep the ids in the largest window distinct.
const RECEIPT_DIGITS: usize = 5;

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
        Self {
            connect: connect(plan.vhost(), plan.user(), plan.password()),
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
