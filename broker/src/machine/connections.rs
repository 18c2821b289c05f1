//! How connections and channels begin and end. Every kind of ending takes the same path.

use std::mem;
use std::net::SocketAddr;

use super::commands::Caller;
use super::{Core, SLICE_WORK};
use crate::connection::Channel;
use crate::keys::{ChannelKey, ConnectionKey};
use crate::{ChannelId, Ending, OnRefusal, Open, Refusal, RefusalKind, VhostChoice};

impl Core {
    pub fn connect(&mut self, address: Option<SocketAddr>) -> ConnectionKey {
        self.connections.add(address, self.is_shutting_down.then_some(Ending::ShuttingDown))
    }

    /// Forgets a connection, whether or not it was closed.
    pub fn disconnected(&mut self, key: ConnectionKey) {
        while self.connections[key].deferred.is_some() {
            self.work = SLICE_WORK;
            self.resume_deferred(key);
        }
        self.close(key);
        self.connections.all.remove(key);
    }

    /// Asks every connection to end. No will is published, and no queue goes for losing its
    /// consumers: the clients did not leave.
    pub fn shut_down(&mut self) {
        self.is_shutting_down = true;
        for key in self.connections.all.keys().collect::<Vec<_>>() {
            self.end(key, Ending::ShuttingDown);
        }
    }

    pub(super) fn end(&mut self, key: ConnectionKey, ending: Ending) {
        if self.connections[key].ending.is_none() {
            self.connections[key].ending = Some(ending);
            self.connections.wake(key);
        }
    }

    pub(super) fn open(&mut self, key: ConnectionKey, open: &Open) -> Result<(), Refusal> {
        let connection = &self.connections[key];
        if connection.identity.is_none() || connection.vhost.is_some() {
            return Err(RefusalKind::AccessRefused.because("log in once, then open once"));
        }
        let limit = self.settings.limits.connections;
        if self.statistics.connections >= limit && connection.address.is_some() {
            let text = format!("the broker has {limit} connections already (limits.connections)");
            return Err(RefusalKind::LimitExceeded.because(text));
        }
        let vhost = match &open.vhost {
            VhostChoice::Default => self.default_vhost,
            VhostChoice::NamedOrDefault(name) => {
                self.find_vhost(name).unwrap_or(self.default_vhost)
            }
            VhostChoice::Named(name) => self.find_vhost(name).ok_or_else(|| {
                RefusalKind::UnknownVhost
                    .because(format!("vhost '{}' not found", name.escape_debug()))
            })?,
        };
        self.admit_to(key, vhost, open.client_id.as_deref())?;
        let connection = &mut self.connections[key];
        (connection.vhost, connection.on_refusal) = (Some(vhost), open.on_refusal);
        self.statistics.count_connection();
        Ok(())
    }

    pub(super) fn close(&mut self, key: ConnectionKey) {
        let connection = &mut self.connections[key];
        if mem::replace(&mut connection.is_closed, true) {
            return;
        }
        connection.is_gone = true;
        self.statistics.connections -= usize::from(connection.vhost.is_some());
        self.release_rights(key);
        self.close_channels(key);
        self.detach(key);
        for queue in mem::take(&mut self.connections[key].exclusive_queues) {
            self.remove_queue(queue);
        }
    }

    pub(super) fn stop_after_refusal(&mut self, key: ConnectionKey, channel: ChannelId) {
        match self.connections[key].on_refusal {
            OnRefusal::Continue => {}
            OnRefusal::StopConnection => self.close(key),
            OnRefusal::StopChannel => {
                self.connections[key].stopped_channels.push(channel);
                self.close_channel(key, channel);
            }
        }
    }

    /// The caller's channel, which exists from its first use.
    pub(super) fn channel(&mut self, caller: Caller) -> ChannelKey {
        let channels = &mut self.connections[caller.connection].channels;
        let new = || self.channels.insert(Channel::new(caller.connection, caller.channel));
        *channels.entry(caller.channel).or_insert_with(new)
    }

    pub(super) fn close_channel(&mut self, key: ConnectionKey, id: ChannelId) {
        if let Some(channel) = self.connections[key].channels.remove(&id) {
            self.remove_channel(channel);
        }
    }

    pub(super) fn close_channels(&mut self, key: ConnectionKey) {
        let mut channels: Vec<_> = self.connections[key].channels.drain().collect();
        // In an order that a seed can reproduce.
        channels.sort_unstable();
        channels.into_iter().for_each(|(_, channel)| self.remove_channel(channel));
        if let Some(attachment) = &mut self.connections[key].attachment {
            let shared = mem::take(&mut attachment.shared_channel);
            self.remove_channel(shared);
        }
    }

    pub(super) fn remove_channel(&mut self, key: ChannelKey) {
        let Some(channel) = self.channels.get_mut(key) else { return };
        // Putting its deliveries back can serve other queues, which must pass it over.
        channel.is_flowing = false;
        let consumers = mem::take(&mut channel.consumers);
        let unacked = std::iter::from_fn(|| channel.unacked.remove_first(u64::MAX)).collect();
        self.requeue(unacked);
        consumers.keys().for_each(|consumer| self.remove_consumer(consumer));
        self.channels.remove(key);
    }
}
