//! Retained values that are overwritten and removed without end, which gives checkpoints work.
//!
//! Update `n` goes to topic `n % TOPICS`, so what each topic may hold follows from two counts.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rumqttc::{Packet, Publish, QoS};
use tokio::task::JoinHandle;
use troika_test_support::mqtt_wire::Wire;
use troika_test_support::{Broker, mqtt};

const TOPICS: u64 = 2_000;
const WINDOW: u64 = 64;
/// One update in this many is a removal. It does not divide `TOPICS`, so each topic has its turn.
const REMOVAL_PERIOD: u64 = 7;

#[derive(Default)]
pub struct Retained {
    sent: AtomicU64,
    acknowledged: AtomicU64,
}

fn topic(update: u64) -> String {
    format!("state/{}", update % TOPICS)
}

fn value(update: u64) -> Option<String> {
    (!update.is_multiple_of(REMOVAL_PERIOD)).then(|| format!("{update:0100}"))
}

impl Retained {
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged.load(SeqCst)
    }

    /// Updates until the connection ends.
    pub fn update(self: &Arc<Self>, broker: &Broker) -> JoinHandle<Option<()>> {
        tokio::spawn(self.clone().keep_updating(broker.mqtt()))
    }

    async fn keep_updating(self: Arc<Self>, address: SocketAddr) -> Option<()> {
        let (mut wire, _) = Wire::resume(address, "retainer").await?;
        let mut next = self.acknowledged();
        loop {
            while next < self.acknowledged() + WINDOW {
                let body = value(next).unwrap_or_default();
                let publish = Publish::new(topic(next), QoS::AtLeastOnce, body);
                let pkid = (next % WINDOW) as u16 + 1;
                next += 1;
                self.sent.fetch_max(next, SeqCst);
                wire.send(Packet::Publish(Publish { pkid, retain: true, ..publish })).await?;
            }
            assert!(matches!(wire.receive().await?, Packet::PubAck(_)));
            self.acknowledged.fetch_add(1, SeqCst);
        }
    }

    /// Each topic must be as its last acknowledged update left it, or as a later one would.
    pub async fn verify(&self, broker: &Broker) {
        let mut reader = mqtt::connect(broker, "reader").await;
        reader.subscribe("state/#", QoS::AtLeastOnce).await;
        // Live traffic does not overtake the retained set.
        reader.publish("state/end", QoS::AtLeastOnce, "").await;
        let mut found = HashMap::new();
        loop {
            let publish = reader.receive().await;
            if !publish.retain {
                break;
            }
            found.insert(publish.topic, String::from_utf8(publish.payload.into()).unwrap());
        }
        let (acknowledged, sent) = (self.acknowledged(), self.sent.load(SeqCst));
        for update in acknowledged.saturating_sub(TOPICS)..acknowledged {
            let found = found.remove(&topic(update));
            let mut possible = (update..sent).step_by(TOPICS as usize).map(value);
            assert!(possible.any(|value| value == found), "update {update} became {found:?}");
        }
    }
}
