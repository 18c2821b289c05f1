//! Hands a message to a consumer, and decides when it may leave.

use std::num::NonZeroU64;

use super::dispatch::Place;
use crate::connection::{Consumer, Role, Taken};
use crate::keys::{ChannelKey, ConnectionKey, ConsumerKey, NEVER, QueueKey, Time};
use crate::machine::Core;
use crate::queue::{Item, Mark, Queue};
use crate::store::{Gate, NO_GATE};
use crate::{Delivery, Event, Message, Notice, Qos, Step};

/// What a delivery costs against a connection's credit, beside its message.
const DELIVERY_BYTES: usize = size_of::<Event>();

impl Core {
    #[inline(always)]
    pub fn deliver(&mut self, key: QueueKey, place: Place, consumer: ConsumerKey) {
        let Consumer { connection, channel, id, role, .. } = self.consumers[consumer];
        let is_released =
            self.queues[key].lanes[usize::from(place.0)].item(place.1).mark.has(Mark::RELEASED);
        let (mut delivery, gate) = self.hand_over(key, place, channel, consumer, role);
        if is_released {
            let (gate, packet_id) = (self.store.gate(), delivery.packet_id);
            return self.connections.send(
                connection,
                gate,
                Event::Notice(Notice::Release { packet_id }),
                0,
            );
        }
        delivery.consumer = id;
        self.send_delivery(connection, gate, delivery);
    }

    #[inline(always)]
    pub fn send_delivery(&mut self, connection: ConnectionKey, gate: Gate, delivery: Delivery) {
        self.statistics.count_sent(&delivery.message);
        let bytes = delivery.message.size_bytes() + DELIVERY_BYTES;
        self.connections.send(connection, gate, Event::Delivery(delivery), bytes);
    }

    /// Takes a message out of its lane, to be finished with or to await its acknowledgement.
    #[inline(always)]
    pub(super) fn hand_over(
        &mut self,
        key: QueueKey,
        (priority, index): Place,
        channel: ChannelKey,
        consumer: ConsumerKey,
        role: Role,
    ) -> (Delivery, Gate) {
        let lane = &mut self.queues[key].lanes[usize::from(priority)];
        let item = lane.take(index, &mut self.store);
        let needs_sync = lane.note_delivery(&item, &mut self.store) || item.mark.has(Mark::MOVED);
        self.entrust((key, priority), item, needs_sync, channel, consumer, role)
    }

    #[inline(always)]
    pub fn entrust(
        &mut self,
        (key, priority): (QueueKey, u8),
        mut item: Item,
        needs_sync: bool,
        channel_key: ChannelKey,
        consumer: ConsumerKey,
        role: Role,
    ) -> (Delivery, Gate) {
        self.spend(1);
        let message = item.message.take().expect("a place is that of a message at hand");
        let mark = if role == Role::Session { item.mark } else { item.mark.without_arrival() };
        let mut delivery = self.new_delivery(key, message, mark, item.expiry);
        if role != Role::Session {
            delivery.arrived_ms =
                item.mark.arrival(self.now).saturating_add_signed(self.wall_ahead_ms);
        }
        let (queue, channel) = (&mut self.queues[key], &mut self.channels[channel_key]);
        let mut count = |queue: &mut Queue, step: Step, is_taken: bool| {
            queue.steps[step] += u64::from(is_taken);
            self.statistics.counters.steps[step] += u64::from(is_taken);
        };
        count(queue, Step::Delivered, true);
        count(queue, Step::Redelivered, delivery.redelivered);
        channel.last_tag += 1;
        (delivery.channel, delivery.tag) = (channel.id, channel.last_tag);
        if queue.settings.delivery_limit.is_some() {
            delivery.returns = item.mark.returns();
        }
        match role {
            Role::AutoAck | Role::Ack => delivery.qos = delivery.message.qos(),
            Role::Session => delivery.tag = item.offset,
            Role::Member(options) => {
                delivery.qos = delivery.message.qos().min(options.max_qos);
                delivery.retained |=
                    options.retain_as_published && delivery.message.envelope().retain;
                delivery.subscription_ids = (options.id != 0).then(|| [options.id].into());
                // Whoever had it before, this client's packet id is new.
                delivery.redelivered = false;
            }
        }

        if role.settles_at_once(delivery.qos) {
            queue.lanes[usize::from(priority)].finish(&item, &mut self.store);
        } else {
            if role != Role::Ack {
                delivery.packet_id = role.packet_id(delivery.tag);
                self.connections[channel.connection].window -= 1;
            }
            // A session gives a message back only when its connection ends, so reading it again
            // then is cheaper than counting a reference to each.
            let is_left_on_disk = role == Role::Session || self.store.is_over_budget();
            if !(item.is_stored() && is_left_on_disk) && queue.stream.is_none() {
                item.message = Some(delivery.message.clone());
            }
            self.store.resident_bytes += item.resident_bytes();
            queue.unacked += 1;
            queue.unacked_bytes += u64::from(item.body_bytes);
            if let Some(consumer) = self.consumers.get_mut(consumer) {
                consumer.unacked += 1;
                count(queue, Step::Entrusted, true);
            }
            channel.unacked.push(delivery.tag, Taken { queue: key, priority, consumer, item });
        }
        let gate = self.delivery_gate(&delivery.message, needs_sync);
        (delivery, gate)
    }

    /// A QoS 2 message that left before its sync could be published, and delivered, again.
    #[inline(always)]
    pub fn delivery_gate(&mut self, message: &Message, needs_sync: bool) -> Gate {
        if needs_sync || message.qos() == Qos::ExactlyOnce { self.store.gate() } else { NO_GATE }
    }

    #[inline(always)]
    pub fn new_delivery(
        &mut self,
        key: QueueKey,
        message: Message,
        mark: Mark,
        expiry: Time,
    ) -> Delivery {
        let is_mortal = expiry != NEVER && message.envelope().time_to_live_ms.is_some();
        let remaining_ms =
            || NonZeroU64::new(expiry.saturating_sub(self.now)).unwrap_or(NonZeroU64::MIN);
        Delivery {
            channel: 0,
            consumer: 0,
            tag: 0,
            redelivered: mark.has(Mark::REDELIVERED),
            returns: 0,
            retained: mark.has(Mark::RETAINED),
            remaining_ms: is_mortal.then(remaining_ms),
            qos: mark.qos(),
            packet_id: 0,
            arrived_ms: 0,
            stream_end: None,
            subscription_ids: (mark.subscription_id() != 0)
                .then(|| self.subscription_ids(key, &message, mark)),
            message,
        }
    }
}
