//! AMQP 0-9-1 on one channel. Every publish is mandatory and confirmed.

pub mod properties;

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use bytes::Buf;

use super::link::Link;
use super::{Login, Message, Options, Session, Url};
use crate::codec::Fields;
use crate::codec::amqp::*;

const WINDOW: usize = 1_024;
const FRAME_BYTES: u32 = 128 << 10;

/// A message with its properties as they were on the wire.
#[derive(Default)]
pub struct Delivery {
    tag: u64,
    key: String,
    pub properties: Vec<u8>,
    pub body: Vec<u8>,
}

pub struct Amqp {
    link: Link,
    exchange: Vec<u8>,
    max_payload_bytes: usize,
    /// The arguments of the method that answers the last request.
    reply: Option<Vec<u8>>,
    published: u64,
    unconfirmed: BTreeSet<u64>,
    /// With the length that its header announced.
    arriving: (Delivery, u64),
    deliveries: VecDeque<Delivery>,
    /// The tag of the message that was last received, until that is acknowledged.
    unacknowledged: Option<u64>,
}

impl Amqp {
    pub fn connect(url: &Url, options: &Options, exchange: &str) -> Result<Self> {
        let mut client = Self {
            exchange: name(exchange)?,
            link: Link::open(url, options)?,
            max_payload_bytes: 0,
            reply: None,
            published: 0,
            unconfirmed: BTreeSet::new(),
            arriving: Default::default(),
            deliveries: VecDeque::new(),
            unacknowledged: None,
        };
        client.log_in(url).with_context(|| format!("cannot log in to {url}"))?;
        Ok(client)
    }

    fn log_in(&mut self, url: &Url) -> Result<()> {
        let Login { user, password } = url.login_or_guest();
        self.link.output.extend_from_slice(PROTOCOL_HEADER);
        self.await_reply()?;
        self.link.output.extend(start_ok(&user, &password));
        let tune = self.await_reply()?;
        let mut offer = Fields(&tune);
        let (_channels, offered_bytes) = (offer.u16()?, u32::from_be_bytes(offer.array()?));
        let frame_bytes = match offered_bytes {
            0 => FRAME_BYTES,
            offered => offered.clamp(MIN_FRAME_BYTES, FRAME_BYTES),
        };
        self.max_payload_bytes = max_payload_bytes(frame_bytes);
        self.link.output.extend(tune_ok(frame_bytes));
        self.call(CONNECTION_OPEN, &[&name(url.path.as_deref().unwrap_or("/"))?, RESERVED])?;
        self.call(CHANNEL_OPEN, &[&[0]])?;
        self.call(CONFIRM_SELECT, &[&[0]]).map(drop)
    }

    /// How many messages are ready in a queue, which must exist.
    pub fn count(&mut self, queue: &str) -> Result<u64> {
        let reply =
            self.call(QUEUE_DECLARE, &[RESERVED, &name(queue)?, &[PASSIVE], EMPTY_TABLE])?;
        let mut fields = Fields(&reply);
        read_short_string(&mut fields)?;
        Ok(u32::from_be_bytes(fields.array()?).into())
    }

    pub fn forward(&mut self, key: &str, properties: &[u8], body: &[u8]) -> Result<()> {
        self.await_until(|client| client.unconfirmed.len() < WINDOW)?;
        let out = &mut self.link.output;
        write_method(BASIC_PUBLISH, &[RESERVED, &self.exchange, &name(key)?, &[MANDATORY]], out);
        let length = (body.len() as u64).to_be_bytes();
        let header = [&BASIC_CLASS.to_be_bytes()[..], RESERVED, &length, properties].concat();
        write_frame(HEADER_FRAME, CHANNEL, out, |out| out.extend(header));
        for part in body.chunks(self.max_payload_bytes) {
            write_frame(BODY_FRAME, CHANNEL, out, |out| out.extend_from_slice(part));
        }
        self.published += 1;
        self.unconfirmed.insert(self.published);
        Ok(())
    }

    pub fn next_delivery(&mut self, deadline: Option<Instant>) -> Result<Option<Delivery>> {
        loop {
            if let Some(delivery) = self.deliveries.pop_front() {
                self.unacknowledged = Some(delivery.tag);
                return Ok(Some(delivery));
            }
            if !self.handle_frame()? && !self.link.read_until(deadline)? {
                return Ok(None);
            }
        }
    }

    pub fn has_delivery(&self) -> bool {
        !self.deliveries.is_empty()
    }

    fn call(&mut self, request: Method, fields: &[&[u8]]) -> Result<Vec<u8>> {
        write_method(request, fields, &mut self.link.output);
        self.await_reply()
    }

    fn await_reply(&mut self) -> Result<Vec<u8>> {
        self.await_until(|client| client.reply.is_some())?;
        Ok(self.reply.take().unwrap_or_default())
    }

    fn await_until(&mut self, condition: impl Fn(&Self) -> bool) -> Result<()> {
        while !condition(self) {
            if !self.handle_frame()? {
                self.link.read_answer()?;
            }
        }
        Ok(())
    }

    /// Says whether a whole one had been read.
    fn handle_frame(&mut self) -> Result<bool> {
        let Some((kind, payload)) = read_frame(&self.link.input)? else { return Ok(false) };
        let payload_bytes = payload.len();
        let frame = self.link.input.split_to(FRAME_HEAD_BYTES + payload_bytes);
        self.link.input.advance(size_of_val(&FRAME_END));
        let mut fields = Fields(&frame[FRAME_HEAD_BYTES..]);
        let (delivery, announced_bytes) = &mut self.arriving;
        match kind {
            METHOD_FRAME => return self.handle_method(fields).map(|()| true),
            HEADER_FRAME => {
                let _class_and_weight = fields.bytes(4)?;
                *announced_bytes = fields.u64()?;
                delivery.properties = fields.0.into();
            }
            BODY_FRAME => delivery.body.extend_from_slice(fields.0),
            _ => return Ok(true),
        }
        if delivery.body.len() as u64 >= *announced_bytes {
            self.deliveries.push_back(std::mem::take(delivery));
        }
        Ok(true)
    }

    fn handle_method(&mut self, mut fields: Fields) -> Result<()> {
        let text = |fields: &mut Fields| {
            read_short_string(fields).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
        };
        match (fields.u16()?, fields.u16()?) {
            BASIC_DELIVER => {
                let (_consumer, tag) = (text(&mut fields)?, fields.u64()?);
                let (_redelivered, _exchange) = (fields.u8()?, text(&mut fields)?);
                self.arriving.0 = Delivery { tag, key: text(&mut fields)?, ..Delivery::default() };
            }
            BASIC_ACK => match (fields.u64()?, fields.u8()? & MULTIPLE) {
                (tag, MULTIPLE) => self.unconfirmed.retain(|&other| other > tag),
                (tag, _) => _ = self.unconfirmed.remove(&tag),
            },
            BASIC_NACK => bail!("the broker refused a message; its queue may be full"),
            BASIC_RETURN => {
                let (_code, _reason) = (fields.u16()?, text(&mut fields)?);
                match (text(&mut fields)?, text(&mut fields)?) {
                    (exchange, key) if exchange.is_empty() => bail!("there is no queue {key:?}"),
                    (exchange, key) => bail!("exchange {exchange:?} routes {key:?} to no queue"),
                }
            }
            BASIC_CANCEL => bail!("the broker ended the subscription; its queue may be gone"),
            CONNECTION_CLOSE | CHANNEL_CLOSE => {
                bail!("the broker said {} {}", fields.u16()?, text(&mut fields)?)
            }
            _ => self.reply = Some(fields.0.into()),
        }
        Ok(())
    }
}

impl Session for Amqp {
    fn publish(&mut self, message: &Message) -> Result<()> {
        self.forward(&message.topic, &properties::of(message)?, &message.body)
    }

    fn await_confirms(&mut self) -> Result<()> {
        self.await_until(|client| client.unconfirmed.is_empty())
    }

    /// Consumes the queue `topic`; or with an exchange, a queue of its own that is bound by it.
    fn subscribe(&mut self, topic: &str, prefetch: u16) -> Result<()> {
        let (mut queue, unnamed) = (name(topic)?, name("")?);
        if self.exchange != unnamed {
            let reply =
                self.call(QUEUE_DECLARE, &[RESERVED, &unnamed, &[EXCLUSIVE], EMPTY_TABLE])?;
            let own = name(str::from_utf8(read_short_string(&mut Fields(&reply))?)?)?;
            let (exchange, key) = (self.exchange.clone(), std::mem::replace(&mut queue, own));
            self.call(QUEUE_BIND, &[RESERVED, &queue, &exchange, &key, &[0], EMPTY_TABLE])?;
        }
        let any_size = &[0; 4];
        self.call(BASIC_QOS, &[any_size, &prefetch.to_be_bytes(), &[0]])?;
        self.call(BASIC_CONSUME, &[RESERVED, &queue, &unnamed, &[0], EMPTY_TABLE]).map(drop)
    }

    fn receive(&mut self, deadline: Option<Instant>) -> Result<Option<Message>> {
        let Some(delivery) = self.next_delivery(deadline)? else { return Ok(None) };
        let message = properties::describe(&delivery.properties)?;
        Ok(Some(Message { topic: delivery.key, body: delivery.body, ..message }))
    }

    /// It covers those that were received before it, too.
    fn acknowledge(&mut self) -> Result<()> {
        if let Some(tag) = self.unacknowledged.take() {
            write_method(BASIC_ACK, &[&tag.to_be_bytes(), &[MULTIPLE]], &mut self.link.output);
        }
        Ok(())
    }

    /// Without the channel's own close, RabbitMQ may drop the last acknowledgements.
    fn close(&mut self) -> Result<()> {
        self.call(CHANNEL_CLOSE, &[NORMAL_CLOSE])?;
        self.call(CONNECTION_CLOSE, &[NORMAL_CLOSE]).map(drop)
    }
}

fn name(text: &str) -> Result<Vec<u8>> {
    ensure!(text.len() <= u8::MAX.into(), "AMQP takes at most 255 bytes for {text:?}");
    Ok(short_string(text))
}
