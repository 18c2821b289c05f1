//! A connected client that breaks the protocol loses its connection, and harms no other.

use troika_test_support::mqtt_raw::*;
use troika_test_support::{Broker, seeded_rng};

use crate::each_version;

const MALFORMED: u8 = 0x81;
const PROTOCOL_ERROR: u8 = 0x82;

type Case = (&'static str, Vec<u8>, u8);

fn in_every_version(version: Version) -> Vec<Case> {
    let publish = |topic, qos| message(topic, qos, "bad").encode(version);
    let subscribe = |filter, options| version.subscribe(1, &[("t", 0), (filter, options)], &[]);
    let flagged = |mut bytes: Vec<u8>, flags: u8| {
        bytes[0] ^= flags;
        bytes
    };
    let raw_topic = |bytes: &[u8]| packet(0x30, &[&string(bytes), &[0]]);
    vec![
        ("MQTT-1.5.4-1, a surrogate", raw_topic(b"\xED\xA0\x80"), MALFORMED),
        ("MQTT-3.3.2-1, an overlong form", raw_topic(b"\xC0\xAF"), MALFORMED),
        ("MQTT-1.5.4-2", publish("t\0", 0), MALFORMED),
        ("MQTT-3.8.3-1, MQTT-4.7.3-2", subscribe("t\0", 0), MALFORMED),
        ("a length of five bytes", vec![0x30, 0x80, 0x80, 0x80, 0x80, 1], MALFORMED),
        ("a topic that passes the end", vec![0x30, 3, 0, 9, b't'], MALFORMED),
        ("packet type 0", vec![0, 0], MALFORMED),
        ("MQTT-2.1.3-1, PUBACK", vec![PUBACK | 2, 2, 0, 1], MALFORMED),
        ("MQTT-2.1.3-1, PINGREQ", vec![PINGREQ | 1, 0], MALFORMED),
        ("a PINGREQ with a body", vec![PINGREQ, 1, 0], MALFORMED),
        ("MQTT-2.2.1-3", message("t", 1, "").numbered(0).encode(version), PROTOCOL_ERROR),
        ("MQTT-2.2.1-3, SUBSCRIBE", version.subscribe(0, &[("t", 0)], &[]), PROTOCOL_ERROR),
        ("MQTT-3.1.0-2, MQTT-3.2.0-2", version.connect("again").encode(), PROTOCOL_ERROR),
        ("a server's packet", vec![PINGRESP, 0], PROTOCOL_ERROR),
        ("MQTT-3.3.1-2", flagged(publish("t", 0), 8), MALFORMED),
        ("MQTT-3.3.1-4", publish("t", 3), MALFORMED),
        ("MQTT-3.3.2-2", publish("t/+", 1), PROTOCOL_ERROR),
        ("MQTT-4.7.0-1", publish("#", 0), PROTOCOL_ERROR),
        ("MQTT-4.7.3-1, a name", publish("", 0), PROTOCOL_ERROR),
        ("MQTT-4.7.3-1, a filter", subscribe("", 0), PROTOCOL_ERROR),
        ("MQTT-3.6.1-1", vec![PUBREL ^ 2, 2, 0, 1], MALFORMED),
        ("MQTT-3.8.1-1", flagged(subscribe("t", 0), 2), MALFORMED),
        ("MQTT-3.8.3-2", version.subscribe(1, &[], &[]), PROTOCOL_ERROR),
        ("MQTT-3.8.3-5", subscribe("t", version.pick(0x04, 0x40)), MALFORMED),
        ("a subscription at QoS 3", subscribe("t", 3), PROTOCOL_ERROR),
        ("MQTT-3.10.1-1", flagged(version.unsubscribe(1, &["t"]), 1), MALFORMED),
        ("MQTT-3.10.3-1", version.unsubscribe(1, &["\0"]), MALFORMED),
        ("MQTT-3.10.3-2", version.unsubscribe(1, &[]), PROTOCOL_ERROR),
        ("MQTT-3.14.1-1", vec![DISCONNECT | 1, 0], MALFORMED),
        ("MQTT-3.15.1-1", vec![0xF1, 0], MALFORMED),
        ("MQTT-4.7.1-1", subscribe("#/t", 0), MALFORMED),
        ("MQTT-4.7.1-2", subscribe("t+", 0), MALFORMED),
        ("MQTT-4.8.2-1", subscribe("$share//t", 0), PROTOCOL_ERROR),
        ("MQTT-4.8.2-2", subscribe("$share/+/t", 0), PROTOCOL_ERROR),
        ("MQTT-4.12.0-7", vec![0xF0, 0], PROTOCOL_ERROR),
    ]
}

fn in_5() -> Vec<Case> {
    let publish = |properties: &[Property]| {
        Message { properties: properties.into(), ..message("t", 1, "bad") }.encode(V5)
    };
    let subscribe = |filter, options| V5.subscribe(1, &[(filter, options)], &[]);
    let lasting = packet(DISCONNECT, &[&[0], &V5.properties(&[session_expiry(1)])]);
    vec![
        ("MQTT-1.5.7-1", publish(&[user("name", "\0")]), MALFORMED),
        ("an unknown property", publish(&[Property(0x7F, vec![0])]), MALFORMED),
        ("a misplaced property", publish(&[will_delay(1)]), MALFORMED),
        ("a repeated property", publish(&[content_type(""), content_type("")]), PROTOCOL_ERROR),
        ("MQTT-3.3.2-8", publish(&[topic_alias(0)]), 0x94),
        ("MQTT-3.3.2-9", publish(&[topic_alias(129)]), 0x94),
        ("MQTT-3.3.2-13", publish(&[response_topic("\0")]), MALFORMED),
        ("MQTT-3.3.2-14", publish(&[response_topic("#")]), PROTOCOL_ERROR),
        ("MQTT-3.3.2-19", publish(&[content_type("\0")]), MALFORMED),
        ("MQTT-3.3.4-6", publish(&[subscription_id(1)]), PROTOCOL_ERROR),
        ("subscription id 0", V5.subscribe(1, &[("t", 0)], &[subscription_id(0)]), PROTOCOL_ERROR),
        ("MQTT-3.8.3-4", subscribe("$share/g/t", NO_LOCAL), PROTOCOL_ERROR),
        ("Retain Handling 3", subscribe("t", 0x30), PROTOCOL_ERROR),
        ("a session expiry that CONNECT did not have", lasting, PROTOCOL_ERROR),
    ]
}

/// MQTT-4.13.1-1, MQTT-4.13.2-1, and the clause that each case names.
#[test]
fn a_violation_ends_the_connection_after_what_came_before_and_sends_the_will() {
    each_version(|version, broker| {
        let mut bystander = version.subscriber(broker, "bystander", "#", 1);
        let cases = [in_every_version(version), version.pick(Vec::new(), in_5())].concat();
        for (case, bytes, code) in &cases {
            println!("{version:?}: {case}");
            let mut client =
                version.connect("bad\nclient").will(message("t", 1, "will")).open(broker);
            let [before, after] =
                [*case, "after"].map(|text| message("t", 1, text).encode(version));
            client.send([&before[..], bytes, &after].concat());
            client.expect_ack(PUBACK, 1);
            client.expect_disconnect(*code);
            assert_eq!([bystander.take().text(), bystander.take().text()], [case, "will"]);
        }
        assert_eq!(bystander.texts(), NOTHING);
        drop(bystander);
        broker.terminate();
        let log = broker.log();
        let warnings =
            log.lines().filter(|line| line.contains("WARN") && line.contains(r"bad\nclient"));
        assert_eq!(warnings.count(), cases.len());
    });
}

#[test]
fn in_3_1_a_repeated_packet_may_have_dup_set() {
    let broker = &Broker::start();
    let mut client = V31.client(broker, "c");
    for (mut bytes, answer) in [
        (V31.subscribe(1, &[("t", 0)], &[]), SUBACK),
        (V31.unsubscribe(1, &["t"]), UNSUBACK),
        (vec![PUBREL, 2, 0, 1], PUBCOMP),
    ] {
        bytes[0] |= 8;
        client.send(bytes);
        client.expect_ack(answer, 1);
    }
}

/// Every packet that comes back is decoded strictly, on both connections.
#[test]
fn damaged_conversations_harm_nobody() {
    let rounds = std::env::var("MUTATION_ROUNDS").map_or(100, |text| text.parse().unwrap());
    each_version(|version, broker| {
        let mut rng = seeded_rng();
        let mut bystander = V5.subscriber(broker, "bystander", "#", 1);
        let rich = |message: Message| message.with(message_expiry(9)).with(user("k", "v"));
        let filters = [("a/+/#", 2), ("$share/g/a/#", 1), ("$queue/q", 2), ("#", 0)];
        let packets = [
            version.subscribe(1, &filters, &[subscription_id(300)]),
            version.unsubscribe(2, &filters.map(|(filter, _)| filter)),
            rich(message("a/b", 2, "two")).with(topic_alias(1)).encode(version),
            rich(message("a/b/c", 1, "one")).retained().encode(version),
            message("a/b/c", 0, "").retained().encode(version),
            message("$queue/q", 2, "job").numbered(2).encode(version),
            message("$delayed/1/a/b", 1, "later").encode(version),
            [PUBACK, PUBREC, PUBREL, PUBCOMP].map(|kind| [kind, 2, 0, 1]).concat(),
            [PUBACK, PUBREC, PUBREL, PUBCOMP].map(|kind| [kind, 2, 0x80, 1]).concat(),
        ];
        for _ in 0..rounds {
            let connect = version.connect(["c", "d"][rng.usize(..2)]);
            let connect = if rng.bool() { connect.lasting() } else { connect };
            let connect =
                connect.will(rich(message("a/w", rng.u8(..3), "will")).with(will_delay(1)));
            let mut bytes: Vec<u8> =
                (0..12).flat_map(|_| rng.choice(&packets).unwrap()).copied().collect();
            for _ in 0..rng.usize(..4) {
                let index = rng.usize(..bytes.len());
                bytes[index] ^= if rng.bool() { 1 << rng.u8(..8) } else { rng.u8(..) };
            }
            connect.send(broker, &bytes).hang_up();
        }
        assert!(!bystander.take_all().is_empty());
        broker.restart();
        for client_id in ["c", "d"] {
            version.resume(broker, client_id).hang_up();
        }
        version.client(broker, "last").sync();
    });
}
