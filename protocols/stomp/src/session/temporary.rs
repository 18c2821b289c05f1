//! `/temp-queue/` destinations, and the subscriptions that naming one in `reply-to` implies.

use troika_broker::{ChannelId, Command, Consume, Declaration, QueueName};

use super::queue_headers::exclusive_queue;
use super::subscriptions::Subscription;
use super::{Link, Requests, Session};
use crate::fault::Fault;

impl Session {
    /// The queue behind a temporary destination, to which the connection is then subscribed.
    pub(super) fn reply_queue(
        &mut self,
        destination: &str,
        requests: &mut Requests<'_>,
    ) -> Result<String, Fault> {
        if let Some(name) = self.temporary_queues.get(destination) {
            return Ok(name.clone());
        }
        let channel =
            self.subscriptions.new_channel(requests.link.settings().limits.subscriptions)?;
        let subscription = Subscription {
            id: Some(destination.into()),
            destination: destination.into(),
            shows_own_destination: true,
            is_implicit: true,
            ..Subscription::default()
        };
        self.register(channel, subscription)?;
        let name = self.temporary_queue(destination, requests);
        let consume = Consume { auto_ack: true, ..Consume::new(QueueName::Public(name.clone())) };
        requests.prepare(channel, Command::Consume(Box::new(consume)));
        Ok(name)
    }

    pub(super) fn temporary_queue(
        &mut self,
        destination: &str,
        requests: &mut Requests<'_>,
    ) -> String {
        let name = self.temporary_queues.entry(destination.into()).or_insert_with(|| {
            let name = format!("amq.gen-{}{:016x}", self.id, fastrand::u64(..));
            let queue = Box::new(exclusive_queue(QueueName::Public(name.clone())));
            requests.prepare(0, Command::DeclareQueue(queue, Declaration::Generated));
            name
        });
        name.clone()
    }

    /// An ActiveMQ script subscribes to its temporary queue itself, and must get every reply.
    pub(super) fn end_implicit_subscription(&mut self, destination: &str, link: &mut Link) {
        if let Some(channel) = self.subscriptions.with_id(destination)
            && self.subscriptions.get(channel).is_some_and(|subscription| subscription.is_implicit)
        {
            self.end_subscription(channel, link);
        }
    }

    pub(super) fn abandoned_temporary_queue(&mut self, channel: ChannelId) -> Option<QueueName> {
        let destination = &self.subscriptions.get(channel)?.destination;
        if self.subscriptions.with_destination(destination).next().is_some() {
            return None;
        }
        self.temporary_queues.remove(destination).map(QueueName::Public)
    }
}
