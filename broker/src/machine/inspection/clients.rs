//! Connections, sessions and subscriptions, and why clients left.

use std::borrow::Cow;

use slotmap::SecondaryMap;

use super::Scope;
use super::queues::respell_pattern;
use crate::connection::{Connection, Role};
use crate::keys::{ChannelKey, ConnectionKey, ConsumerKey, QueueKey, VhostKey};
use crate::machine::Core;
use crate::{
    ChannelView, ClientView, ConnectionView, ConsumerView, Departure, Ending, Parting, QueueName,
    RefusalKind, SessionView, Spelling, SubscriptionTarget, SubscriptionView, Totals,
};

const DEPARTURES_KEPT: usize = 1_000;
/// Of a client's name and of a reason, since either can come from a stranger.
const KEPT_TEXT_BYTES: usize = 512;

/// What only an operator needs to know of a connection.
#[derive(Default)]
pub(crate) struct About {
    serial: u64,
    protocol: &'static str,
    name: Option<Box<str>>,
    connected_at: u64,
    /// The session that it has left.
    pub session: Option<QueueKey>,
}

fn limit(prefetch: u32) -> Option<u32> {
    (prefetch != u32::MAX).then_some(prefetch)
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(KEPT_TEXT_BYTES)]
}

impl Core {
    /// The connection's client has logged in.
    pub fn introduce(&mut self, key: ConnectionKey, protocol: &'static str, name: Option<&str>) {
        self.statistics.counters.logins += 1;
        self.describe(key, protocol, name);
    }

    fn describe(&mut self, key: ConnectionKey, protocol: &'static str, name: Option<&str>) {
        self.inspection.last_serial += 1;
        let (serial, connected_at) = (self.inspection.last_serial, self.wall_ms());
        let name = name.map(|name| cut(name).into());
        self.connections[key].about = About { serial, protocol, name, connected_at, session: None };
    }

    pub fn note_departure(
        &mut self,
        key: ConnectionKey,
        (protocol, name): (&'static str, Option<&str>),
        parting: Parting,
        mut reason: Cow<'static, str>,
    ) {
        self.statistics.counters.partings[parting] += 1;
        if parting == Parting::BadLogin {
            self.statistics.counters.refusals.count(RefusalKind::BadLogin);
        }
        if self.connections[key].about.serial == 0 {
            self.describe(key, protocol, name);
        }
        if reason.len() > KEPT_TEXT_BYTES {
            reason = cut(&reason).to_owned().into();
        }
        let departure = Departure { time: self.wall_ms(), parting, reason };
        if let Some(session) = self.connections[key].about.session
            && let Some(queue) = self.queues.get_mut(session)
        {
            queue.session_mut().departure = Some(Box::new(departure.clone()));
        }
        let Some(client) = self.client_view(&self.connections[key]) else { return };
        let departures = &mut self.inspection.departures;
        if departures.len() == DEPARTURES_KEPT {
            departures.pop_front();
        }
        departures.push_back((client, departure));
    }

    /// Newest first.
    pub fn departures(&self) -> Vec<(ClientView, Departure)> {
        self.inspection.departures.iter().rev().cloned().collect()
    }

    /// `None` for a client within the process.
    fn client_view(&self, connection: &Connection) -> Option<ClientView> {
        let About { serial, protocol, name, connected_at, .. } = &connection.about;
        let client_id = connection.attachment.map(|attachment| self.client_id(attachment.queue));
        let user = connection.identity.as_ref().and_then(crate::Identity::name);
        Some(ClientView {
            serial: *serial,
            protocol,
            address: connection.address?,
            user: user.map(String::from),
            vhost: connection.vhost.and_then(|vhost| self.name_within(vhost, None)),
            name: client_id.or_else(|| name.as_deref().map(String::from)),
            connected_at: *connected_at,
        })
    }

    fn open_client(&self, key: ConnectionKey, scope: Scope<'_>) -> Option<ClientView> {
        let connection = self.connections.all.get(key).filter(|found| !found.is_closed)?;
        let is_within = |name: &String| scope.is_none_or(|only| only == name);
        self.client_view(connection).filter(|client| client.vhost.as_ref().is_some_and(is_within))
    }

    pub fn connection_key(&self, serial: u64) -> Option<ConnectionKey> {
        let mut all = self.connections.all.iter();
        all.find(|(_, connection)| connection.about.serial == serial).map(|(key, _)| key)
    }

    /// Asks the connection to end.
    pub fn dismiss(&mut self, serial: u64) {
        if let Some(key) = self.connection_key(serial) {
            self.end(key, Ending::Dismissed);
        }
    }

    pub fn connection_view(&self, key: ConnectionKey, scope: Scope<'_>) -> Option<ConnectionView> {
        let (client, connection) = (self.open_client(key, scope)?, &self.connections[key]);
        let (channels, consumers) = (connection.channels.len(), connection.consumer_count);
        Some(ConnectionView { client, is_blocked: connection.is_blocked, channels, consumers })
    }

    pub fn total_connection(
        &self,
        key: ConnectionKey,
        all: &mut SecondaryMap<VhostKey, (String, Totals)>,
    ) {
        if let Some(connection) = self.connections.all.get(key)
            && connection.address.is_some()
            && !connection.is_closed
            && let Some((_, totals)) = connection.vhost.and_then(|vhost| all.get_mut(vhost))
        {
            totals.connections += 1;
            totals.blocked_connections += u64::from(connection.is_blocked);
            totals.channels += connection.channels.len() as u64;
        }
    }

    /// `None` for the channels that the core opens for a session.
    pub fn channel_view(&self, key: ChannelKey, scope: Scope<'_>) -> Option<ChannelView> {
        let channel = self.channels.get(key)?;
        self.connections[channel.connection]
            .channels
            .get(&channel.id)
            .filter(|&&own| own == key)?;
        Some(ChannelView {
            client: self.open_client(channel.connection, scope)?,
            id: channel.id,
            consumers: channel.consumers.len(),
            unacked: channel.unacked.len(),
            prefetch: limit(channel.consumer_prefetch),
        })
    }

    pub fn consumer_keys_of_queue(&self, key: QueueKey) -> Vec<ConsumerKey> {
        self.queues[key].consumers.clone()
    }

    pub fn consumer_keys_of_connection(&self, key: ConnectionKey) -> Vec<ConsumerKey> {
        let connection = &self.connections[key];
        let of_session = connection.attachment.map(|own| [own.own_channel, own.shared_channel]);
        let channels = connection.channels.values().chain(of_session.iter().flatten());
        let channels = channels.filter_map(|&channel| self.channels.get(channel));
        channels.flat_map(|channel| channel.consumers.keys()).collect()
    }

    pub fn consumer_view(&self, key: ConsumerKey, scope: Scope<'_>) -> Option<ConsumerView> {
        let consumer = self.consumers.get(key)?;
        let client = self.open_client(consumer.connection, scope)?;
        let (queue, channel) = (&self.queues[consumer.queue], self.channels[consumer.channel].id);
        let tag = consumer.tag.as_deref().or(client.name.as_deref());
        Some(ConsumerView {
            tag: tag.map_or_else(|| format!("{channel}.{}", consumer.id), String::from),
            client,
            channel,
            queue: queue.name.clone(),
            must_ack: consumer.role != Role::AutoAck,
            is_exclusive: consumer.is_exclusive,
            is_active: !queue.settings.single_active_consumer || queue.consumers[0] == key,
            prefetch: limit(consumer.prefetch),
            unacked: consumer.unacked,
        })
    }

    pub fn session_view(&self, key: QueueKey, scope: Scope<'_>) -> Option<SessionView> {
        let queue = self.queues.get(key)?;
        let session = queue.session.as_ref()?;
        Some(SessionView {
            queue: self.queue_view(key, scope)?,
            client: session.connection.and_then(|connection| self.open_client(connection, None)),
            expiry_seconds: session.life.expiry_seconds,
            subscriptions: queue.bindings.len() + session.memberships.len(),
            departure: session.departure.as_deref().cloned(),
        })
    }

    pub fn subscription_views(&self, key: QueueKey, scope: Scope<'_>) -> Vec<SubscriptionView> {
        let is_private =
            |name| matches!(name, &QueueName::Session(_) | &QueueName::Subscription(_));
        let Some(queue) = self.queues.get(key).filter(|queue| is_private(&queue.name)) else {
            return Vec::new();
        };
        let Some(vhost) = self.name_within(queue.vhost, scope) else { return Vec::new() };
        let filters = queue.bindings.iter().map(|&key| {
            let binding = &self.bindings.all[key];
            let filter = respell_pattern(&binding.key, binding.spelling, Spelling::Slashes);
            let max_qos = binding.options.max_qos;
            (SubscriptionTarget::Filter(filter), max_qos)
        });
        let memberships = queue.session.iter().flat_map(|session| &session.memberships);
        let shared = memberships.map(|(target, member)| (target.clone(), member.options.max_qos));
        let view = |(target, max_qos)| {
            let (vhost, owner) = (vhost.clone(), queue.name.clone());
            SubscriptionView { vhost, owner, target, max_qos }
        };
        filters.chain(shared).map(view).collect()
    }
}
