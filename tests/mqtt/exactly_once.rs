//! QoS 2 from end to end, while connections break at any packet and the broker is killed.

use std::collections::HashSet;
use std::time::Instant;

use troika_test_support::mqtt_raw::*;
use troika_test_support::{Broker, DEADLINE, seeded_rng};

use crate::each_version_with;

const MESSAGES: u8 = 150;

/// A subscriber that keeps what the specification tells a client to keep, and no more.
struct Receiver {
    name: &'static str,
    client: Option<Client>,
    unreleased: HashSet<u16>,
    numbers: Vec<u8>,
}

impl Receiver {
    /// Handles the packets that are ready, but drops its connection after `patience` of them.
    fn poll(&mut self, version: Version, broker: &Broker, patience: usize) {
        let mut client = self.client.take().unwrap_or_else(|| version.resume(broker, self.name));
        client.send(version.unsubscribe(1, &["none"]));
        for _ in 0..patience {
            match client.next_packet().unwrap() {
                Packet::Message(message) => {
                    if self.unreleased.insert(message.id) {
                        self.numbers.push(message.payload[0]);
                    }
                    client.send_ack(PUBREC, message.id);
                }
                Packet::Reply(Reply { first_byte: PUBREL, id, .. }) => {
                    self.unreleased.remove(&id);
                    client.send_ack(PUBCOMP, id);
                }
                Packet::Reply(_) => return self.client = Some(client),
            }
        }
    }
}

/// MQTT-4.3.3-1, MQTT-4.4.0-1, MQTT-4.6.0-6, MQTT-4.8.2-4, MQTT-4.8.2-5.
#[test]
fn a_subscriber_and_a_share_group_each_get_every_message_once() {
    each_version_with("mqtt.max_inflight = 4", |version, broker| {
        let (mut rng, start) = (seeded_rng(), Instant::now());
        let subscriptions = [("alone", "t"), ("one", "$share/g/t"), ("other", "$share/g/t")];
        let mut receivers = subscriptions.map(|(name, filter)| {
            version.resume(broker, name).subscribe(filter, 2);
            Receiver { name, client: None, unreleased: HashSet::new(), numbers: Vec::new() }
        });
        let mut publisher = version.resume(broker, "publisher");
        let crashes = [(); 3].map(|()| rng.u8(..MESSAGES));
        for number in 0..MESSAGES {
            let mut sent = message("t", 2, [number]);
            if crashes.contains(&number) {
                publisher.send_message(&sent);
                broker.restart();
                receivers.iter_mut().for_each(|receiver| receiver.client = None);
                (publisher, sent) = (version.resume(broker, "publisher"), sent.repeated());
            }
            publisher.publish(sent);
            for _ in 0..rng.usize(..4) {
                receivers[rng.usize(..3)].poll(version, broker, rng.usize(..10));
            }
        }
        let all = Vec::from_iter(0..MESSAGES);
        let is_done = |[alone, one, other]: &[Receiver; 3]| {
            alone.numbers.len().min(one.numbers.len() + other.numbers.len()) >= all.len()
        };
        while !is_done(&receivers) && start.elapsed() < DEADLINE {
            receivers.iter_mut().for_each(|receiver| receiver.poll(version, broker, usize::MAX));
        }
        let [alone, one, other] = receivers.map(|receiver| receiver.numbers);
        assert_eq!(alone, all);
        let mut shared = [one, other].concat();
        shared.sort();
        assert_eq!(shared, all);
    });
}
