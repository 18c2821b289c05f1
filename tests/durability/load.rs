//! Mixed load: every protocol at both ends, small and large bodies, backlogs and retained values.

use std::fmt;
use std::sync::Arc;

use fastrand::Rng;
use tokio::task::JoinHandle;
use troika_test_support::{Broker, Flow, Via, eventually, troika};

use crate::retained::Retained;

const SHAPES: [(Via, Via, usize); 7] = [
    (Via::MqttQos2, Via::MqttQos2, 200),
    (Via::MqttQos1, Via::MqttQos1, 24),
    (Via::MqttQos1, Via::Amqp, 1_000),
    (Via::MqttQos2, Via::Stomp, 100),
    (Via::Stomp, Via::MqttQos2, 4_000),
    (Via::Amqp, Via::Stomp, 16_000),
    (Via::Stomp, Via::Amqp, 150_000),
];
/// A flow with this much waiting spends the round consuming.
const MAX_BACKLOG_BYTES: u64 = 100 << 20;
/// What the session that is away until the end gets each round. It keeps a little of every segment
/// alive, so segments are rewritten.
const TRICKLE_MESSAGES: u64 = 100;

pub struct Load {
    flows: Vec<Flow>,
    trickle: Flow,
    retained: Arc<Retained>,
    clients: Vec<JoinHandle<Option<()>>>,
}

impl Load {
    pub async fn create(broker: &Broker) -> Self {
        let mut flows = Vec::new();
        for (from, to, body_bytes) in SHAPES {
            flows.push(Flow::create(broker, from, to, body_bytes).await);
        }
        let trickle = Flow::create(broker, Via::MqttQos2, Via::MqttQos2, 56).await;
        Self { flows, trickle, retained: Arc::default(), clients: Vec::new() }
    }

    /// Checks the retained values, starts the clients, and returns once all are at work.
    pub async fn start(&mut self, broker: &Broker, rng: &mut Rng) {
        self.retained.verify(broker).await;
        let mut publishing = Vec::new();
        for flow in &self.flows {
            let has_room = flow.backlog_bytes() < MAX_BACKLOG_BYTES;
            if has_room {
                publishing.push((flow, flow.acknowledged()));
                self.clients.push(flow.publish(broker, u64::MAX));
            }
            // A consumer that always kept up would hide a loss.
            if !has_room || rng.bool() {
                self.clients.push(flow.consume(broker, u64::MAX));
            }
        }
        self.clients.push(self.retained.update(broker));
        eventually("an acknowledgement for each publisher", async || {
            publishing.iter().all(|(flow, before)| flow.acknowledged() > *before)
                || self.clients.iter().any(JoinHandle::is_finished)
        })
        .await;
        assert!(!self.clients.iter().any(JoinHandle::is_finished), "a client ended early");
        let total = self.trickle.acknowledged() + TRICKLE_MESSAGES;
        self.clients.push(self.trickle.publish(broker, total));
    }

    /// Waits for the clients to notice that the broker is gone, and passes on their panics.
    pub async fn join(&mut self) {
        for client in self.clients.drain(..) {
            client.await.unwrap();
        }
    }

    /// Consumes all that was ever acknowledged.
    pub async fn verify(&self, broker: &Broker) {
        self.retained.verify(broker).await;
        for flow in self.flows.iter().chain([&self.trickle]) {
            flow.verify(broker).await;
        }
    }
}

impl fmt::Display for Load {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let messages: u64 = self.flows.iter().chain([&self.trickle]).map(Flow::acknowledged).sum();
        write!(out, "{messages} messages and {} retained updates", self.retained.acknowledged())
    }
}

/// Runs `troika check` on the data of a broker that has ended.
pub fn assert_sound(broker: &Broker) {
    let output = troika().arg("check").arg("--data-dir").arg(broker.data_dir()).output().unwrap();
    let printed = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&printed));
}

/// Returns once `flow`, whose publisher is running, has had no acknowledgement for two seconds.
pub async fn until_held_back(flow: &Flow) {
    eventually("the publisher to be held back", async || {
        let before = flow.acknowledged();
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        flow.acknowledged() == before
    })
    .await;
}
