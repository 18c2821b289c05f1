//! Numbered messages from one publisher to one consumer, checked across crashes.
//!
//! After a crash the publisher sends again only what was not acknowledged, so a lost message is a
//! gap, at which the consumer panics. It also panics at a wrong body, and at a repeat on QoS 2.

mod amqp;
mod mqtt;
mod stomp;

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rumqttc::QoS;
use tokio::task::JoinHandle;

use crate::Broker;

/// How many messages a publisher or a consumer leaves unacknowledged.
const WINDOW: u16 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    MqttQos1,
    MqttQos2,
    Amqp,
    Stomp,
}

/// Each count is also the number of the next message to reach that stage.
#[derive(Default)]
struct Progress {
    sent: u64,
    acknowledged: u64,
    /// By PUBCOMP.
    completed: u64,
    consumed: u64,
    /// The packet ids of QoS 2 deliveries whose PUBREL has not come.
    unreleased: HashSet<u16>,
}

#[derive(Clone)]
pub struct Flow {
    /// Of its topic, and of its queue or session.
    name: String,
    from: Via,
    to: Via,
    body_bytes: usize,
    progress: Arc<Mutex<Progress>>,
}

impl Flow {
    /// Makes the durable queue or session that the consumer will read.
    pub async fn create(broker: &Broker, from: Via, to: Via, body_bytes: usize) -> Self {
        let name = format!("{from:?}-to-{to:?}-{body_bytes}");
        match to {
            Via::MqttQos1 | Via::MqttQos2 => {
                let mut session = crate::mqtt::connect_persistent(broker, &name).await;
                session.subscribe(&name, qos(to)).await;
                session.disconnect().await;
            }
            Via::Amqp | Via::Stomp => {
                let connection = crate::amqp::connect(broker).await;
                let channel = crate::amqp::channel(&connection).await;
                crate::amqp::declare(&channel, &name).await;
                crate::amqp::bind(&channel, &name, "amq.topic", &name).await;
            }
        }
        Self { name, from, to, body_bytes, progress: Arc::default() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// What was acknowledged and is not yet consumed.
    pub fn backlog_bytes(&self) -> u64 {
        let progress = self.progress();
        progress.acknowledged.saturating_sub(progress.consumed) * self.body_bytes as u64
    }

    pub fn acknowledged(&self) -> u64 {
        self.progress().acknowledged
    }

    pub fn consumed(&self) -> u64 {
        self.progress().consumed
    }

    /// Publishes until `total` are acknowledged in all, or the connection ends.
    pub fn publish(&self, broker: &Broker, total: u64) -> JoinHandle<Option<()>> {
        let flow = self.clone();
        match self.from {
            Via::MqttQos1 | Via::MqttQos2 => {
                tokio::spawn(mqtt::publish(flow, broker.mqtt(), total))
            }
            Via::Amqp => tokio::spawn(amqp::publish(flow, broker.amqp(), total)),
            Via::Stomp => tokio::spawn(stomp::publish(flow, broker.stomp(), total)),
        }
    }

    /// Consumes until `total` are consumed in all, or the connection ends.
    pub fn consume(&self, broker: &Broker, total: u64) -> JoinHandle<Option<()>> {
        let flow = self.clone();
        match self.to {
            Via::MqttQos1 | Via::MqttQos2 => {
                tokio::spawn(mqtt::consume(flow, broker.mqtt(), total))
            }
            Via::Amqp => tokio::spawn(amqp::consume(flow, broker.amqp(), total)),
            Via::Stomp => tokio::spawn(stomp::consume(flow, broker.stomp(), total)),
        }
    }

    /// Publishes one message more, and consumes all up to it, so that no gap stays hidden.
    pub async fn verify(&self, broker: &Broker) {
        let total = self.progress().sent + 1;
        for task in [self.consume(broker, total), self.publish(broker, total)] {
            task.await.unwrap().unwrap_or_else(|| panic!("{}: a connection ended", self.name));
        }
        assert_eq!((self.acknowledged(), self.consumed()), (total, total), "{}", self.name);
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock()
    }

    /// The number and body of the message at `cursor`, if the window and `total` allow it.
    fn next_message(&self, cursor: &mut u64, total: u64) -> Option<(u64, Vec<u8>)> {
        let (number, mut progress) = (*cursor, self.progress());
        if number >= total.min(progress.acknowledged + u64::from(WINDOW)) {
            return None;
        }
        *cursor += 1;
        progress.sent = progress.sent.max(*cursor);
        Some((number, self.body(number)))
    }

    fn body(&self, number: u64) -> Vec<u8> {
        number.to_be_bytes().repeat(self.body_bytes.div_ceil(size_of::<u64>()))
    }

    fn check_delivery(&self, body: &[u8]) {
        let (name, mut progress) = (&self.name, self.progress());
        let number = u64::from_be_bytes(*body.first_chunk().expect("a number"));
        let expected = progress.consumed;
        assert!(body == self.body(number), "{name}: message {number} has a wrong body");
        assert!(number <= expected, "{name}: lost messages {expected}..{number}");
        let is_exactly_once = (self.from, self.to) == (Via::MqttQos2, Via::MqttQos2);
        assert!(number == expected || !is_exactly_once, "{name}: message {number} came twice");
        progress.consumed = expected.max(number + 1);
    }
}

fn qos(via: Via) -> QoS {
    if via == Via::MqttQos2 { QoS::ExactlyOnce } else { QoS::AtLeastOnce }
}
