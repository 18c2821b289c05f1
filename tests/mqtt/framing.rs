//! Packets that are split, joined, empty, large or too large.

use troika_test_support::mqtt_raw::*;
use troika_test_support::seeded_rng;

use crate::{broker_with, each_version, each_version_with};

#[test]
fn any_body_arrives_whole_however_the_stream_is_cut() {
    each_version(|version, broker| {
        let mut rng = seeded_rng();
        let mut subscriber = version.subscriber(broker, "subscriber", "t", 0);
        // Around each length at which the Remaining Length grows by a byte.
        let lengths = (0..2).chain(120..130).chain(16_376..16_386).chain([1 << 21]);
        let mut bodies: Vec<_> = lengths.map(|length| vec![0; length]).collect();
        bodies.iter_mut().for_each(|body| rng.fill(body));
        let mut bytes = version.connect("publisher").encode();
        bodies.iter().for_each(|body| bytes.extend(message("t", 0, body).encode(version)));

        let (mut publisher, mut sent) = (Client::dial(broker, version), 0);
        while sent < bytes.len() {
            let end = bytes.len().min(sent + rng.usize(1..2 + sent / 20));
            publisher.send(&bytes[sent..end]);
            sent = end;
        }
        for body in bodies {
            assert!(subscriber.take().payload == body, "{} bytes", body.len());
        }
    });
}

#[test]
fn what_a_sleepy_sensor_sends_without_reading_is_kept() {
    each_version(|version, broker| {
        let mut subscriber = version.subscriber(broker, "subscriber", "t", 2);
        let readings = [0, 1, 2].map(|qos| message("t", qos, qos.to_string()).encode(version));
        let connect =
            version.connect("sensor").login("guest", "guest").will(message("t", 1, "will"));
        drop(connect.send(broker, &[readings.concat(), vec![DISCONNECT, 0]].concat()));
        assert_eq!([(); 3].map(|()| subscriber.take().qos), [0, 1, 2]);
        assert_eq!(subscriber.texts(), NOTHING);
    });
}

/// MQTT-3.2.2-15.
#[test]
fn a_packet_past_the_limit_is_refused_from_its_header() {
    each_version_with("limits.message_bytes = 1000", |version, broker| {
        let mut client = version.client(broker, "c");
        client.publish(message("t", 1, [0; 1_000]));
        client.send_message(&message("t", 1, [0; 1_001]));
        client.expect_disconnect(0x95);

        let mut client = version.client(broker, "c");
        client.send([vec![0x30], variable(100 << 20)].concat());
        client.expect_disconnect(0x95);
    });
}

/// MQTT-3.1.2-24, MQTT-3.1.2-25.
#[test]
fn a_message_too_large_for_one_client_is_dropped_for_that_client_alone() {
    let broker = &broker_with("");
    let small = V5.connect("small").with(maximum_packet_size(100)).with(receive_maximum(1));
    let mut small = small.with(topic_alias_maximum(0)).open(broker);
    small.subscribe("t", 2);
    let mut large = V5.subscriber(broker, "large", "t", 2);
    let mut publisher = V5.client(broker, "publisher");
    assert_eq!(message("t", 1, [0; 92]).encode(V5).len(), 100);
    for (qos, length) in [(1, 93), (2, 93), (0, 95), (1, 92), (0, 94)] {
        publisher.publish(message("t", qos, vec![0; length]));
    }
    let lengths = |client: &mut Client| -> Vec<_> {
        client.take_all().iter().map(|message| message.payload.len()).collect()
    };
    assert_eq!(lengths(&mut small), [92, 94]);
    assert_eq!(lengths(&mut large), [93, 93, 95, 92, 94]);
}

/// MQTT-3.1.2-29, MQTT-3.2.2-19, MQTT-3.4.2-2, MQTT-3.5.2-2, MQTT-3.9.2-1, MQTT-3.11.2-1,
/// MQTT-3.14.2-3.
#[test]
fn a_reason_string_is_left_out_if_it_is_unwanted_or_does_not_fit() {
    let broker = &broker_with("");
    for (property, in_acks, in_last) in [
        (request_problem_information(1), true, true),
        (request_problem_information(0), false, true),
        (maximum_packet_size(24), false, false),
    ] {
        let connect = V5.connect("c").with(property);
        let mut client = connect.open(broker);
        let mut acks = [1, 2].map(|qos| client.try_publish(message("$queue/", qos, ""))).to_vec();
        acks.push(client.subscribe_all(&[("$queue/#", 0)], &[]));
        client.send(V5.unsubscribe(1, &["$queue/#"]));
        acks.push(client.expect(UNSUBACK));
        for ack in acks {
            assert_eq!((ack.code() >= 0x80, ack.reason_string().is_some()), (true, in_acks));
        }
        client.send([0xF0, 0]);
        let refusal = connect.with(authentication_method("none")).refusal(broker);
        for last in [client.last_words(), refusal] {
            assert_eq!(last.unwrap().reason_string().is_some(), in_last);
        }
    }
}
