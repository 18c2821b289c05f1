//! The habits of Sparkplug and Home Assistant.

use std::collections::HashSet;

use troika_test_support::Broker;
use troika_test_support::mqtt_raw::*;

use crate::{each_version, each_version_with, let_pass};

const STATE: &str = "spBv1.0/STATE/host";

/// An edge node sends its birth at QoS 0 right behind CONNECT. Its death is a will at QoS 1.
fn edge_node(version: Version, broker: &Broker, life: u8) -> Client {
    let topic = |kind| format!("spBv1.0/plant/{kind}/node");
    let [birth, data] =
        ["NBIRTH", "NDATA"].map(|kind| message(&topic(kind), 0, [life]).encode(version));
    let connect = version.connect("node").will(message(&topic("NDEATH"), 1, [life]));
    let mut node = connect.send(broker, &[birth, data].concat());
    node.expect(CONNACK);
    node
}

fn host(version: Version, broker: &Broker) -> Client {
    let mut host =
        version.connect("host").will(message(STATE, 1, "offline").retained()).open(broker);
    host.publish(message(STATE, 1, "online").retained());
    host
}

#[track_caller]
fn expect_event(watcher: &mut Client, kind: &str, life: u8) {
    let got = watcher.take();
    assert_eq!((got.topic.split('/').nth(2), &*got.payload), (Some(kind), &[life][..]));
}

#[test]
fn a_sparkplug_death_never_follows_the_next_birth() {
    each_version(|version, broker| {
        let mut watcher = version.subscriber(broker, "watcher", "spBv1.0/plant/#", 1);
        let mut nodes = Vec::new();
        for life in 0..30 {
            // Some connections are taken over, and some drop just as the next one comes.
            if life % 3 == 0 {
                nodes.clear();
            }
            nodes.push(edge_node(version, broker, life));
        }
        for life in 0..30 {
            if life > 0 {
                expect_event(&mut watcher, "NDEATH", life - 1);
            }
            expect_event(&mut watcher, "NBIRTH", life);
            expect_event(&mut watcher, "NDATA", life);
        }
        assert_eq!(watcher.texts(), NOTHING);
    });
}

#[test]
fn sparkplug_state_is_true_across_takeovers_and_restarts() {
    each_version_with("mqtt.will_grace_seconds = 1", |version, broker| {
        let state = |broker: &Broker| version.subscriber(broker, "asker", STATE, 1).texts();
        let mut watcher = version.subscriber(broker, "watcher", STATE, 1);
        let _before = (host(version, broker), host(version, broker), edge_node(version, broker, 0));
        assert_eq!(watcher.texts(), ["online", "offline", "online"]);

        broker.restart();
        let _after = (host(version, broker), edge_node(version, broker, 1));
        let mut watcher = version.subscriber(broker, "watcher", "spBv1.0/+/NDEATH/+", 1);
        let_pass(1_200);
        assert_eq!(state(broker), ["online"]);
        assert_eq!(watcher.texts(), NOTHING);

        watcher = version.resume(broker, "watcher");
        watcher.subscribe("spBv1.0/+/NDEATH/+", 1);
        broker.restart();
        expect_event(&mut version.resume(broker, "watcher"), "NDEATH", 1);
        let mut watcher = version.subscriber(broker, "watcher", STATE, 1);
        while watcher.take().text() != "offline" {}
        assert_eq!(state(broker), ["offline"]);
    });
}

#[test]
fn all_of_home_assistants_discovery_reaches_a_slow_reader() {
    const ENTITIES: usize = 20_000;
    let broker = &mut Broker::start();
    let config = |number| {
        message(&format!("homeassistant/sensor/{number}/config"), 0, [b'x'; 1_000]).retained()
    };
    let mut devices = V311.client(broker, "devices");
    devices.publish_all((0..ENTITIES).map(config));
    broker.restart();

    let mut reader = V311.client(broker, "home-assistant");
    reader.send(V311.subscribe(1, &[("homeassistant/+/+/config", 0)], &[]));
    // Far longer than the broker waits for a reader of live QoS 0 messages.
    let_pass(1_500);
    V311.client(broker, "other").sync();
    reader.expect(SUBACK);
    let mut topics = HashSet::new();
    for count in 0..ENTITIES {
        if count % 1_000 == 0 {
            let_pass(10);
        }
        let got = reader.take();
        assert!(got.retain && topics.insert(got.topic));
    }
    assert_eq!(reader.texts(), NOTHING);
}
