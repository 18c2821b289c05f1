//! Direct reply-to: a requester consumes a pseudo-queue, and names it in `reply-to`.
//!
//! Behind the pseudo-queue stands a real one, exclusive and with a generated name, so a responder
//! on any protocol can answer to it.

use amq_protocol::types::ShortString;
use troika_broker::{
    Answer, Command, ConsumerId, Declaration, QueueDefinition, QueueName, QueueSettings, Refusal,
    RefusalKind,
};

use super::answer::declare_ok;
use super::{Channel, Request, generate_name};
use crate::connection::CONTROL;
use crate::exception::{Code, Result};
use crate::reply::{ChannelReply, Reply};

pub const PSEUDO_QUEUE: &str = "amq.rabbitmq.reply-to";
pub const PREFIX: &str = "amq.rabbitmq.reply-to.";

pub struct ReplyQueue {
    consumer: ConsumerId,
    name: ShortString,
}

impl Channel {
    /// The queue goes with its consumer, and the channel may then have another.
    pub(super) fn forget_reply_queue(&mut self, consumer: ConsumerId) {
        self.reply_queue.take_if(|queue| queue.consumer == consumer);
    }
}

impl Request<'_> {
    /// Returns the name of the queue for `consumer` to consume.
    pub(super) fn declare_reply_queue(
        &mut self,
        consumer: ConsumerId,
        no_ack: bool,
    ) -> Result<String> {
        if self.channel.reply_queue.is_some() {
            return Err(Code::PreconditionFailed.because("reply consumer already set"));
        }
        if !no_ack {
            return Err(Code::PreconditionFailed.because("reply consumer cannot acknowledge"));
        }
        let name = generate_name(PREFIX);
        let queue = QueueDefinition {
            name: QueueName::Public(name.to_string()),
            durable: false,
            exclusive: true,
            auto_delete: true,
            settings: QueueSettings::default(),
        };
        self.ask(
            Command::DeclareQueue(Box::new(queue), Declaration::Generated),
            ChannelReply::Silent,
        );
        Ok(self.channel.reply_queue.insert(ReplyQueue { consumer, name }).name.to_string())
    }

    /// What stands in for the pseudo-queue in a request's `reply-to`.
    pub(super) fn reply_address(&self) -> Result<&str> {
        let name = self.channel.reply_queue.as_ref().map(|queue| queue.name.as_str());
        name.ok_or_else(|| Code::PreconditionFailed.because("fast reply consumer does not exist"))
    }

    /// A responder declares a reply address to learn whether the requester still waits. The core
    /// refuses another connection's queue, so this asks on a channel that the refusal may stop.
    pub(super) fn probe_requester(&mut self, queue: ShortString) {
        let inspect = Command::InspectQueue(Box::new(QueueName::Public(queue.to_string())));
        let reply = ChannelReply::RequesterProbed(queue);
        self.link.ask(CONTROL, inspect, Reply::Channel(self.channel.id, self.method, reply));
        self.link.send(CONTROL, Command::CloseChannel);
    }

    pub(super) fn answer_probe(
        &mut self,
        queue: ShortString,
        outcome: std::result::Result<Answer, Refusal>,
    ) {
        match outcome {
            Ok(_) | Err(Refusal { kind: RefusalKind::Locked, .. }) => {
                self.channel.write(&declare_ok(queue, 0, 1), self.link);
            }
            Err(refusal) if !self.channel.failed => {
                self.close(ChannelReply::Failed(refusal.into()))
            }
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::content::ContentWriter;

    #[test]
    fn a_reply_queue_is_forgotten_when_the_core_cancels_its_consumer() {
        let mut channel = Channel::new(0, ContentWriter { channel: 1, max_payload_bytes: 4096 });
        let [other, consumer] = ["a", "b"].map(|tag| channel.consumers.add(&tag.into()).unwrap());
        channel.reply_queue = Some(ReplyQueue { consumer, name: generate_name(PREFIX) });
        channel.lose_consumer(other);
        assert!(channel.reply_queue.is_some());
        assert_eq!(channel.lose_consumer(consumer), Some("b".into()));
        assert!(channel.reply_queue.is_none());
    }
}
