//! A connection's subscriptions, by channel, id and destination.

use std::collections::BTreeSet;

use foldhash::HashMap;
use troika_broker::{ChannelId, QueueName};

use crate::fault::{Fault, Quoted, fault};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum AckMode {
    #[default]
    Auto,
    /// `client`: an ACK or NACK covers the earlier messages too.
    Cumulative,
    Individual,
}

#[derive(Default)]
pub struct Subscription {
    /// STOMP 1.0 needs none, and then the destination serves.
    pub id: Option<Box<str>>,
    pub destination: Box<str>,
    pub ack: AckMode,
    /// Its messages show `destination`, and not where they were published.
    pub shows_own_destination: bool,
    /// A `reply-to` header made it, and no SUBSCRIBE.
    pub is_implicit: bool,
    /// What a request to remove the durable subscription would delete.
    pub durable_queue: Option<QueueName>,
    /// The stream that keeps its offset, and under which name. That request forgets it instead.
    pub kept_offset: Option<Box<(QueueName, Box<str>)>>,
    /// How each of its MESSAGE frames starts, up to the last part of `message-id`.
    pub opening: Box<[u8]>,
    /// Where in `opening` the value of `message-id` starts.
    pub message_id_at: usize,
    /// It has been unsubscribed, but deliveries may still be on their way.
    pub has_ended: bool,
}

impl Subscription {
    fn key(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.destination)
    }
}

#[derive(Default)]
pub struct Subscriptions {
    by_channel: HashMap<ChannelId, Subscription>,
    /// These two hold only those that have not ended.
    by_id: HashMap<Box<str>, ChannelId>,
    by_destination: BTreeSet<(Box<str>, ChannelId)>,
    last_channel: ChannelId,
}

impl Subscriptions {
    /// No channel is used twice, so a late ACK cannot settle another subscription's message.
    pub fn new_channel(&mut self, limit: usize) -> Result<ChannelId, Fault> {
        if self.by_id.len() >= limit {
            return Err(fault!(
                "a connection may have at most {limit} subscriptions (limits.subscriptions)"
            ));
        }
        self.last_channel = self.last_channel.checked_add(1).ok_or_else(|| {
            fault!("this connection has used up its subscription numbers. Connect again")
        })?;
        Ok(self.last_channel)
    }

    pub fn insert(&mut self, channel: ChannelId, subscription: Subscription) -> Result<(), Fault> {
        let key = subscription.key();
        if self.by_id.contains_key(key) {
            return Err(fault!(
                "this connection already has the subscription {}. Give each an id of its own",
                Quoted(key)
            ));
        }
        self.by_id.insert(key.into(), channel);
        self.by_destination.insert((subscription.destination.clone(), channel));
        self.by_channel.insert(channel, subscription);
        Ok(())
    }

    #[inline]
    pub fn get(&self, channel: ChannelId) -> Option<&Subscription> {
        self.by_channel.get(&channel)
    }

    #[inline]
    pub fn live(&self, channel: ChannelId) -> Option<&Subscription> {
        self.get(channel).filter(|subscription| !subscription.has_ended)
    }

    pub fn has_used(&self, channel: ChannelId) -> bool {
        (1..=self.last_channel).contains(&channel)
    }

    pub fn with_id(&self, id: &str) -> Option<ChannelId> {
        self.by_id.get(id).copied()
    }

    pub fn with_destination(&self, destination: &str) -> impl Iterator<Item = ChannelId> {
        let all = (destination.into(), 0)..=(destination.into(), ChannelId::MAX);
        self.by_destination.range(all).map(|&(_, channel)| channel)
    }

    /// Frees its id at once.
    pub fn end(&mut self, channel: ChannelId) {
        if let Some(subscription) = self.by_channel.get_mut(&channel) {
            subscription.has_ended = true;
            self.by_id.remove(subscription.key());
            self.by_destination.remove(&(subscription.destination.clone(), channel));
        }
    }

    pub fn forget(&mut self, channel: ChannelId) {
        self.by_channel.remove(&channel);
    }
}
