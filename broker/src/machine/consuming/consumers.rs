//! Starting and ending consumers, and their credit.

use std::collections::VecDeque;

use crate::connection::{Consumer, Role, Selection};
use crate::keys::{ChannelKey, ConnectionKey, ConsumerKey, QueueKey};
use crate::machine::commands::Caller;
use crate::machine::{Core, Failure, Wait};
use crate::routing::Selector;
use crate::{Answer, Consume, ConsumerId, Notice, PrefetchScope, QueueName, Refusal, RefusalKind};

impl Core {
    pub fn consume(&mut self, caller: Caller, consume: &Consume) -> Result<(), Refusal> {
        let queue = self.named_queue(caller, &consume.queue)?;
        self.check_subscriptions(self.connections[caller.connection].consumer_count)?;
        self.check_exclusive_use(queue, consume.exclusive)?;
        let selector = consume.selector.as_deref();
        let reader = self.new_reader(caller, queue, consume.stream.as_ref(), selector, None)?;
        let selector = selector.filter(|_| reader.is_none()).map(Selector::parse).transpose()?;
        let channel = self.channel(caller);
        if self.channels[channel].consumers.get(consume.consumer).is_some() {
            return Err(RefusalKind::PreconditionFailed.because("the consumer's id is in use"));
        }
        let role = if consume.auto_ack { Role::AutoAck } else { Role::Ack };
        self.add_consumer(Consumer {
            id: consume.consumer,
            tag: consume.tag.clone(),
            priority: consume.priority,
            is_exclusive: consume.exclusive,
            selection: selector
                .map(|selector| Box::new(Selection { selector, cursors: Vec::new() })),
            reader,
            ..self.new_consumer(channel, queue, role)
        });
        self.connections[caller.connection].tentative_queue = None;
        Ok(())
    }

    pub fn check_subscriptions(&self, count: usize) -> Result<(), Refusal> {
        let limit = self.settings.limits.subscriptions;
        if count >= limit {
            let text = format!("there are {limit} subscriptions already (limits.subscriptions)");
            return Err(RefusalKind::LimitExceeded.because(text));
        }
        self.check_memory_to_subscribe(count)
    }

    pub fn check_exclusive_use(&self, key: QueueKey, wants_it_alone: bool) -> Result<(), Refusal> {
        match self.queues[key].consumers.first() {
            Some(&first) if wants_it_alone || self.consumers[first].is_exclusive => {
                let text = format!("{} in exclusive use", self.locate_queue(key));
                Err(RefusalKind::AccessRefused.because(text))
            }
            _ => Ok(()),
        }
    }

    pub fn new_consumer(&self, channel: ChannelKey, queue: QueueKey, role: Role) -> Consumer {
        Consumer {
            connection: self.channels[channel].connection,
            channel,
            id: self.channels[channel].consumers.next_id(),
            tag: None,
            queue,
            role,
            prefetch: self.channels[channel].consumer_prefetch,
            unacked: 0,
            priority: 0,
            is_exclusive: false,
            selection: None,
            reader: None,
        }
    }

    pub fn add_consumer(&mut self, consumer: Consumer) -> ConsumerKey {
        let Consumer { connection, channel, id, queue: queue_key, .. } = consumer;
        let queue = &mut self.queues[queue_key];
        if consumer.selection.is_some() {
            queue.selector_count += 1;
            queue.lanes.iter_mut().for_each(|lane| lane.spill_tail(&mut self.store));
        }
        let key = self.consumers.insert(consumer);
        // Most queues have one consumer, so the first takes no spare room.
        if queue.consumers.is_empty() {
            (queue.consumers, queue.ready) = (Vec::with_capacity(1), VecDeque::with_capacity(1));
        }
        queue.consumers.push(key);
        self.channels[channel].consumers.insert(id, key);
        self.connections[connection].consumer_count += 1;
        if queue.consumers.len() == 1 || !queue.settings.single_active_consumer {
            self.make_ready(key);
        }
        self.take_bookmark(queue_key, key);
        self.note_use(queue_key);
        key
    }

    pub fn cancel(&mut self, caller: Caller, id: ConsumerId) {
        let channel = self.channel(caller);
        if let Some(key) = self.channels[channel].consumers.get(id) {
            self.remove_consumer(key);
        }
    }

    /// Ends a consumer whose queue is being deleted.
    pub fn revoke_consumer(&mut self, key: ConsumerKey) {
        let Consumer { connection, channel, id: consumer, .. } = self.unlink_consumer(key);
        self.notify(connection, Notice::Cancelled { channel: self.channels[channel].id, consumer });
    }

    fn unlink_consumer(&mut self, key: ConsumerKey) -> Consumer {
        let mut consumer = self.consumers.remove(key).expect("a consumer ends once");
        if let Some(reader) = &mut consumer.reader {
            // Others may wait for its page, or for its bookmark.
            if reader.is_fetching() {
                self.connections.wake(consumer.connection);
            }
            reader.move_to(u64::MAX, &mut self.store);
            self.queues[consumer.queue].stream_mut().has_news = true;
        }
        self.channels[consumer.channel].consumers.remove(consumer.id);
        self.connections[consumer.connection].consumer_count -= 1;
        consumer
    }

    pub fn remove_consumer(&mut self, key: ConsumerKey) {
        if !self.consumers.contains_key(key) {
            return;
        }
        let consumer = self.unlink_consumer(key);
        let queue = &mut self.queues[consumer.queue];
        let was_first = queue.consumers.first() == Some(&key);
        // Consumers mostly go in the order in which they came, so the searches are short.
        if let Some(index) = queue.consumers.iter().position(|&other| other == key) {
            queue.consumers.remove(index);
        }
        if let Some(index) = queue.ready.iter().position(|&other| other == key) {
            queue.ready.remove(index);
        }
        if queue.consumers.is_empty() {
            (queue.consumers, queue.ready) = Default::default();
        }
        queue.selector_count -= u32::from(consumer.selection.is_some());
        match queue.consumers.first() {
            None if queue.auto_delete && !self.is_shutting_down => {
                return self.remove_queue(consumer.queue);
            }
            Some(&next) if was_first && queue.settings.single_active_consumer => {
                self.make_ready(next)
            }
            _ => {}
        }
        self.note_use(consumer.queue);
        self.mark_dirty(consumer.queue);
    }

    pub fn set_prefetch(&mut self, caller: Caller, scope: PrefetchScope, count: u32) {
        let (key, count) = (self.channel(caller), if count == 0 { u32::MAX } else { count });
        let channel = &mut self.channels[key];
        if scope == PrefetchScope::Channel {
            channel.prefetch = count;
        } else {
            channel.consumer_prefetch = count;
        }
        if scope == PrefetchScope::EveryConsumer {
            channel.consumers.keys().for_each(|consumer| self.consumers[consumer].prefetch = count);
        }
    }

    #[inline(always)]
    pub fn has_room(&self, consumer: &Consumer) -> bool {
        let (connection, channel) =
            (&self.connections[consumer.connection], &self.channels[consumer.channel]);
        connection.has_room()
            && channel.is_flowing
            && match consumer.role {
                // What a session needs depends on the message.
                Role::AutoAck | Role::Session => true,
                Role::Ack => {
                    consumer.unacked < consumer.prefetch
                        && channel.unacked.len() < channel.prefetch as usize
                }
                Role::Member(_) => connection.has_packet_id(channel, channel.last_tag + 1),
            }
    }

    /// Gives the connection's starved consumers their place in line again, if they have room.
    #[inline]
    pub fn revive_consumers(&mut self, connection: ConnectionKey) {
        if self.connections[connection].starved.is_empty() {
            return;
        }
        let mut starved = std::mem::take(&mut self.connections[connection].starved);
        starved.retain(|&key| match self.consumers.get(key) {
            Some(consumer) if self.has_room(consumer) && !self.is_stalled(consumer) => {
                self.make_ready(key);
                false
            }
            consumer => consumer.is_some(),
        });
        self.connections[connection].starved = starved;
    }

    fn make_ready(&mut self, key: ConsumerKey) {
        let queue = self.consumers[key].queue;
        self.line_up(queue, key);
        // A reader may still have a page of a stream that is empty by now.
        if self.queues[queue].has_waiting() || self.consumers[key].reader.is_some() {
            self.mark_dirty(queue);
        }
    }

    /// Puts the consumer behind all others of its priority.
    #[inline]
    pub(super) fn line_up(&mut self, queue: QueueKey, key: ConsumerKey) {
        let (ready, priority) = (&mut self.queues[queue].ready, self.consumers[key].priority);
        let is_ahead = |&other: &ConsumerKey| self.consumers[other].priority >= priority;
        if ready.back().is_none_or(is_ahead) {
            ready.push_back(key);
        } else {
            ready.insert(ready.partition_point(is_ahead), key);
        }
    }

    pub fn get(
        &mut self,
        caller: Caller,
        name: &QueueName,
        auto_ack: bool,
    ) -> Result<Answer, Failure> {
        let key = self.named_queue(caller, name)?;
        self.await_trim(key)?;
        self.note_use(key);
        let Some((priority, index)) = self.queues[key].front(key, &mut self.store) else {
            return if self.queues[key].len() == 0 {
                Ok(Answer::Empty)
            } else {
                Err(Wait::Queue(key).into())
            };
        };
        let (channel, role) =
            (self.channel(caller), if auto_ack { Role::AutoAck } else { Role::Ack });
        let (mut sender, mut receiver) = self.way_to_channel(key, channel, role);
        // Its reply follows a sync of everything, so the delivery's own gate is covered.
        let (delivery, _) = sender.hand_over((priority, index), &mut receiver);
        self.connections[caller.connection].unpaced_bytes += delivery.message.size_bytes();
        self.mark_dirty(key);
        Ok(Answer::Got { delivery: Box::new(delivery), remaining: self.queues[key].count() })
    }
}
