//! Messages on their way to a session, at each QoS.

use std::mem;

use crate::connection::{Consumer, Role};
use crate::keys::{ConsumerKey, QueueKey};
use crate::machine::Core;
use crate::machine::consuming::{Place, Receiver, Sender};
use crate::queue::{Arrival, Mark, Pace, VolatileItem};
use crate::{Loss, Qos, Step, SubscriptionOptions};

/// How long a slow subscriber may hold its publishers back before it loses messages instead.
const HOLD_MS: u64 = 500;

/// A session has one lane.
const FRONT: Place = (0, 0);

/// What ends a run of deliveries to a session.
enum Obstacle {
    NothingAtHand,
    /// In its socket or among its packet ids.
    NoRoom,
    /// The lane's first message has expired.
    Expired,
    /// The session may have lost the right to the lane's first message.
    Unchecked,
    /// A QoS 0 message had expired, and is gone.
    Lapsed,
}

impl Core {
    /// Delivers from the lane and the QoS 0 messages beside it, in the order in which they came.
    pub fn serve_session(&mut self, key: QueueKey) {
        let Some(&consumer) = self.queues[key].ready.front() else { return };
        // Whether the session is known to have the right to the next message.
        let mut is_checked = false;
        loop {
            let (mut sender, mut receiver) = self.way_to_consumer(consumer);
            let obstacle = loop {
                if let Err(obstacle) = sender.serve_next(&mut receiver, mem::take(&mut is_checked))
                {
                    break obstacle;
                }
            };
            match obstacle {
                Obstacle::NothingAtHand => return,
                Obstacle::NoRoom => return self.starve(key),
                Obstacle::Expired => _ = self.drop_if_expired(key, FRONT),
                Obstacle::Unchecked => is_checked = !self.drop_if_denied(key, FRONT),
                Obstacle::Lapsed => self.count_loss(key, Loss::Expired, 1),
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
                    !connection().has_packet_id(&self.channels[consumer.channel], offset)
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
            return self.deliver((priority, index), consumer);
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
        if !queue.has_waiting() && queue.scans.is_empty() && self.connections[connection].has_room()
        {
            self.sender(key, connection).deliver_unqueued(message, mark, expiry);
        } else {
            self.hold_volatile(key, VolatileItem { message, mark, expiry, after });
        }
    }

    fn hold_volatile(&mut self, key: QueueKey, item: VolatileItem) {
        let volatile = &mut self.queues[key].session_mut().volatile;
        volatile.push(item, &mut self.store);
        if volatile.pace() == Pace::KeepingUp && volatile.is_full(&self.store) {
            volatile.set_pace(Pace::Holding(self.now + HOLD_MS));
        }
        let mut dropped = 0;
        while volatile.pace() == Pace::Dropping && volatile.is_full(&self.store) {
            volatile.pop(u64::MAX, &mut self.store);
            dropped += 1;
        }
        self.count_loss(key, Loss::SlowSubscriber, dropped);
        self.mark_dirty(key);
    }

    pub fn stop_holding_if_due(&mut self, key: QueueKey) {
        if let Some(session) = &mut self.queues[key].session
            && matches!(session.volatile.pace(), Pace::Holding(until) if until <= self.now)
        {
            session.volatile.set_pace(Pace::Dropping);
            let session = self.locate_queue(key);
            let so_far = self.statistics.counters.losses[Loss::SlowSubscriber];
            tracing::warn!(
                so_far,
                "{session} reads too slowly, and loses its oldest QoS 0 messages"
            );
        }
    }
}

impl Sender<'_> {
    /// Sends a session its next message.
    #[inline(always)]
    fn serve_next(
        &mut self,
        receiver: &mut Receiver<'_>,
        is_checked: bool,
    ) -> Result<(), Obstacle> {
        let queue = &mut *self.queue;
        if *self.work == 0 || !queue.has_waiting() {
            return Err(Obstacle::NothingAtHand);
        }
        if !self.outlet.connection.has_room() {
            return Err(Obstacle::NoRoom);
        }
        let first_offset = queue.lanes[0].first_offset();
        if let Some(item) = queue.session_mut().volatile.pop(first_offset, self.store) {
            *self.work -= 1;
            if item.expiry < self.now {
                return Err(Obstacle::Lapsed);
            }
            self.deliver_unqueued(item.message, item.mark, item.expiry);
            return Ok(());
        }
        if !queue.lane_front(self.key, 0, self.store) {
            return Err(Obstacle::NothingAtHand);
        }
        let item = queue.lanes[0].item(0);
        if item.deadline() < self.now {
            return Err(Obstacle::Expired);
        }
        if queue.rechecks && !is_checked {
            return Err(Obstacle::Unchecked);
        }
        if item.mark.qos() != Qos::AtMostOnce
            && !self.outlet.connection.has_packet_id(receiver.channel, item.offset)
        {
            return Err(Obstacle::NoRoom);
        }
        self.deliver(FRONT, receiver);
        self.queue.lanes[0].read_ahead(self.key, self.store);
        Ok(())
    }
}
