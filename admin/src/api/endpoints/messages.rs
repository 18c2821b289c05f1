//! Publishing, getting and peeking, and asking where a message would go.

use axum::body::Bytes;
use axum::extract::{Path, Query, Request};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::task::block_in_place;
use troika_broker::{Answer, Command, Message, Outcome};

use super::exchanges::real_name;
use super::queue_kinds::OfKind;
use crate::api::draft::Draft;
use crate::api::json::{self, ok};
use crate::api::message::{self, Encoding};
use crate::api::request::Item;
use crate::api::{Caller, Error, Reply};

const MAX_PEEK_COUNT: u32 = 100;
/// A get ends with the message that takes it past either.
const MAX_GET_COUNT: usize = 10_000;
const MAX_GET_BYTES: usize = 64 << 20;
const MAX_DESTINATIONS: usize = 500;

pub async fn publish(
    caller: Caller,
    Path((_, name)): Path<(String, String)>,
    request: Request,
) -> Reply {
    caller.require_publisher(real_name(&name))?;
    let draft: Draft = json::parse(&json::body(request).await?)?;
    if draft.payload.is_none() {
        return Err(Error::bad_request("the body has no payload"));
    }
    let publish = Command::Publish(draft.into_publish(&caller, real_name(&name))?);
    match caller.channel().await?.ask(publish).await? {
        Answer::Rejected => Err(Error::bad_request("a queue is full, and refused it (x-overflow)")),
        answer => ok(json!({ "routed": !matches!(answer, Answer::Unrouted) })),
    }
}

pub async fn route(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    body: Bytes,
) -> Reply {
    let message = json::parse::<Draft>(&body)?.into_publish(&caller, real_name(&name))?.message;
    let routing = block_in_place(|| caller.broker().routing(&vhost, &message, MAX_DESTINATIONS));
    let routing = routing.ok_or_else(|| Error::missing("exchange", &name))?;
    ok(json!({
        "routed": routing.total > 0 || routing.is_delayed,
        "delayed": routing.is_delayed,
        "total": routing.total,
        "destinations": routing.queues.iter().map(Item::to_json).collect::<Json>(),
    }))
}

/// How many messages to show, and how.
#[derive(Deserialize)]
pub struct Showing {
    count: Option<u32>,
    #[serde(default)]
    encoding: Encoding,
    truncate: Option<usize>,
    ackmode: Option<AckMode>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AckMode {
    AckRequeueTrue,
    AckRequeueFalse,
    RejectRequeueTrue,
    RejectRequeueFalse,
}

impl Showing {
    fn show(&self, caller: &Caller, message: &Message, is_redelivered: bool) -> Json {
        let truncate = self.truncate.unwrap_or(usize::MAX);
        let mut shown = message::to_json(caller.broker(), message, self.encoding, truncate);
        shown["redelivered"] = is_redelivered.into();
        shown
    }
}

pub async fn peek(
    caller: Caller,
    Path((_, name)): Path<(String, String)>,
    Query(of_kind): Query<OfKind>,
    Query(showing): Query<Showing>,
) -> Reply {
    let (queue, count) =
        (Box::new(of_kind.find(&caller, &name)?.name), showing.count.unwrap_or(10));
    if count > MAX_PEEK_COUNT {
        return Err(Error::bad_request(format!("count is at most {MAX_PEEK_COUNT}")));
    }
    let mut channel = caller.channel_to(&queue).await?;
    let Answer::Peeked(found) = channel.ask(Command::Peek { queue, count }).await? else {
        unreachable!("the one answer to a peek");
    };
    ok(found.iter().map(|(message, again)| showing.show(&caller, message, *again)).collect())
}

pub async fn get(
    caller: Caller,
    Path((_, name)): Path<(String, String)>,
    Query(of_kind): Query<OfKind>,
    body: Bytes,
) -> Reply {
    let showing: Showing = json::parse(&body)?;
    let outcome =
        match showing.ackmode.ok_or_else(|| Error::bad_request("the body has no ackmode"))? {
            AckMode::AckRequeueTrue | AckMode::RejectRequeueTrue => Outcome::RequeueInOrder,
            AckMode::AckRequeueFalse => Outcome::Ack,
            AckMode::RejectRequeueFalse => Outcome::Reject,
        };
    let (queue, mut channel) = (of_kind.find_public(&caller, &name)?, caller.channel().await?);
    let count = MAX_GET_COUNT.min(showing.count.unwrap_or(1) as usize);
    let deliveries = channel.take(&queue, count, MAX_GET_BYTES, outcome == Outcome::Ack).await?;
    let shown = deliveries.into_iter().map(|(delivery, remaining)| {
        let mut shown = showing.show(&caller, &delivery.message, delivery.redelivered);
        shown["message_count"] = remaining.into();
        shown
    });
    let reply = ok(shown.collect());
    channel.settle(outcome).await?;
    reply
}
