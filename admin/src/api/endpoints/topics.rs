//! The tree of topics with their last values, and retained messages.

use std::borrow::Cow;

use axum::extract::Query;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use troika_broker::{
    Broker, Command, Envelope, Message, Publish, Spelling, TOPIC_EXCHANGE, TopicView,
};

use crate::api::json::{done, ok};
use crate::api::message::{self, Encoding};
use crate::api::request::{Item, Listing};
use crate::api::{Caller, Error, Reply};

const DEFAULT_CHILDREN: usize = 200;
const MAX_CHILDREN: usize = 1_000;
/// Of each payload in a list, and of one that is asked for by its topic.
const LISTED_BYTES: usize = 1 << 10;
const VALUE_BYTES: usize = 64 << 10;

fn describe(broker: &Broker, view: &TopicView, truncate: usize) -> Json {
    let show = |message| message::to_json(broker, message, Encoding::Auto, truncate);
    let live = view.live.as_ref().map(|live| {
        let mut shown = show(&live.message);
        shown["payload_bytes"] = live.body_bytes.into();
        shown
    });
    json!({
        "name": view.topic.rsplit('/').next(),
        "topic": view.topic,
        "has_children": view.has_children,
        "messages": view.live.as_ref().map_or(0, |live| live.count),
        "time": view.live.as_ref().map(|live| live.time),
        "retained": view.retained.is_some(),
        "last": live.or_else(|| view.retained.as_ref().map(show)),
    })
}

#[derive(Deserialize)]
pub struct Level {
    #[serde(default)]
    prefix: String,
    limit: Option<usize>,
}

pub async fn level(caller: Caller, Query(Level { prefix, limit }): Query<Level>) -> Reply {
    let limit = limit.unwrap_or(DEFAULT_CHILDREN);
    if limit > MAX_CHILDREN || !(prefix.is_empty() || prefix.ends_with('/')) {
        let reason = format!("prefix is empty or ends in /, and limit is at most {MAX_CHILDREN}");
        return Err(Error::bad_request(reason));
    }
    let (broker, vhost) = (caller.broker(), caller.vhost());
    let level = broker.topic_level(caller.identity(), vhost, &prefix, limit)?;
    let children = level.children.iter().map(|view| describe(broker, view, LISTED_BYTES));
    ok(json!({
        "watching_since": level.watching_since,
        "is_full": level.is_full,
        "more": level.has_more,
        "children": children.collect::<Json>(),
    }))
}

#[derive(Deserialize)]
pub struct Topic {
    topic: String,
}

pub async fn value(caller: Caller, Query(Topic { topic }): Query<Topic>) -> Reply {
    let view = caller.broker().topic(caller.identity(), caller.vhost(), &topic)?;
    if view.live.is_none() && view.retained.is_none() {
        return Err(Error::missing("value for the topic", &topic));
    }
    ok(describe(caller.broker(), &view, VALUE_BYTES))
}

struct Retained(Broker, Message);

impl Item for Retained {
    const IS_ORDERED: bool = true;

    fn vhost(&self) -> Option<&str> {
        None
    }

    fn name(&self) -> Cow<'_, str> {
        let Envelope { key, spelling, .. } = self.1.envelope();
        spelling.respelled(key, Spelling::Slashes).into()
    }

    fn to_json(&self) -> Json {
        let mut shown = message::to_json(&self.0, &self.1, Encoding::Auto, LISTED_BYTES);
        shown["name"] = self.name().into();
        shown
    }
}

pub async fn retained(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    let broker = caller.broker();
    let items = || {
        let messages = broker.retained(caller.identity(), caller.vhost())?;
        Ok(messages.into_iter().map(|message| Retained(broker.clone(), message)).collect())
    };
    listing.try_reply(&caller, items).await
}

/// As a client would, with an empty retained message, which subscribers get too.
pub async fn forget(caller: Caller, Query(Topic { topic }): Query<Topic>) -> Reply {
    if caller.broker().topic(caller.identity(), caller.vhost(), &topic)?.retained.is_none() {
        return Err(Error::missing("retained message for the topic", &topic));
    }
    let envelope = Envelope {
        exchange: TOPIC_EXCHANGE.as_bytes(),
        key: topic.as_bytes(),
        spelling: Spelling::Slashes,
        retain: true,
        ..Envelope::default()
    };
    let publish = Command::Publish(Publish::new(Message::new(&envelope, b"")));
    caller.channel().await?.ask(publish).await?;
    done()
}
