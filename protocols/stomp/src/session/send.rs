//! SEND.

use std::borrow::Cow;
use std::time::{SystemTime, UNIX_EPOCH};

use troika_broker::{
    Command, Envelope, Identity, IfUnroutable, Message, Publish, PublishExtras, TransactionStep,
};

use super::{Link, Requests, Session, queue_headers};
use crate::destination::{Destination, Purpose};
use crate::fault::{Fault, Quoted, fault};
use crate::properties::{DIALECT, PUBLISHERS_ID, is_reserved};
use crate::wire::{Frame, Version};

/// One frame with long headers must not make its connection large for good.
const KEPT_BUFFER_BYTES: usize = 2 << 10;
const MILLISECONDS: &str = "a whole number of milliseconds";

/// What a SEND asks of the broker, beyond carrying it. Most ask nothing.
#[derive(Default)]
struct Instructions {
    retain: bool,
    priority: u8,
    time_to_live_ms: Option<u64>,
    delay_ms: u64,
    has_expired: bool,
}

impl Session {
    #[inline]
    pub(super) fn send(
        &mut self,
        frame: &Frame<'_>,
        requests: &mut Requests<'_>,
    ) -> Result<(), Fault> {
        let text = frame.require("destination", "says where to, such as /queue/jobs")?;
        let destination = Destination::parse(&text, Purpose::Send)?;
        let has_instructions = self.store_headers(frame, requests)?;
        let mut instructions = Instructions::default();
        if has_instructions {
            instructions = Instructions::read(frame, requests.link)?;
            if let Destination::Queue(name) = &destination {
                queue_headers::declare_for_send(name, frame, requests)?;
            }
        }
        if instructions.has_expired {
            self.forget_headers();
            requests.confirm();
            return Ok(());
        }
        let (exchange, key, if_unroutable) = match destination {
            Destination::Queue(name) => ("".into(), name, IfUnroutable::DeclareQueue),
            Destination::ExistingQueue(name) => ("".into(), name, IfUnroutable::Drop),
            Destination::Exchange { name, key } => (name, key, IfUnroutable::Drop),
            Destination::Temporary => {
                ("".into(), self.reply_queue(&text, requests)?.into(), IfUnroutable::Drop)
            }
        };
        let Instructions { retain, priority, time_to_live_ms, delay_ms, .. } = instructions;
        let envelope = Envelope {
            origin: DIALECT.id,
            exchange: exchange.as_bytes(),
            key: key.as_bytes(),
            retain,
            priority,
            time_to_live_ms,
            properties: &self.stored_headers,
            ..Envelope::default()
        };
        let publish = Publish {
            if_unroutable,
            extras: (delay_ms > 0)
                .then(|| Box::new(PublishExtras { delay_ms, ..Default::default() })),
            ..Publish::new(Message::new(&envelope, frame.body))
        };
        self.forget_headers();
        match frame.get("transaction") {
            Some(id) => self.transactions.add(&id, TransactionStep::Publish(publish), requests)?,
            // Its own reply would wait for no sync if it reached nothing durable.
            None if self.is_unconfirmed => {
                requests.prepare(0, Command::Publish(publish));
                requests.confirm();
            }
            None => requests.finish(0, Command::Publish(publish)),
        }
        Ok(())
    }

    #[inline]
    fn forget_headers(&mut self) {
        self.stored_headers.clear();
        self.stored_headers.shrink_to(KEPT_BUFFER_BYTES);
    }

    /// Gathers the headers that travel with the message. Returns whether any may be an instruction.
    #[inline]
    fn store_headers(
        &mut self,
        frame: &Frame<'_>,
        requests: &mut Requests<'_>,
    ) -> Result<bool, Fault> {
        let mut has_instructions = false;
        for (name, value) in frame.headers() {
            has_instructions |= is_instruction(&name);
            let mut value: Cow<'_, str> = value;
            let name = match &*name {
                "message-id" if frame.raw(PUBLISHERS_ID).is_none() => PUBLISHERS_ID,
                name if is_reserved(name) => continue,
                "reply-to" => {
                    let address = value.trim_ascii();
                    if address.starts_with("/temp-") {
                        Destination::parse(address, Purpose::Send)?;
                        value =
                            format!("/amq/queue/{}", self.reply_queue(address, requests)?).into();
                    }
                    "reply-to"
                }
                name => name,
            };
            let value = if frame.padded { value.trim_ascii() } else { &value };
            Version::V1_2.write_header(name, value, &mut self.stored_headers);
        }
        Ok(has_instructions)
    }
}

#[inline]
fn is_instruction(name: &str) -> bool {
    matches!(name, "retain" | "priority" | "expiration" | "expires" | "user-id")
        || name.starts_with("x-")
        || name.starts_with("AMQ_SCHEDULED_")
}

impl Instructions {
    fn read(frame: &Frame<'_>, link: &Link) -> Result<Self, Fault> {
        check_user(frame, link)?;
        for name in ["AMQ_SCHEDULED_REPEAT", "AMQ_SCHEDULED_CRON"] {
            if frame.raw(name).is_some_and(|value| !matches!(value, "" | "0")) {
                return Err(fault!(
                    "{name} is not supported. AMQ_SCHEDULED_DELAY sends a message once, later"
                ));
            }
        }
        let delay_ms: Option<i64> = frame.number("x-delay", MILLISECONDS)?;
        let delay_ms = delay_ms.or(frame.number("AMQ_SCHEDULED_DELAY", MILLISECONDS)?);
        let delay_ms = delay_ms.map_or(0, |delay_ms| delay_ms.max(0).unsigned_abs());
        // A time to live starts when the delay is over, but `expires` is a moment.
        let expires = frame.number::<u64>("expires", "milliseconds since 1970, or 0 for never")?;
        let left_ms = expires
            .filter(|&moment| moment > 0)
            .map(|moment| moment.saturating_sub(now_ms()).saturating_sub(delay_ms));
        let expiration = frame.number("expiration", MILLISECONDS)?;
        Ok(Self {
            retain: frame.flag("retain")?.unwrap_or(false),
            priority: frame.number("priority", "a whole number from 0 to 255")?.unwrap_or(0),
            time_to_live_ms: expiration.into_iter().chain(left_ms).min(),
            delay_ms,
            has_expired: left_ms == Some(0),
        })
    }
}

/// Consumers trust `user-id`, as they do on RabbitMQ.
fn check_user(frame: &Frame<'_>, link: &Link) -> Result<(), Fault> {
    let is_login = |claim: &str| link.identity().and_then(Identity::name) == Some(claim);
    match frame.headers().find(|(name, claim)| name == "user-id" && !is_login(claim.trim_ascii())) {
        Some((_, claim)) => Err(fault!(
            "the header 'user-id' is {}, but must be the login of this connection. Give other ids \
             another header",
            Quoted(&claim)
        )),
        None => Ok(()),
    }
}

fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
