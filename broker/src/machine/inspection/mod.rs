//! Looking at the core without changing it.
//!
//! A listing takes the keys first, and then the objects a slice at a time. So each function here
//! takes a key whose object may have gone meanwhile.

mod clients;
mod queues;
mod topics;

use std::collections::VecDeque;

pub(crate) use clients::About;
pub(crate) use queues::Metered;

use self::topics::Watch;
use super::Core;
use crate::keys::{BindingKey, ChannelKey, ConnectionKey, ConsumerKey, QueueKey, VhostKey};
use crate::{ClientView, Counters, Departure, Identity, Status};

#[derive(Default)]
pub(super) struct Inspection {
    last_serial: u64,
    /// The latest, oldest first.
    departures: VecDeque<(ClientView, Departure)>,
    /// Empty unless someone is looking at the topics.
    pub watches: Vec<Watch>,
}

/// The virtual host that a listing is confined to, if any.
pub(crate) type Scope<'a> = Option<&'a str>;

impl Core {
    pub fn counters(&mut self) -> &mut Counters {
        &mut self.statistics.counters
    }

    pub fn status(&self) -> Status {
        let statistics = &self.statistics;
        Status {
            time: self.wall_ms(),
            uptime_ms: self.now - statistics.started,
            counters: statistics.counters,
            traffic_bytes: statistics.traffic_bytes,
            inexpressible: 0,
            memory_bytes: statistics.memory_bytes,
            memory_limit_bytes: statistics.memory_limit_bytes,
            free_disk_bytes: statistics.free_disk_bytes,
            is_short_of_memory: self.store.is_short_of_memory,
            is_short_of_disk: statistics.free_disk_bytes <= self.settings.limits.free_disk_bytes,
            is_shutting_down: self.is_shutting_down,
        }
    }

    /// The virtual host's name, if it is within `scope`.
    fn name_within(&self, vhost: VhostKey, scope: Scope<'_>) -> Option<String> {
        let name = &self.vhosts.get(vhost)?.name;
        scope.is_none_or(|only| only == name).then(|| name.clone())
    }

    /// The virtual hosts that it may enter.
    pub fn vhosts_of(&self, identity: &Identity) -> Vec<String> {
        let may_enter =
            |key| self.rights_of(Some(identity), key, None).is_none_or(|it| it.may_enter);
        let own = self.vhosts.iter().filter(|&(key, _)| may_enter(key));
        own.map(|(_, vhost)| vhost.name.clone()).collect()
    }

    /// False if it may not publish to the exchange, whatever the key.
    pub fn may_publish_through(&self, identity: &Identity, vhost: &str, exchange: &str) -> bool {
        let rights =
            self.find_vhost(vhost).and_then(|key| self.rights_of(Some(identity), key, None));
        rights.is_none_or(|rights| rights.may_publish_through(exchange))
    }

    pub fn queue_keys(&self) -> Vec<QueueKey> {
        self.queues.keys().collect()
    }

    /// The same in no order, and much sooner, since it touches no queue.
    pub fn unordered_queue_keys(&self) -> Vec<QueueKey> {
        let mut keys = Vec::with_capacity(self.queues.len());
        self.vhosts.values().for_each(|vhost| vhost.queues().for_each(|key| keys.push(key)));
        keys
    }

    pub fn binding_keys(&self) -> Vec<BindingKey> {
        self.bindings.all.keys().collect()
    }

    pub fn connection_keys(&self) -> Vec<ConnectionKey> {
        self.connections.all.keys().collect()
    }

    pub fn channel_keys(&self) -> Vec<ChannelKey> {
        self.channels.keys().collect()
    }

    pub fn consumer_keys(&self) -> Vec<ConsumerKey> {
        self.consumers.keys().collect()
    }
}
