//! The acknowledgements of QoS 1 and 2, in both directions.

use troika_test_support::mqtt_raw::*;

use crate::{broker_with, each_version};

/// MQTT-3.8.4-7, MQTT-3.8.4-8, MQTT-3.2.2-10, MQTT-4.3.1-1.
#[test]
fn a_message_goes_at_the_lower_of_its_own_qos_and_the_granted_one() {
    each_version(|version, broker| {
        let mut publisher = version.client(broker, "publisher");
        for granted in 0..3 {
            let mut subscriber = version.subscriber(broker, "subscriber", "t", granted);
            for qos in 0..3 {
                publisher.publish(message("t", qos, ""));
                assert_eq!(subscriber.take().qos, qos.min(granted));
            }
        }
    });
}

/// MQTT-3.3.1-3, MQTT-4.3.2-2, MQTT-4.3.2-4, MQTT-4.3.2-5, MQTT-4.3.3-2, MQTT-4.3.3-12.
#[test]
fn a_finished_packet_id_starts_a_new_message_and_dup_is_not_passed_on() {
    each_version(|version, broker| {
        let mut subscriber = version.subscriber(broker, "subscriber", "t", 2);
        let mut publisher = version.client(broker, "publisher");
        for qos in [1, 1, 2, 2] {
            publisher.publish(message("t", qos, "").numbered(0xFFFF).repeated());
            let got = subscriber.take();
            assert_eq!((got.qos, got.dup), (qos, false));
        }
    });
}

/// MQTT-3.7.2-1, MQTT-4.3.3-8, MQTT-4.3.3-10, MQTT-4.3.3-11.
#[test]
fn each_step_of_a_qos_2_publish_can_be_repeated_after_a_reconnect_or_a_crash() {
    each_version(|version, broker| {
        version.resume(broker, "subscriber").subscribe("t", 2);
        let mut publisher = version.resume(broker, "publisher");
        let once = message("t", 2, "once").numbered(7);
        for attempt in 0..4 {
            if attempt == 3 {
                broker.restart();
            }
            if attempt >= 2 {
                publisher = version.resume(broker, "publisher");
            }
            publisher.send_message(&Message { dup: attempt > 0, ..once.clone() });
            assert_eq!(publisher.expect_ack(PUBREC, 7).code(), 0);
        }
        for code in [0, version.pick(0, 0x92)] {
            publisher.send_ack(PUBREL, 7);
            assert_eq!(publisher.expect_ack(PUBCOMP, 7).code(), code);
            broker.restart();
            publisher = version.resume(broker, "publisher");
        }
        publisher.publish(message("t", 2, "new").numbered(7));
        assert_eq!(version.resume(broker, "subscriber").texts(), ["once", "new"]);
    });
}

/// MQTT-3.3.1-1, MQTT-4.3.3-3 to MQTT-4.3.3-6, MQTT-4.4.0-1.
#[test]
fn a_qos_2_delivery_resumes_at_the_step_that_it_had_reached() {
    each_version(|version, broker| {
        let mut subscriber = version.resume(broker, "subscriber");
        subscriber.subscribe("t", 2);
        version.client(broker, "publisher").publish(message("t", 2, "once"));
        let first = subscriber.receive();
        for has_released in [false, true] {
            for crashes in [false, true] {
                if crashes {
                    broker.restart();
                }
                subscriber = version.resume(broker, "subscriber");
                if has_released {
                    subscriber.expect_ack(PUBREL, first.id);
                } else {
                    assert_eq!(subscriber.receive(), first.clone().repeated());
                }
                assert_eq!(subscriber.arrived(), []);
            }
            subscriber.send_ack(PUBREC, first.id);
            subscriber.expect_ack(PUBREL, first.id);
        }
        subscriber.send_ack(PUBCOMP, first.id);
        subscriber.sync();
        broker.restart();
        assert_eq!(version.resume(broker, "subscriber").texts(), NOTHING);
    });
}

/// MQTT-4.3.2-3, MQTT-4.4.0-1, MQTT-4.6.0-1.
#[test]
fn an_acknowledgement_settles_its_own_message_and_no_other() {
    each_version(|version, broker| {
        let mut subscriber = version.resume(broker, "subscriber");
        subscriber.subscribe("t", 1);
        let mut publisher = version.client(broker, "publisher");
        publisher.publish_all((0..5).map(|number| message("t", 1, [number])));
        let sent = [(); 5].map(|()| subscriber.receive());
        let strays = [sent[4].id + 1, sent[0].id ^ 0x8000, sent[0].id + 0x7FFF, 0xFFFF];
        for id in [sent[3].id, sent[1].id, sent[1].id].into_iter().chain(strays) {
            subscriber.send_ack(PUBACK, id);
        }
        assert_eq!(subscriber.arrived(), []);
        let expected = [0, 2, 4].map(|index| sent[index].clone().repeated());
        assert_eq!(version.resume(broker, "subscriber").exactly(3), expected);
        broker.restart();
        assert_eq!(version.resume(broker, "subscriber").take_all(), expected);
    });
}

/// MQTT-4.4.0-2.
#[test]
fn a_delivery_that_the_client_refuses_is_over() {
    let broker = &broker_with("");
    let mut client = V5.resume(broker, "c");
    client.subscribe("t", 2);
    for (qos, ack) in [(1, PUBACK), (2, PUBREC)] {
        client.publish(message("t", qos, ""));
        let id = client.receive().id;
        client.send(packet(ack, &[&id.to_be_bytes(), &[0x80]]));
    }
    client.sync();
    assert_eq!(V5.resume(broker, "c").texts(), NOTHING);
}

/// MQTT-3.4.2-1, MQTT-3.5.2-1, MQTT-4.3.3-9.
#[test]
fn in_5_an_acknowledgement_says_what_became_of_the_publish() {
    let broker = &broker_with("limits.topic_depth = 3\nlimits.headers = 1");
    let mut client = V5.subscriber(broker, "c", "t", 0);
    for qos in [1, 2] {
        let crowded = message("t", qos, "").with(user("a", "")).with(user("b", ""));
        assert_eq!(client.try_publish(crowded).code(), 0x97);
        for (topic, code) in [("nobody", 0x10), ("a/b/c/d", 0x90), ("$SYS/t", 0x87), ("t", 0)] {
            assert_eq!(client.try_publish(message(topic, qos, topic)).code(), code, "{topic}");
        }
        assert_eq!(client.texts(), ["t"]);
    }
}

/// MQTT-4.6.0-5, MQTT-4.6.0-6.
#[test]
fn one_publishers_messages_keep_their_order_across_qos_levels() {
    each_version(|version, broker| {
        let mut subscriber = version.subscriber(broker, "subscriber", "t/+", 1);
        let sent = |number: usize| {
            message(&format!("t/{}", number % 7), u8::from(number % 3 == 1), number.to_string())
        };
        version.client(broker, "publisher").publish_all((0..5_000).map(sent));
        for number in 0..5_000 {
            assert_eq!(subscriber.take().payload, sent(number).payload);
        }
    });
}
