//! Hands a message to a consumer, and decides when it may leave.

use std::num::NonZeroU64;

use super::dispatch::Place;
use crate::connection::{Channel, Consumer, Outlet, Role, Taken};
use crate::keys::{ChannelKey, ConnectionKey, ConsumerKey, NEVER, QueueKey, Time};
use crate::machine::Core;
use crate::machine::sessions::subscription_ids;
use crate::machine::statistics::Statistics;
use crate::machine::topology::Bindings;
use crate::queue::{Item, Mark, Queue};
use crate::store::{Gate, NO_GATE, Store};
use crate::{Delivery, Event, Message, Notice, Qos, Step};

/// The way from one queue to one connection, looked up once for a run of deliveries.
pub(crate) struct Sender<'a> {
    pub key: QueueKey,
    pub queue: &'a mut Queue,
    pub outlet: Outlet<'a>,
    pub store: &'a mut Store,
    pub work: &'a mut usize,
    pub now: Time,
    wall_ahead_ms: i64,
    statistics: &'a mut Statistics,
    bindings: &'a Bindings,
}

/// Whom a [`Sender`] entrusts its messages to.
pub(crate) struct Receiver<'a> {
    pub channel: &'a mut Channel,
    role: Role,
    /// Null, with no consumer, for a `Get`.
    key: ConsumerKey,
    consumer: Option<&'a mut Consumer>,
}

/// A macro, since a method would borrow the whole core, and a [`Receiver`] needs the rest of it.
macro_rules! sender {
    ($core:ident, $queue:expr, $connection:expr) => {
        Sender {
            key: $queue,
            queue: &mut $core.queues[$queue],
            outlet: $core.connections.outlet($connection),
            store: &mut $core.store,
            work: &mut $core.work,
            now: $core.now,
            wall_ahead_ms: $core.wall_ahead_ms,
            statistics: &mut $core.statistics,
            bindings: &$core.bindings,
        }
    };
}

impl Core {
    #[inline(always)]
    pub fn sender(&mut self, queue: QueueKey, connection: ConnectionKey) -> Sender<'_> {
        sender!(self, queue, connection)
    }

    #[inline(always)]
    pub fn way_to_consumer(&mut self, key: ConsumerKey) -> (Sender<'_>, Receiver<'_>) {
        let consumer = &mut self.consumers[key];
        let Consumer { queue, connection, channel, role, .. } = *consumer;
        let channel = &mut self.channels[channel];
        (
            sender!(self, queue, connection),
            Receiver { channel, role, key, consumer: Some(consumer) },
        )
    }

    pub fn way_to_channel(
        &mut self,
        queue: QueueKey,
        channel: ChannelKey,
        role: Role,
    ) -> (Sender<'_>, Receiver<'_>) {
        let channel = &mut self.channels[channel];
        let sender = sender!(self, queue, channel.connection);
        (sender, Receiver { channel, role, key: ConsumerKey::default(), consumer: None })
    }

    #[inline(always)]
    pub fn deliver(&mut self, place: Place, consumer: ConsumerKey) {
        let (mut sender, mut receiver) = self.way_to_consumer(consumer);
        sender.deliver(place, &mut receiver);
    }
}

impl Sender<'_> {
    #[inline(always)]
    pub fn deliver(&mut self, place: Place, receiver: &mut Receiver<'_>) {
        let mark = self.queue.lanes[usize::from(place.0)].item(place.1).mark;
        let (delivery, gate) = self.hand_over(place, receiver);
        if mark.has(Mark::RELEASED) {
            let notice = Notice::Release { packet_id: delivery.packet_id };
            self.outlet.send(self.store.gate(), Event::Notice(notice), 0);
        } else {
            self.send(gate, delivery);
        }
    }

    /// Sends a message that is in no lane, and that nobody will acknowledge.
    #[inline(always)]
    pub fn deliver_unqueued(&mut self, message: Message, mark: Mark, expiry: Time) {
        self.count(Step::Delivered, true);
        let gate = self.gate(&message, mark.has(Mark::MOVED));
        let delivery = self.new_delivery(message, mark, expiry);
        self.send(gate, delivery);
    }

    #[inline(always)]
    pub fn send(&mut self, gate: Gate, delivery: Delivery) {
        self.statistics.count_sent(&delivery.message);
        let bytes = delivery.message.size_bytes() + size_of::<Event>();
        self.outlet.send(gate, Event::Delivery(delivery), bytes);
    }

    /// Takes a message out of its lane, to be finished with or to await its acknowledgement.
    #[inline(always)]
    pub fn hand_over(
        &mut self,
        (priority, index): Place,
        receiver: &mut Receiver<'_>,
    ) -> (Delivery, Gate) {
        let lane = &mut self.queue.lanes[usize::from(priority)];
        let item = lane.take(index, self.store);
        let needs_sync = lane.note_delivery(&item, self.store) || item.mark.has(Mark::MOVED);
        self.entrust(priority, item, needs_sync, receiver)
    }

    #[inline(always)]
    pub fn entrust(
        &mut self,
        priority: u8,
        item: Item,
        needs_sync: bool,
        receiver: &mut Receiver<'_>,
    ) -> (Delivery, Gate) {
        *self.work = self.work.saturating_sub(1);
        let Receiver { ref mut channel, role, .. } = *receiver;
        let message = item.message.expect("a place is that of a message at hand");
        let mut item = Item { message: None, ..item };
        let mark = if role == Role::Session { item.mark } else { item.mark.without_arrival() };
        let mut delivery = self.new_delivery(message, mark, item.expiry);
        if role != Role::Session {
            delivery.arrived_ms =
                item.mark.arrival(self.now).saturating_add_signed(self.wall_ahead_ms);
        }
        self.count(Step::Delivered, true);
        self.count(Step::Redelivered, delivery.redelivered);
        channel.last_tag += 1;
        (delivery.channel, delivery.tag) = (channel.id, channel.last_tag);
        delivery.consumer = receiver.consumer.as_ref().map_or(0, |consumer| consumer.id);
        if self.queue.settings.delivery_limit.is_some() {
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
            self.queue.lanes[usize::from(priority)].finish(&item, self.store);
        } else {
            if role != Role::Ack {
                delivery.packet_id = role.packet_id(delivery.tag);
                self.outlet.connection.window -= 1;
            }
            // A session gives a message back only when its connection ends, so reading it again
            // then is cheaper than counting a reference to each.
            let is_left_on_disk = role == Role::Session || self.store.is_over_budget();
            if !(item.is_stored() && is_left_on_disk) && self.queue.stream.is_none() {
                item.message = Some(delivery.message.clone());
            }
            self.store.resident_bytes += item.resident_bytes();
            self.queue.unacked += 1;
            self.queue.unacked_bytes += u64::from(item.body_bytes);
            if let Some(consumer) = &mut receiver.consumer {
                consumer.unacked += 1;
                self.count(Step::Entrusted, true);
            }
            let taken = Taken { queue: self.key, priority, consumer: receiver.key, item };
            channel.unacked.push(delivery.tag, taken);
        }
        let gate = self.gate(&delivery.message, needs_sync);
        (delivery, gate)
    }

    #[inline(always)]
    fn count(&mut self, step: Step, is_taken: bool) {
        if is_taken {
            self.statistics.count_steps(self.queue, step, 1);
        }
    }

    /// A QoS 2 message that left before its sync could be published, and delivered, again.
    #[inline(always)]
    fn gate(&mut self, message: &Message, needs_sync: bool) -> Gate {
        if needs_sync || message.qos() == Qos::ExactlyOnce { self.store.gate() } else { NO_GATE }
    }

    #[inline(always)]
    fn new_delivery(&mut self, message: Message, mark: Mark, expiry: Time) -> Delivery {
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
            subscription_ids: match mark.subscription_id() {
                0 => None,
                _ => Some(subscription_ids(self.queue, self.bindings, message.envelope(), mark)),
            },
            message,
        }
    }
}
