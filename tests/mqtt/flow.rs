//! Receive Maximum, packet ids, and subscribers that do not keep up.

use std::collections::HashSet;

use troika_test_support::mqtt_raw::*;

use crate::{broker_with, each_version_with};

fn numbers(count: u8) -> impl Iterator<Item = Message> {
    (0..count).map(|number| message("t", 1, [number]))
}

/// MQTT-3.3.4-9, MQTT-3.3.4-10, MQTT-4.9.0-1, MQTT-4.9.0-2, MQTT-4.9.0-3.
#[test]
fn each_connection_has_its_own_receive_maximum() {
    let broker = &broker_with("");
    let with_room = |count| V5.connect("c").lasting().with(receive_maximum(count)).open(broker);
    let mut client = with_room(3);
    client.subscribe("t", 1);
    V5.client(broker, "publisher").publish_all(numbers(10));
    let window = client.exactly(3);
    client.send([PINGREQ, 0]);
    client.expect(PINGRESP);
    client.acknowledge(&window[1]);
    assert_eq!(client.receive().payload, [3]);
    assert_eq!(client.arrived(), []);

    let payloads = |room: u16| -> Vec<u8> {
        with_room(room).exactly(room.into()).iter().map(|message| message.payload[0]).collect()
    };
    assert_eq!(payloads(1), [0]);
    assert_eq!(payloads(6), [0, 2, 3, 4, 5, 6]);
}

#[test]
fn a_qos_2_delivery_holds_its_place_until_pubcomp() {
    each_version_with("mqtt.max_inflight = 1", |version, broker| {
        let mut client = version.subscriber(broker, "c", "t", 2);
        client.publish(message("t", 2, "first"));
        client.publish(message("t", 1, "second"));
        let id = client.receive().id;
        client.send_ack(PUBREC, id);
        client.expect_ack(PUBREL, id);
        assert_eq!(client.arrived(), []);
        client.send_ack(PUBCOMP, id);
        assert_eq!(client.texts(), ["second"]);
    });
}

/// MQTT-3.3.4-7.
#[test]
fn a_client_that_passes_the_brokers_receive_maximum_is_disconnected() {
    let broker = &broker_with("mqtt.receive_maximum = 2");
    let mut client = V5.client(broker, "c");
    (1..=5).for_each(|id| client.publish(message("t", 2, "").numbered(id)));
    for id in [1, 2, 2] {
        client.send_message(&message("t", 2, "").numbered(id));
        client.expect_ack(PUBREC, id);
    }
    client.send_message(&message("t", 2, "").numbered(3));
    client.expect_disconnect(0x93);
}

/// MQTT-2.2.1-4, MQTT-4.3.2-1.
#[test]
fn packet_ids_never_wrap_into_one_that_is_in_use() {
    const MESSAGES: usize = 70_000;
    let broker = &broker_with("");
    let mut client = V311.subscriber(broker, "c", "t", 1);
    let mut publisher = V311.client(broker, "publisher");
    for _ in 0..MESSAGES / 10_000 {
        publisher.publish_all(vec![message("t", 1, ""); 10_000]);
    }
    let mut held = Some(client.receive().id);
    let mut received = 1;
    while received < MESSAGES {
        let window = client.arrived();
        let ids: HashSet<_> = window.iter().map(|message| message.id).chain(held).collect();
        assert_eq!(ids.len(), window.len() + held.iter().len());
        received += window.len();
        // The broker may wait for the oldest id rather than skip it.
        let stalled = held.take_if(|_| window.is_empty());
        let done = window.iter().map(|message| message.id).chain(stalled);
        client.send(done.flat_map(|id| packet(PUBACK, &[&id.to_be_bytes()])).collect::<Vec<_>>());
    }
    assert_eq!(client.texts(), NOTHING);
}

#[test]
fn a_subscriber_that_stops_reading_loses_only_its_own_oldest_qos_0_messages() {
    const MESSAGES: u32 = 600;
    let broker = &mut broker_with("");
    let mut stuck = V311.subscriber(broker, "stuck", "t", 0);
    let mut reader = V311.subscriber(broker, "reader", "t", 0);
    let mut publisher = V311.client(broker, "publisher");
    let number = |message: &Message| u32::from_be_bytes(message.payload[..4].try_into().unwrap());
    for sent in 0..MESSAGES {
        publisher.publish(message("t", 0, sent.to_be_bytes().repeat(16 << 10)));
        assert_eq!(number(&reader.take()), sent);
    }
    let kept: Vec<_> = stuck.take_all().iter().map(number).collect();
    assert!(kept.is_sorted() && kept.len() < MESSAGES as usize, "{kept:?}");
    assert_eq!(kept.last(), Some(&(MESSAGES - 1)));
    drop((stuck, reader, publisher));
    broker.terminate();
    assert!(broker.log_line("stuck").is_some());
}
