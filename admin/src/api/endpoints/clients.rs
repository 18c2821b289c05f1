//! Connections of every protocol, their channels and consumers, and how the latest ended.

use std::borrow::Cow;

use axum::extract::{Path, Query};
use serde_json::{Value as Json, json};
use tokio::task::block_in_place;
use troika_broker::{
    ChannelId, ChannelView, ClientView, ConnectionView, ConsumerView, Departure, QueueName,
};

use super::NODE;
use super::queue_kinds::split_name;
use crate::api::json::{done, ok};
use crate::api::request::{Item, Listing};
use crate::api::{Caller, Error, Reply};

pub fn connection_name(client: &ClientView) -> String {
    format!("{} ({})", client.address, client.serial)
}

/// Clients count channels from 1, and the core from 0.
fn channel_number(channel: ChannelId) -> u64 {
    u64::from(channel) + 1
}

fn channel_name(client: &ClientView, channel: ChannelId) -> String {
    format!("{} ({})", connection_name(client), channel_number(channel))
}

fn describe(client: &ClientView) -> Json {
    json!({
        "name": connection_name(client),
        "protocol": client.protocol.to_uppercase().replace("AMQP", "AMQP 0-9-1"),
        "node": *NODE,
        "user": client.user,
        "vhost": client.vhost,
        "client_id": client.name,
        "peer_host": client.address.ip().to_canonical().to_string(),
        "peer_port": client.address.port(),
        "connected_at": client.connected_at,
    })
}

/// As in RabbitMQ, only those who monitor see other users' clients.
fn sees(caller: &Caller, client: &ClientView) -> bool {
    caller.is_monitor() || client.user.as_deref() == Some(caller.user())
}

impl Item for ConnectionView {
    fn vhost(&self) -> Option<&str> {
        self.client.vhost.as_deref()
    }

    fn name(&self) -> Cow<'_, str> {
        connection_name(&self.client).into()
    }

    fn aliases(&self) -> [Option<&str>; 2] {
        [self.client.name.as_deref(), self.client.user.as_deref()]
    }

    fn number(&self, field: &str) -> Option<f64> {
        (field == "connected_at").then_some(self.client.connected_at as f64)
    }

    fn to_json(&self) -> Json {
        let mut connection = describe(&self.client);
        connection["state"] = if self.is_blocked { "blocked" } else { "running" }.into();
        connection["channels"] = self.channels.into();
        connection["consumers"] = self.consumers.into();
        connection
    }
}

impl Item for (ClientView, Departure) {
    const IS_ORDERED: bool = true;

    fn vhost(&self) -> Option<&str> {
        self.0.vhost.as_deref()
    }

    fn name(&self) -> Cow<'_, str> {
        connection_name(&self.0).into()
    }

    fn aliases(&self) -> [Option<&str>; 2] {
        [self.0.name.as_deref(), self.0.user.as_deref()]
    }

    fn to_json(&self) -> Json {
        let mut connection = describe(&self.0);
        connection["disconnected_at"] = self.1.time.into();
        connection["cause"] = self.1.parting.label().into();
        connection["reason"] = json!(self.1.reason);
        connection
    }
}

impl Item for ChannelView {
    fn vhost(&self) -> Option<&str> {
        self.client.vhost.as_deref()
    }

    fn name(&self) -> Cow<'_, str> {
        channel_name(&self.client, self.id).into()
    }

    fn to_json(&self) -> Json {
        json!({
            "name": self.name(),
            "number": channel_number(self.id),
            "node": *NODE,
            "vhost": self.client.vhost,
            "user": self.client.user,
            "connection_details": describe(&self.client),
            "consumer_count": self.consumers,
            "messages_unacknowledged": self.unacked,
            "prefetch_count": self.prefetch.unwrap_or(0),
        })
    }
}

impl Item for ConsumerView {
    fn vhost(&self) -> Option<&str> {
        self.client.vhost.as_deref()
    }

    fn name(&self) -> Cow<'_, str> {
        split_name(&self.queue).1
    }

    fn aliases(&self) -> [Option<&str>; 2] {
        [Some(&self.tag), self.client.name.as_deref()]
    }

    fn to_json(&self) -> Json {
        let ((kind, queue), mut channel) = (split_name(&self.queue), describe(&self.client));
        channel["connection_name"] = channel["name"].take();
        channel["name"] = channel_name(&self.client, self.channel).into();
        channel["number"] = channel_number(self.channel).into();
        json!({
            "consumer_tag": self.tag,
            "queue": { "name": queue, "kind": kind, "vhost": self.client.vhost },
            "channel_details": channel,
            "ack_required": self.must_ack,
            "exclusive": self.is_exclusive,
            "active": self.is_active,
            "prefetch_count": self.prefetch.unwrap_or(0),
            "messages_unacknowledged": self.unacked,
        })
    }
}

async fn list_within(caller: &Caller, listing: Listing, scope: Option<&str>) -> Reply {
    listing
        .reply(caller, || {
            let mut connections = caller.broker().connections(scope);
            connections.retain(|connection| sees(caller, &connection.client));
            connections
        })
        .await
}

pub async fn connections(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    list_within(&caller, listing, None).await
}

pub async fn connections_in(
    caller: Caller,
    Path(vhost): Path<String>,
    Query(listing): Query<Listing>,
) -> Reply {
    caller.require_vhost(&vhost)?;
    list_within(&caller, listing, Some(&vhost)).await
}

fn find(caller: &Caller, name: &str) -> Result<ConnectionView, Error> {
    let serial = name.strip_suffix(')').and_then(|rest| rest.rsplit_once('(')?.1.parse().ok());
    let found = serial.and_then(|serial| caller.broker().connection(serial));
    let found = found.filter(|view| view.name() == name && sees(caller, &view.client));
    found.ok_or_else(|| Error::missing("connection", name))
}

pub async fn connection(caller: Caller, Path(name): Path<String>) -> Reply {
    let (broker, view) = (caller.broker(), find(&caller, &name)?);
    block_in_place(|| {
        let (mut connection, vhost) = (view.to_json(), view.vhost().unwrap_or_default());
        let consumers = broker.consumers_of_connection(view.client.serial);
        let owners = consumers.iter().filter(|view| !matches!(view.queue, QueueName::Public(_)));
        let subscriptions = owners.flat_map(|view| broker.subscriptions_of(vhost, &view.queue));
        connection["subscriptions"] = subscriptions.map(|view| view.to_json()).collect();
        connection["consumer_details"] = consumers.iter().map(Item::to_json).collect();
        ok(connection)
    })
}

pub async fn close(caller: Caller, Path(name): Path<String>) -> Reply {
    let ConnectionView { client, .. } = find(&caller, &name)?;
    if client.user.as_deref() != Some(caller.user()) {
        caller.require_administrator()?;
    }
    caller.broker().dismiss(client.serial);
    done()
}

pub async fn disconnections(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    listing
        .reply(&caller, || {
            let mut departures = caller.broker().departures();
            departures.retain(|(client, _)| {
                let is_within =
                    caller.scope().is_none_or(|only| client.vhost.as_deref() == Some(only));
                is_within && sees(&caller, client)
            });
            departures
        })
        .await
}

fn visible_channels(caller: &Caller) -> impl Iterator<Item = ChannelView> {
    caller.broker().channels().into_iter().filter(|channel| sees(caller, &channel.client))
}

pub async fn channels(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    listing.reply(&caller, || visible_channels(&caller).collect()).await
}

pub async fn channels_of(
    caller: Caller,
    Path(name): Path<String>,
    Query(listing): Query<Listing>,
) -> Reply {
    let serial = find(&caller, &name)?.client.serial;
    let own = || visible_channels(&caller).filter(|view| view.client.serial == serial).collect();
    listing.reply(&caller, own).await
}

pub async fn channel(caller: Caller, Path(name): Path<String>) -> Reply {
    let _turn = caller.turn().await;
    let found = block_in_place(|| visible_channels(&caller).find(|view| view.name() == name));
    ok(found.ok_or_else(|| Error::missing("channel", &name))?.to_json())
}

pub async fn consumers(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    listing.reply(&caller, || caller.broker().consumers(caller.scope())).await
}
