//! Counters, and the `$SYS` topics that show them under Mosquitto's names. None of it is stored.

use super::Core;
use super::publishing::Source;
use super::timers::Timer;
use crate::keys::{ConnectionKey, QueueKey, Time, VhostKey};
use crate::queue::{Arrival, Queue};
use crate::{
    Counters, Delivery, Ending, Envelope, Identity, Loss, Message, Qos, Spelling, Step,
    TOPIC_EXCHANGE,
};

/// Retained values that each round looks at for expiry.
const SWEEP_VALUES: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Statistics {
    pub started: Time,
    pub connections: usize,
    most_connections: usize,
    pub memory_bytes: u64,
    pub memory_limit_bytes: u64,
    pub free_disk_bytes: u64,
    /// Read from and written to sockets.
    pub traffic_bytes: (u64, u64),
    pub counters: Counters,
}

impl Statistics {
    pub fn count_connection(&mut self) {
        self.connections += 1;
        self.most_connections = self.most_connections.max(self.connections);
    }

    #[inline]
    pub fn count_received(&mut self, message: &Message) {
        self.counters.steps[Step::Published] += 1;
        self.counters.published_bytes += message.body().len() as u64;
    }

    #[inline]
    pub fn count_sent(&mut self, message: &Message) {
        self.counters.delivered_bytes += message.body().len() as u64;
    }

    #[inline(always)]
    pub fn count_steps(&mut self, queue: &mut Queue, step: Step, count: u64) {
        queue.steps[step] += count;
        self.counters.steps[step] += count;
    }

    pub fn count_lost(&mut self, exchange: &str) {
        self.counters.lose(Loss::NoExchange, 1);
        let so_far = self.counters.losses[Loss::NoExchange];
        if so_far.is_power_of_two() {
            tracing::warn!(so_far, "a dead letter or a delayed message is dropped: no {exchange}");
        }
    }
}

impl Core {
    #[inline(always)]
    pub(super) fn count_step(&mut self, key: QueueKey, step: Step) {
        self.statistics.count_steps(&mut self.queues[key], step, 1);
    }

    #[inline]
    pub(super) fn count_loss(&mut self, key: QueueKey, loss: Loss, count: u64) {
        self.queues[key].steps[Step::Dropped] += count;
        self.statistics.counters.lose(loss, count);
    }

    /// What all deliveries so far have taken in outboxes, roughly.
    #[inline]
    pub fn sent_bytes(&self) -> u64 {
        let counters = &self.statistics.counters;
        counters.delivered_bytes + counters.steps[Step::Delivered] * size_of::<Delivery>() as u64
    }

    pub fn set_traffic(&mut self, read_bytes: u64, written_bytes: u64) {
        self.statistics.traffic_bytes = (read_bytes, written_bytes);
    }

    pub(super) fn publish_statistics(&mut self) {
        let interval_ms = self.settings.mqtt.sys_interval_seconds.saturating_mul(1_000);
        self.timers.insert((self.now.saturating_add(interval_ms), Timer::Statistics));
        self.close_idle_accounts();
        for vhost in self.vhosts.values_mut() {
            vhost.retained.sweep(SWEEP_VALUES, self.now, &mut self.store);
        }

        let (mut stored, mut stored_bytes, mut offline) = (0, 0, 0);
        for queue in self.queues.values() {
            stored += queue.len() + u64::from(queue.unacked);
            stored_bytes += queue.body_bytes();
            offline += u64::from(queue.session.is_some() && queue.consumers.is_empty());
        }
        let counts = &self.statistics;
        let Counters { steps, losses, published_bytes, delivered_bytes, .. } = counts.counters;
        let retained: usize = self.vhosts.values().map(|vhost| vhost.retained.len()).sum();
        let numbers = [
            ("clients/connected", counts.connections as u64),
            ("clients/disconnected", offline),
            ("clients/total", counts.connections as u64 + offline),
            ("clients/maximum", counts.most_connections as u64),
            ("bytes/received", counts.traffic_bytes.0),
            ("bytes/sent", counts.traffic_bytes.1),
            ("messages/received", steps[Step::Published]),
            ("messages/sent", steps[Step::Delivered]),
            ("messages/stored", stored),
            ("publish/messages/received", steps[Step::Published]),
            ("publish/messages/sent", steps[Step::Delivered]),
            ("publish/messages/dropped", losses[Loss::SlowSubscriber]),
            ("publish/bytes/received", published_bytes),
            ("publish/bytes/sent", delivered_bytes),
            ("store/messages/count", stored),
            ("store/messages/bytes", stored_bytes),
            ("subscriptions/count", self.bindings.all.len() as u64),
            ("retained messages/count", retained as u64),
            ("heap/current", counts.memory_bytes),
        ];
        let texts = [
            ("version", format!("troika version {}", env!("CARGO_PKG_VERSION"))),
            ("uptime", format!("{} seconds", (self.now - counts.started) / 1_000)),
        ];
        for (name, text) in
            numbers.map(|(name, number)| (name, number.to_string())).into_iter().chain(texts)
        {
            let message = system_message(name, &text, true);
            if !self.vhosts[self.default_vhost].retained.holds(&message) {
                self.publish_system(self.default_vhost, &message);
            }
        }
    }

    /// Tells the session's virtual host that its client has come or gone.
    pub(super) fn announce(&mut self, connection: ConnectionKey, session: QueueKey, event: &str) {
        let topic_exchange =
            &self.exchanges[self.vhosts[self.queues[session].vhost].topic_exchange];
        let key = [b"$SYS.broker.connection.", event.as_bytes()].concat();
        if !topic_exchange.may_route(&key) && self.inspection.watches.is_empty() {
            return;
        }
        let connection = &self.connections[connection];
        let body = serde_json::json!({
            "client_id": self.client_id(session),
            "user": connection.identity.as_ref().and_then(Identity::name),
            "address": connection.address.map(|address| address.to_string()),
            "taken_over": connection.ending == Some(Ending::TakenOver),
            "time_ms": self.wall_ms(),
        });
        let message = system_message(&format!("connection/{event}"), &body.to_string(), false);
        self.publish_system(self.queues[session].vhost, &message);
    }

    fn publish_system(&mut self, vhost: VhostKey, message: &Message) {
        let arrival = Arrival { is_transient: true, ..Arrival::new(message, self.now) };
        self.forward(vhost, arrival, Source::Broker);
    }
}

fn system_message(name: &str, body: &str, retain: bool) -> Message {
    let topic = format!("$SYS/broker/{name}");
    let envelope = Envelope {
        exchange: TOPIC_EXCHANGE.as_bytes(),
        key: topic.as_bytes(),
        spelling: Spelling::Slashes,
        qos: Qos::AtMostOnce,
        retain,
        ..Envelope::default()
    };
    Message::new(&envelope, body.as_bytes())
}
