//! MQTT sessions, whether or not their clients are there, and subscriptions to topics.

use std::borrow::Cow;

use axum::extract::{Path, Query};
use serde_json::{Value as Json, json};
use troika_broker::{Attach, Command, SessionView, Step, SubscriptionTarget, SubscriptionView};

use super::clients::connection_name;
use super::queue_kinds::split_name;
use crate::api::json::{done, ok};
use crate::api::request::{Item, Listing};
use crate::api::{Caller, Error, Reply};

impl Item for SessionView {
    fn vhost(&self) -> Option<&str> {
        self.queue.vhost()
    }

    fn name(&self) -> Cow<'_, str> {
        self.queue.name()
    }

    fn number(&self, field: &str) -> Option<f64> {
        match field {
            "connected" => Some(u8::from(self.client.is_some()).into()),
            _ => self.queue.number(field),
        }
    }

    fn to_json(&self) -> Json {
        let last = self.departure.as_ref().map(|departure| {
            let cause = departure.parting.label();
            json!({ "time": departure.time, "cause": cause, "reason": departure.reason })
        });
        json!({
            "name": self.name(),
            "client_id": self.name(),
            "vhost": self.queue.vhost,
            "connected": self.client.is_some(),
            "connection": self.client.as_ref().map(connection_name),
            "durable": self.queue.durable,
            "expiry_seconds": self.expiry_seconds,
            "messages_ready": self.queue.ready,
            "messages_unacknowledged": self.queue.unacked,
            "dropped": self.queue.meter.counts[Step::Dropped],
            "subscription_count": self.subscriptions,
            "last_disconnect": last,
        })
    }
}

impl Item for SubscriptionView {
    fn vhost(&self) -> Option<&str> {
        Some(&self.vhost)
    }

    fn name(&self) -> Cow<'_, str> {
        match &self.target {
            SubscriptionTarget::Filter(filter) => filter.into(),
            SubscriptionTarget::Shared { group, filter } => {
                format!("$share/{group}/{filter}").into()
            }
            SubscriptionTarget::Queue(name) => format!("$queue/{name}").into(),
        }
    }

    fn aliases(&self) -> [Option<&str>; 2] {
        match split_name(&self.owner).1 {
            Cow::Borrowed(owner) => [Some(owner), None],
            Cow::Owned(_) => [None; 2],
        }
    }

    fn to_json(&self) -> Json {
        let (kind, owner) = split_name(&self.owner);
        json!({
            "name": self.name(),
            "filter": self.name(),
            "vhost": self.vhost,
            "kind": kind,
            "client_id": owner,
            "qos": self.max_qos as u8,
        })
    }
}

fn find(caller: &Caller, client_id: &str) -> Result<SessionView, Error> {
    let found = caller.broker().session(caller.vhost(), client_id);
    found.ok_or_else(|| Error::missing("session", client_id))
}

pub async fn list(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    listing.reply(&caller, || caller.broker().sessions(caller.scope())).await
}

pub async fn get(caller: Caller, Path((vhost, client_id)): Path<(String, String)>) -> Reply {
    let view = find(&caller, &client_id)?;
    let subscriptions = caller.broker().subscriptions_of(&vhost, &view.queue.name);
    let mut session = view.to_json();
    session["subscriptions"] = subscriptions.iter().map(Item::to_json).collect();
    ok(session)
}

/// Takes the session over with a clean start, and leaves.
pub async fn delete(caller: Caller, Path((_, client_id)): Path<(String, String)>) -> Reply {
    let session = find(&caller, &client_id)?;
    let mut channel = caller.channel_to(&session.queue.name).await?;
    if let Some(client) = session.client {
        caller.broker().dismiss(client.serial);
    }
    let attach =
        Attach { client_id, clean_start: true, expiry_seconds: 0, max_inflight: 1, will: None };
    channel.ask(Command::Attach(Box::new(attach))).await?;
    channel.ask(Command::Close).await?;
    done()
}

pub async fn subscriptions(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    listing.reply(&caller, || caller.broker().subscriptions(caller.scope())).await
}
