//! A session's messages at each QoS, in both directions.

use crate::connection::{Consumer, PACKET_ID_SPAN, Role};
use crate::keys::{ConnectionKey, ConsumerKey, QueueKey};
use crate::machine::Core;
use crate::queue::{Arrival, Mark, Pace, VolatileItem};
use crate::store::rows;
use crate::{Answer, Event, Loss, Notice, Progress, Qos, Refusal, Step, SubscriptionOptions};

/// How long a slow subscriber may hold its publishers back before it loses messages instead.
const HOLD_MS: u64 = 500;

impl Core {
    /// Delivers from the lane and the QoS 0 messages beside it, in the order in which they came.
    pub fn serve_session(&mut self, key: QueueKey) {
        let Some(&consumer) = self.queues[key].ready.front() else { return };
        let connection = self.consumers[consumer].connection;
        while self.work > 0 && self.queues[key].has_waiting() {
            if !self.connections[connection].has_room() {
                return self.starve(key);
            }
            let queue = &mut self.queues[key];
            let first_offset = queue.lanes[0].first_offset();
            if let Some(item) = queue.session_mut().volatile.pop(first_offset, &mut self.store) {
                self.work -= 1;
                if item.expiry >= self.now {
                    self.send_volatile(connection, key, item);
                } else {
                    self.count_loss(key, Loss::Expired, 1);
                }
            } else if !queue.lane_front(key, 0, &mut self.store) {
                return;
            } else if !self.drop_if_expired(key, (0, 0)) && !self.drop_if_denied(key, (0, 0)) {
                if self.is_stalled(&self.consumers[consumer]) {
                    return self.starve(key);
                }
                self.deliver(key, (0, 0), consumer);
                self.queues[key].lanes[0].read_ahead(key, &mut self.store);
            }
        }
    }

    /// Whether a session's consumer must wait for acknowledgements, though its socket has room.
    #[inline(always)]
    pub fn is_stalled(&self, consumer: &Consumer) -> bool {
        let connection = || &self.connections[consumer.connection];
        match consumer.role {
            Role::AutoAck | Role::Ack => false,
            Role::Session => {
                self.queues[consumer.queue].next_needing_packet_id().is_some_and(|offset| {
                    connection().window == 0
                        || self.channels[consumer.channel].unacked.would_wrap(offset)
                })
            }
            // Its own backlog goes first, and no QoS 2 message piles up behind it.
            Role::Member(_) => {
                connection().attachment.is_none_or(|own| self.queues[own.queue].len() > 0)
            }
        }
    }

    /// A QoS 2 message moves to the session's own queue, where its packet id outlives a connection
    /// and no other member can get it (MQTT-4.8.2-4, MQTT-4.8.2-5).
    pub fn deliver_to_member(
        &mut self,
        key: QueueKey,
        (priority, index): (u8, usize),
        consumer: ConsumerKey,
        options: SubscriptionOptions,
    ) {
        let connection = &self.connections[self.consumers[consumer].connection];
        let own = connection.attachment.expect("or it would be stalled").queue;
        let may_move = self.queues[own].is_durable || self.queues[key].is_share_group();
        let lane = self.queues[key].lane_mut(priority);
        let qos =
            lane.item(index).message.as_ref().map(|message| message.qos().min(options.max_qos));
        if qos != Some(Qos::ExactlyOnce) || !may_move {
            return self.deliver(key, (priority, index), consumer);
        }
        let item = lane.take(index, &mut self.store);
        let message = item.message.as_ref().expect("just seen");
        let mut arrival = Arrival {
            position: item.position,
            expiry: item.expiry,
            ..Arrival::new(message, self.now)
        };
        let is_retained = options.retain_as_published && message.envelope().retain;
        let mut mark = Mark::new(Qos::ExactlyOnce, is_retained, options.id);
        mark.set(Mark::SHARED);
        self.queues[own].push(&mut arrival, mark, self.now, &mut self.store);
        self.queues[key].lane_mut(priority).finish(&item, &mut self.store);
        self.mark_dirty(own);
        if self.queues[own].scans.is_empty() {
            self.serve_session(own);
        }
    }

    /// A live QoS 0 message leaves at once if nothing is ahead of it, and is lost on a session that
    /// is offline.
    #[inline(always)]
    pub fn deliver_volatile(&mut self, key: QueueKey, arrival: &Arrival<'_>, mark: Mark) {
        let queue = &mut self.queues[key];
        queue.steps[Step::Published] += 1;
        let Some(connection) = queue.session.as_ref().and_then(|session| session.connection) else {
            return self.count_loss(key, Loss::OfflineSubscriber, 1);
        };
        let (message, expiry, after) =
            (arrival.message.clone(), arrival.expiry, queue.lanes[0].next_offset());
        let item = VolatileItem { message, mark, expiry, after };
        if !queue.has_waiting() && queue.scans.is_empty() && self.connections[connection].has_room()
        {
            self.send_volatile(connection, key, item);
        } else {
            self.hold_volatile(key, item);
        }
    }

    #[inline(always)]
    fn send_volatile(&mut self, connection: ConnectionKey, key: QueueKey, item: VolatileItem) {
        self.count_step(key, Step::Delivered);
        let gate = self.delivery_gate(&item.message, item.mark.has(Mark::MOVED));
        let delivery = self.new_delivery(key, item.message, item.mark, item.expiry);
        self.send_delivery(connection, gate, delivery);
    }

    fn hold_volatile(&mut self, key: QueueKey, item: VolatileItem) {
        let volatile = &mut self.queues[key].session_mut().volatile;
        volatile.push(item, &mut self.store);
        if volatile.pace == Pace::KeepingUp && volatile.is_full(&self.store) {
            volatile.pace = Pace::Holding(self.now + HOLD_MS);
        }
        let mut dropped = 0;
        while volatile.pace == Pace::Dropping && volatile.is_full(&self.store) {
            volatile.pop(u64::MAX, &mut self.store);
            dropped += 1;
        }
        self.count_loss(key, Loss::SlowSubscriber, dropped);
        self.mark_dirty(key);
    }

    pub fn stop_holding_if_due(&mut self, key: QueueKey) {
        if let Some(session) = &mut self.queues[key].session
            && matches!(session.volatile.pace, Pace::Holding(until) if until <= self.now)
        {
            session.volatile.pace = Pace::Dropping;
            let session = self.locate_queue(key);
            let so_far = self.statistics.counters.losses[Loss::SlowSubscriber];
            tracing::warn!(
                so_far,
                "{session} reads too slowly, and loses its oldest QoS 0 messages"
            );
        }
    }

    #[inline(always)]
    pub fn progress(
        &mut self,
        connection: ConnectionKey,
        packet_id: u16,
        progress: Progress,
    ) -> Result<(), Refusal> {
        let attachment = self.attachment(connection)?;
        let is_own = u64::from(packet_id) <= PACKET_ID_SPAN;
        let channel = if is_own { attachment.own_channel } else { attachment.shared_channel };
        let Some(unacked) = self.channels.get_mut(channel).map(|channel| &mut channel.unacked)
        else {
            return Ok(());
        };
        let Some(tag) = unacked.tag_of(packet_id) else { return Ok(()) };
        if progress == Progress::Finished {
            if let Some(taken) = unacked.remove(tag) {
                self.connections[connection].window += 1;
                self.finish(&taken, None);
                self.save_bookmarks();
            }
        } else if let Some(taken) = unacked.get_mut(tag) {
            let is_repeat = taken.item.mark.has(Mark::RELEASED);
            // A client that does not read has its answer on the way already.
            if is_repeat && !self.connections[connection].outbox.has_room() {
                return Ok(());
            }
            taken.item.mark.set(Mark::RELEASED);
            if let Some(queue) = self.queues.get_mut(taken.queue).filter(|_| !is_repeat) {
                let lane = queue.lane_mut(taken.priority);
                if is_own {
                    lane.store_mark(&taken.item, &mut self.store);
                } else {
                    // Its packet id dies with the connection, so there is nothing to resume.
                    lane.finish(&taken.item, &mut self.store);
                    taken.item.position = 0;
                }
            }
            let notice = Event::Notice(Notice::Release { packet_id });
            self.connections.send(connection, self.store.gate(), notice, size_of::<Event>());
        }
        Ok(())
    }

    #[inline]
    pub fn was_received(
        &mut self,
        connection: ConnectionKey,
        packet_id: u16,
    ) -> Result<bool, Refusal> {
        let key = self.attachment(connection)?.queue;
        Ok(self.queues[key].session_mut().received.contains(&packet_id))
    }

    /// Says whether that is durable.
    pub fn note_received(&mut self, connection: ConnectionKey, packet_id: u16) -> bool {
        let queue =
            &mut self.queues[self.connections[connection].attachment.expect("checked").queue];
        queue.session_mut().received.insert(packet_id);
        if queue.is_durable {
            self.store.put(rows::Received::id(queue.id, packet_id), &rows::Received);
        }
        queue.is_durable
    }

    /// Gives the answer, and whether it speaks of anything durable.
    pub fn release(
        &mut self,
        connection: ConnectionKey,
        packet_id: u16,
    ) -> Result<(Answer, bool), Refusal> {
        let key = self.attachment(connection)?.queue;
        let queue = &mut self.queues[key];
        let was_in_use = queue.session_mut().received.remove(&packet_id);
        if was_in_use && queue.is_durable {
            self.store.delete::<rows::Received>(rows::Received::id(queue.id, packet_id));
        }
        Ok((if was_in_use { Answer::Done } else { Answer::Empty }, queue.is_durable))
    }
}
