//! What a client knows of its channel and the broker: enough to choose the next operation.

use std::collections::{BTreeMap, BTreeSet};

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::tx::AMQPMethod as Tx;

#[derive(Default)]
pub struct State {
    pub channel: Channel,
    /// With their ready messages and consumers.
    pub queues: BTreeMap<&'static str, (u32, u32)>,
    pub exchanges: Vec<&'static str>,
    internal_exchanges: BTreeSet<String>,
    priority_queues: BTreeSet<String>,
    limited_queues: BTreeSet<String>,
    has_rejecting_queue: bool,
}

/// What ends with the channel.
#[derive(Default)]
pub struct Channel {
    /// Unsettled deliveries: a number that is the same on both brokers, and this one's tag.
    pub held: Vec<(u64, u64)>,
    /// With whether each acknowledges.
    pub consumers: BTreeMap<String, bool>,
    /// One step fed several consumers, so the order of their tags was free.
    pub has_mixed_tags: bool,
    transaction: Option<Uncommitted>,
}

#[derive(Default)]
struct Uncommitted {
    has_publish: bool,
    has_settlement: bool,
}

impl State {
    /// Leaves out what the documented differences, or a free order, would decide.
    pub fn is_comparable(&self, method: &AMQPClass) -> bool {
        let channel = &self.channel;
        let requeues = match method {
            is!(basic::Nack, it) => it.requeue,
            is!(basic::Reject, it) => it.requeue,
            _ => matches!(method, is!(basic::Recover)),
        };
        if requeues && channel.consumers.keys().any(|queue| self.limited_queues.contains(queue)) {
            return false;
        }
        match (method, &channel.transaction) {
            (is!(basic::Qos), _) => channel.consumers.is_empty(),
            (is!(basic::Consume, it), _) => {
                !channel.consumers.contains_key(it.consumer_tag.as_str())
                    && !self.priority_queues.contains(it.queue.as_str())
            }
            (is!(basic::Recover), Some(_)) => false,
            (AMQPClass::Tx(Tx::Select(_)), _) => !self.has_rejecting_queue,
            (is!(queue::Declare, it), Some(_)) if it.arguments.contains_key("x-overflow") => false,
            (is!(basic::Publish, it), Some(open)) => {
                let is_internal = self.internal_exchanges.contains(it.exchange.as_str());
                !(open.has_settlement || is_internal || self.would_fail(method))
            }
            (AMQPClass::Queue(_) | AMQPClass::Exchange(_) | is!(basic::Cancel), Some(open)) => {
                !open.has_publish
            }
            (_, open) => match (settlement(method), open) {
                (Some((number, _)), Some(open)) if number == 0 || open.has_publish => false,
                (Some((_, multiple)), _) => !(multiple && channel.has_mixed_tags),
                (None, _) => true,
            },
        }
    }

    /// A guess, which is right most of the time.
    pub fn would_fail(&self, method: &AMQPClass) -> bool {
        let no_queue = |name: &str| !self.queues.contains_key(name);
        let no_exchange = |name: &str| !name.is_empty() && !self.exchanges.contains(&name);
        match method {
            is!(queue::Declare, it) => no_queue(it.queue.as_str()) == it.passive,
            is!(queue::Bind, it) => {
                no_queue(it.queue.as_str()) || no_exchange(it.exchange.as_str())
            }
            is!(basic::Get, it) => no_queue(it.queue.as_str()),
            is!(basic::Consume, it) => no_queue(it.queue.as_str()),
            is!(basic::Publish, it) => no_exchange(it.exchange.as_str()),
            is!(exchange::Declare, it) => no_exchange(it.exchange.as_str()) == it.passive,
            AMQPClass::Tx(Tx::Commit(_) | Tx::Rollback(_)) => self.channel.transaction.is_none(),
            _ => matches!(settlement(method), Some((0, _))),
        }
    }

    /// The broker accepted the method.
    pub fn follow(&mut self, method: &AMQPClass) {
        let channel = &mut self.channel;
        if let Some(open) = &mut channel.transaction {
            open.has_publish |= matches!(method, is!(basic::Publish));
            open.has_settlement |= settlement(method).is_some();
        }
        match method {
            is!(basic::Consume, it) => {
                channel.consumers.insert(it.consumer_tag.to_string(), !it.no_ack);
            }
            is!(basic::Cancel, it) => {
                channel.consumers.remove(it.consumer_tag.as_str());
            }
            is!(basic::Recover) => channel.held.clear(),
            is!(queue::Declare, it) if !it.passive => {
                self.has_rejecting_queue |= it.arguments.contains_key("x-overflow");
                if it.arguments.inner().keys().any(|name| name.as_str().contains("max-length")) {
                    self.limited_queues.insert(it.queue.to_string());
                }
                if it.arguments.contains_key("x-max-priority") {
                    self.priority_queues.insert(it.queue.to_string());
                }
            }
            is!(exchange::Declare, it) if it.internal => {
                self.internal_exchanges.insert(it.exchange.to_string());
            }
            AMQPClass::Tx(Tx::Select(_)) => {
                channel.transaction.get_or_insert_default();
            }
            AMQPClass::Tx(_) => channel.transaction = Some(Uncommitted::default()),
            _ => {}
        }
    }
}

/// The tag, and whether it is cumulative.
pub fn settlement(method: &AMQPClass) -> Option<(u64, bool)> {
    match method {
        is!(basic::Ack, ack) => Some((ack.delivery_tag, ack.multiple)),
        is!(basic::Nack, nack) => Some((nack.delivery_tag, nack.multiple)),
        is!(basic::Reject, reject) => Some((reject.delivery_tag, false)),
        _ => None,
    }
}
