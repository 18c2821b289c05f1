//! AMQP 0-9-1, on one channel. Each subscriber has a durable queue, and acknowledges once for each read.

mod route;

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use self::route::{REJECTING_CONSUMER, Route};
use super::{Client, Decoded, Event, Identity, Request};
use crate::bench::body::{Bodies, Stamp};
use crate::bench::plan::Plan;
use crate::bench::workload::Feature;
use crate::codec::Fields;
use crate::codec::amqp::*;

pub struct Amqp {
    start_ok: Vec<u8>,
    open: Vec<u8>,
    prepare: Vec<Request>,
    consume: Vec<u8>,
    /// The method and header frames of a publish, for each queue in turn.
    templates: Vec<Vec<u8>>,
    next_template: usize,
    body_bytes: usize,
    max_payload_bytes: usize,
    /// Every publish up to this tag is confirmed, and so are those in `confirmed_early`.
    confirmed_tag: u64,
    confirmed_early: BTreeSet<u64>,
    transactional: bool,
    /// Publishes in the transaction that is open or being committed.
    uncommitted: u64,
    acknowledges: bool,
    /// Whether the arriving message has been rejected, to come again as a dead letter.
    rejected: bool,
    arriving_tag: u64,
    arriving_bytes: u64,
    unacknowledged_tag: Option<u64>,
    /// What has come of a body that takes several frames.
    long_body: Vec<u8>,
}

impl Amqp {
    pub fn new(plan: &Plan, identity: Identity) -> Self {
        let route = Route::new(plan, identity);
        Self {
            start_ok: start_ok(plan.user(), plan.password()),
            open: method(CONNECTION_OPEN, &[&short_string(plan.vhost()), RESERVED]),
            prepare: route.prepare(),
            consume: route.consume_backlog(),
            templates: route.templates(),
            next_template: 0,
            body_bytes: plan.shape.body_bytes as usize,
            max_payload_bytes: max_payload_bytes(MIN_FRAME_BYTES),
            confirmed_tag: 0,
            confirmed_early: BTreeSet::new(),
            transactional: plan.workload.feature == Some(Feature::Transactions),
            uncommitted: 0,
            acknowledges: plan.workload.qos > 0,
            rejected: false,
            arriving_tag: 0,
            arriving_bytes: 0,
            unacknowledged_tag: None,
            long_body: Vec::new(),
        }
    }

    fn on_method(&mut self, mut fields: Fields, out: &mut Vec<u8>) -> Result<Event<'static>> {
        match (fields.u16()?, fields.u16()?) {
            BASIC_DELIVER => {
                self.rejected = read_short_string(&mut fields)? == REJECTING_CONSUMER.as_bytes();
                self.arriving_tag = fields.u64()?;
                if self.rejected {
                    write_method(BASIC_REJECT, &[&self.arriving_tag.to_be_bytes(), &[0]], out);
                }
            }
            TX_COMMIT_OK => return Ok(Event::Confirmed(std::mem::take(&mut self.uncommitted))),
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
                out.extend(tune_ok(offered_bytes));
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
            | CONFIRM_SELECT_OK | EXCHANGE_DECLARE_OK | EXCHANGE_DELETE_OK | TX_SELECT_OK => {
                return Ok(Event::Reply);
            }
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
        if (body.len() as u64) < self.arriving_bytes || self.rejected {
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
        out.extend_from_slice(&self.templates[self.next_template]);
        self.next_template += 1;
        if self.next_template == self.templates.len() {
            self.next_template = 0;
        }
        self.uncommitted += u64::from(self.transactional);
        let mut start = 0;
        while start < self.body_bytes {
            let end = self.body_bytes.min(start + self.max_payload_bytes);
            write_frame(BODY_FRAME, CHANNEL, out, |out| bodies.write_part(stamp, start..end, out));
            start = end;
        }
    }

    fn decode<'a>(&'a mut self, input: &'a [u8], out: &mut Vec<u8>) -> Result<Decoded<'a>> {
        let Some((kind, payload)) = read_frame(input)? else { return Ok(None) };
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
        if self.is_committing() {
            write_method(TX_COMMIT, &[], out);
        }
    }

    fn is_committing(&self) -> bool {
        self.uncommitted > 0
    }

    fn logout(&self) -> Request {
        method(CONNECTION_CLOSE, &[NORMAL_CLOSE])
    }
}
