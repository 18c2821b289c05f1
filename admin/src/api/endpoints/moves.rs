//! Moves messages from one queue to others. Each batch is a transaction, so whatever happens, a
//! crash included, every message is in exactly one queue.

use std::collections::HashMap;

use axum::body::Bytes;
use axum::extract::{Path, Query};
use serde::Deserialize;
use serde_json::json;
use troika_broker::{
    Broker, Command, Delivery, Envelope, IfUnroutable, Message, Outcome, Publish, QueueName,
    Settle, Spelling, TransactionStep, Value,
};

use super::queue_kinds::OfKind;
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
    Mover::run(caller, name, count, move |_: &Broker, _: &Message| Some(destination.clone())).await
}

pub async fn retry(
    caller: Caller,
    Path((_, name)): Path<(String, String)>,
    Query(of_kind): Query<OfKind>,
    body: Bytes,
) -> Reply {
    let Retry { count } = json::parse(&body)?;
    of_kind.find_public(&caller, &name)?;
    Mover::run(caller, name, count, last_queue).await
}

/// Where a dead letter last died. Any publisher can write `x-death`, so it counts only in
/// properties that the core wrote, where the first entry is always the core's own.
fn last_queue(broker: &Broker, message: &Message) -> Option<String> {
    if message.envelope().origin != Envelope::default().origin {
        return None;
    }
    let headers = broker.dialects().properties(message).headers;
    let Value::List(deaths) = Value::find(&headers, "x-death")? else { return None };
    let Value::Table(latest) = deaths.first()? else { return None };
    Some(Value::find(latest, "queue")?.to_text()?.into_owned())
}

/// The name of the queue to which a message should go, if any.
trait Destination: Fn(&Broker, &Message) -> Option<String> + Send + 'static {}

impl<F: Fn(&Broker, &Message) -> Option<String> + Send + 'static> Destination for F {}

struct Mover {
    caller: Caller,
    source: String,
    channel: Channel,
    moved: usize,
    skipped: usize,
}

impl Mover {
    /// Looks at no more messages than are there now, so it ends even if they keep coming back.
    async fn run(
        caller: Caller,
        source: String,
        count: Option<usize>,
        destination: impl Destination,
    ) -> Reply {
        let ready = OfKind::PUBLIC.find(&caller, &source)?.ready;
        let (count, channel) = (count.unwrap_or(usize::MAX), caller.channel().await?);
        let mut mover = Self { caller, source, channel, moved: 0, skipped: 0 };
        // If it ended with the request's connection, what it holds would count as returned, and
        // could pass its queue's delivery limit.
        let task = tokio::spawn(async move {
            let result = mover.move_all(count.min(ready as usize), destination).await;
            let Self { mut channel, moved, skipped, .. } = mover;
            let put_back = channel.settle(Outcome::Untouched).await;
            result.and(put_back).map_err(|error| error.and(format_args!("{moved} were moved")))?;
            ok(json!({ "moved": moved, "skipped": skipped }))
        });
        task.await.expect("a move does not panic")
    }

    async fn move_all(&mut self, count: usize, destination: impl Destination) -> Result<(), Error> {
        let source = QueueName::Public(self.source.clone());
        while self.skipped < MAX_SKIPPED {
            let wanted = BATCH_COUNT.min(count - self.moved - self.skipped);
            let batch = self.channel.take(&source, wanted, BATCH_BYTES, false).await?;
            if batch.is_empty() {
                break;
            }
            let (mut steps, mut known) = (Vec::new(), HashMap::new());
            let mut exists = |name: &String| {
                let exists =
                    || *name != self.source && OfKind::PUBLIC.find(&self.caller, name).is_ok();
                *known.entry(name.clone()).or_insert_with(exists)
            };
            for (delivery, _) in &batch {
                let found =
                    destination(self.caller.broker(), &delivery.message).filter(&mut exists);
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
    // The queue may go between the look at it and the commit.
    let if_unroutable = IfUnroutable::DeclareQueue;
    let publish = Publish { if_unroutable, ..Publish::new(Message::new(&envelope, body)) };
    [TransactionStep::Publish(publish), TransactionStep::Settle(Channel::ID, ack)]
}
