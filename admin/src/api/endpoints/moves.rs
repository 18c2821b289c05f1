//! Moves messages from one queue to others. Each batch is a transaction, so whatever happens, a
//! crash included, every message is in exactly one queue.

use std::collections::HashMap;

use axum::body::Bytes;
use axum::extract::{Path, Query};
use serde::Deserialize;
use serde_json::json;
use troika_broker::{
    Command, Delivery, Envelope, Message, Outcome, Publish, QueueName, Routing, Settle, Spelling,
    TransactionStep, Value,
};

use super::queues::OfKind;
use crate::api::json::{self, ok};
use crate::api::request::Channel;
use crate::api::{Caller, Error, Reply};

const BATCH_COUNT: usize = 1_000;
const BATCH_BYTES: usize = 8 << 20;
/// Messages that cannot move are held until the end, which comes early once there are this many.
const MAX_SKIPPED: usize = 100_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Move {
    destination: String,
    count: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Retry {
    count: Option<usize>,
}

pub async fn to_queue(
    caller: Caller,
    Path((_, name)): Path<(String, String)>,
    Query(of_kind): Query<OfKind>,
    body: Bytes,
) -> Reply {
    let Move { destination, count } = json::parse(&body)?;
    if destination == name {
        return Err(Error::bad_request("the destination is the queue itself"));
    }
    of_kind.find_public(&caller, &name)?;
    OfKind::PUBLIC.find(&caller, &destination)?;
    Mover::run(&caller, &name, count, |_| Some(destination.clone())).await
}

pub async fn retry(
    caller: Caller,
    Path((_, name)): Path<(String, String)>,
    Query(of_kind): Query<OfKind>,
    body: Bytes,
) -> Reply {
    let Retry { count } = json::parse(&body)?;
    of_kind.find_public(&caller, &name)?;
    let last_queue = |message: &Message| {
        let headers = caller.broker().dialects().properties(message).headers;
        let Value::List(deaths) = Value::find(&headers, "x-death")? else { return None };
        let Value::Table(latest) = deaths.first()? else { return None };
        let last = Value::find(latest, "queue")?.to_text()?.into_owned();
        (last != name && is_dead_letter(&caller, message, &last, &name)).then_some(last)
    };
    Mover::run(&caller, &name, count, last_queue).await
}

/// Any publisher can write `x-death`, so the message must also have come the way that the dead
/// letters of `origin` take to `holder`. Its exchange and key are the broker's own record.
fn is_dead_letter(caller: &Caller, message: &Message, origin: &str, holder: &str) -> bool {
    let Ok(origin) = OfKind::PUBLIC.find(caller, origin) else { return false };
    let (settings, envelope) = (origin.effective, message.envelope());
    if settings.dead_letter_exchange.as_deref().map(str::as_bytes) != Some(envelope.exchange) {
        return false;
    }
    // With no fixed key, whichever brought it here could have been its own.
    let Some(key) = &settings.dead_letter_key else { return true };
    // It may have shown that key, and come by another in `BCC`.
    let leads_here = |routing: Routing| {
        let holder = QueueName::Public(holder.into());
        routing.is_delayed || routing.queues.iter().any(|queue| queue.name == holder)
    };
    envelope.spelling.respelled(envelope.key, Spelling::Dots) == *key
        && caller.broker().routing(caller.vhost(), message, usize::MAX).is_some_and(leads_here)
}

struct Mover<'a> {
    caller: &'a Caller,
    channel: Channel,
    moved: usize,
    skipped: usize,
}

impl<'a> Mover<'a> {
    /// Looks at no more messages than are there now, so it ends even if they keep coming back.
    async fn run(
        caller: &'a Caller,
        source: &str,
        count: Option<usize>,
        destination: impl Fn(&Message) -> Option<String>,
    ) -> Reply {
        let source = OfKind::PUBLIC.find(caller, source)?;
        let count = count.unwrap_or(usize::MAX).min(source.ready as usize);
        let mut mover = Self { caller, channel: caller.channel().await?, moved: 0, skipped: 0 };
        let result = mover.move_all(&source.name, count, destination).await;
        let Self { mut channel, moved, skipped, .. } = mover;
        let put_back = channel.settle(Outcome::Untouched).await;
        result.and(put_back).map_err(|error| error.and(format_args!("{moved} were moved")))?;
        ok(json!({ "moved": moved, "skipped": skipped }))
    }

    async fn move_all(
        &mut self,
        source: &QueueName,
        count: usize,
        destination: impl Fn(&Message) -> Option<String>,
    ) -> Result<(), Error> {
        while self.skipped < MAX_SKIPPED {
            let wanted = BATCH_COUNT.min(count - self.moved - self.skipped);
            let batch = self.channel.take(source, wanted, BATCH_BYTES, false).await?;
            if batch.is_empty() {
                break;
            }
            let (mut steps, mut known) = (Vec::new(), HashMap::new());
            let mut exists = |name: &String| {
                let exists = || OfKind::PUBLIC.find(self.caller, name).is_ok();
                *known.entry(name.clone()).or_insert_with(exists)
            };
            for (delivery, _) in &batch {
                let found = destination(&delivery.message).filter(&mut exists);
                steps.extend(found.map(|name| steps_to(&name, delivery)).into_iter().flatten());
            }
            let moving = steps.len() / 2;
            self.channel.ask(Command::Commit(steps.into())).await?;
            (self.moved, self.skipped) = (self.moved + moving, self.skipped + batch.len() - moving);
        }
        Ok(())
    }
}

fn steps_to(queue: &str, delivery: &Delivery) -> [TransactionStep; 2] {
    let (envelope, body) = delivery.message.parts();
    let envelope = Envelope {
        exchange: b"",
        key: queue.as_bytes(),
        spelling: Spelling::Dots,
        retain: false,
        time_to_live_ms: delivery.remaining_ms.map(u64::from),
        ..envelope
    };
    let ack = Settle { tag: delivery.tag, cumulative: false, outcome: Outcome::Ack };
    let publish = Publish::new(Message::new(&envelope, body));
    [TransactionStep::Publish(publish), TransactionStep::Settle(Channel::ID, ack)]
}
