//! CONNECT, CONNACK, keep-alive, and how the broker ends a connection.

use std::time::{Duration, Instant};

use troika_test_support::Broker;
use troika_test_support::mqtt_raw::*;

use crate::{broker_with, each_version, let_pass};

#[test]
fn clients_of_all_versions_share_a_port_and_reach_each_other() {
    let broker = &Broker::start();
    let mut clients =
        Version::ALL.map(|version| version.subscriber(broker, &format!("{version:?}"), "t", 2));
    for (sender, qos) in (0..3).flat_map(|sender| (0..3).map(move |qos| (sender, qos))) {
        let body = [sender as u8, qos, 0xFF];
        clients[sender].publish(message("t", qos, body).with(user("only in", "5.0")));
        for (index, client) in clients.iter_mut().enumerate() {
            let got = client.take();
            assert_eq!((&*got.topic, got.qos, &*got.payload), ("t", qos, &body[..]));
            assert_eq!(got.properties.len(), usize::from(sender == 2 && index == 2));
        }
    }
}

/// MQTT-3.1.0-1, MQTT-3.1.2-1, MQTT-3.1.2-2.
#[test]
fn the_first_packet_must_be_a_connect_of_a_known_protocol() {
    let broker = &Broker::start();
    let other_name = packet(0x10, &[&string("MQTX"), &[4, 2, 0, 0], &string("c")]);
    for start in [&[PINGREQ, 0][..], b"GET / HTTP/1.1\r\n\r\n", &[0x11, 0], &other_name] {
        let mut client = Client::dial(broker, V311);
        client.send(start);
        assert_eq!(client.last_words(), None);
    }
    for (version, level) in [(V311, 3), (V311, 6), (V31, 4)] {
        let mut connect = version.connect("c");
        connect.level = level;
        assert_eq!(connect.refusal(broker).unwrap().code(), 1);
    }
}

/// MQTT-3.1.2-3, -9, -11, -12, -13, -16, -17, -18, -19, MQTT-3.1.3-4, -11, -12, MQTT-3.1.4-1.
#[test]
fn a_malformed_connect_is_refused() {
    let broker = &Broker::start();
    for version in [V311, V5] {
        let plain = || version.connect("c");
        let flipped = |mut connect: Connect, flags: u8| {
            connect.flags ^= flags;
            connect
        };
        let mut cases =
            [0x01, 0x04, 0x08, 0x20, 0x40, 0x80].map(|bit| flipped(plain(), bit)).to_vec();
        cases.extend([0x40, 0xC0].map(|bits| flipped(plain().login("guest", "guest"), bits)));
        cases.extend(
            [("w", 3), ("w\0", 0)].map(|(topic, qos)| plain().will(message(topic, qos, ""))),
        );
        cases.extend([version.connect("c\0"), plain().login("\0", "")]);
        for connect in cases {
            let code = connect.refusal(broker).map(|connack| connack.code());
            assert_eq!(code, version.pick(None, Some(0x81)), "{:?}", connect.encode());
        }
    }
}

/// MQTT-3.1.4-2, MQTT-3.2.2-8, MQTT-4.12.0-1, MQTT-4.13.1-1.
#[test]
fn a_refusal_in_5_has_a_code_and_names_its_cause() {
    let broker = &broker_with("limits.bytes_before_login = 4096");
    let plain = || V5.connect("c");
    for (connect, code, cause) in [
        (plain().with(authentication_method("SCRAM-SHA-1")), 0x8C, "SCRAM-SHA-1"),
        (plain().with(receive_maximum(0)), 0x82, "ReceiveMaximum"),
        (plain().with(maximum_packet_size(0)), 0x82, "MaximumPacketSize"),
        (plain().with(session_expiry(1)).with(session_expiry(1)), 0x82, "twice"),
        (plain().with(request_problem_information(2)), 0x82, "0 or 1"),
        (plain().with(topic_alias(1)), 0x81, "TopicAlias"),
        (plain().will(message("w/+", 0, "")), 0x82, "wildcard"),
        (plain().will(message("$delayed/1/w", 0, "")), 0x90, "Will Delay Interval"),
        (plain().will(message("w", 0, [0; 4_096])), 0x95, "limits.bytes_before_login"),
        (plain().login("elsewhere:guest", "guest"), 0x87, "elsewhere"),
    ] {
        let connack = connect.refusal(broker).unwrap();
        assert_eq!(connack.code(), code, "{cause}");
        assert!(connack.reason_string().unwrap().contains(cause), "{connack:?}");
    }
}

/// MQTT-3.1.4-2, MQTT-3.1.4-6.
#[test]
fn a_refused_login_takes_no_session_over_and_publishes_nothing() {
    each_version(|version, broker| {
        let mut owner = version.connect("c").login("/:guest", "guest").open(broker);
        owner.subscribe("t", 1);
        let stranger = version.connect("c").login("guest", "wrong").will(message("t", 1, "will"));
        let mut stranger = stranger.send(broker, &message("t", 1, "behind").encode(version));
        assert_eq!(stranger.last_words().unwrap().code(), version.pick(4, 0x86));
        assert_eq!(owner.texts(), NOTHING);
    });
}

#[test]
fn packets_behind_connect_are_answered_after_connack() {
    each_version(|version, broker| {
        let publish = message("t", 1, "early").encode(version);
        let behind = [version.subscribe(2, &[("t", 1)], &[]), publish].concat();
        let mut client = version.connect("c").send(broker, &behind);
        client.expect(CONNACK);
        client.expect_ack(SUBACK, 2);
        client.expect_ack(PUBACK, 1);
        assert_eq!(client.texts(), ["early"]);

        let mut client = version.connect("d").send(broker, &[PINGREQ, 0]);
        client.expect(CONNACK);
        client.expect(PINGRESP);
    });
}

/// MQTT-3.1.3-5, -6, -7, -8, MQTT-3.2.2-16.
#[test]
fn an_empty_client_id_gets_a_new_one_where_the_version_allows() {
    let broker = &Broker::start();
    assert_eq!(V31.connect("").refusal(broker).unwrap().code(), 2);
    assert_eq!(V311.connect("").lasting().refusal(broker).unwrap().code(), 2);
    let long = "é/#".repeat(5_000);
    let ids = [(V311, ""), (V311, ""), (V31, &long), (V311, "0123456789abcdefghijXYZ")];
    ids.map(|(version, id)| version.client(broker, id)).iter_mut().for_each(Client::sync);

    let assigned = |client: Client| {
        find_text(&client.connack.properties, ASSIGNED_CLIENT_ID).map(String::from)
    };
    let [first, second] = [(); 2].map(|()| assigned(V5.resume(broker, "")).unwrap());
    assert_ne!(first, second);
    let resumed = V5.resume(broker, &first);
    assert!(resumed.connack.session_present);
    assert_eq!(assigned(resumed), None);
}

/// MQTT-3.1.2-22, MQTT-3.2.2-22, MQTT-3.12.4-1.
#[test]
fn silence_past_the_keep_alive_ends_the_connection_and_sends_the_will() {
    each_version(|version, broker| {
        let mut watcher = version.subscriber(broker, "watcher", "will", 1);
        let start = Instant::now();
        let connect = version.connect("silent").keep_alive(1).will(message("will", 1, "gone"));
        let mut silent = connect.open(broker);
        let mut pinging = version.connect("pinging").keep_alive(1).open(broker);
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| {
                silent.expect_disconnect(0x8D);
                assert!(start.elapsed() >= Duration::from_millis(1_500));
                let_pass(200);
            });
            while !waiting.is_finished() {
                pinging.send([PINGREQ, 0]);
                pinging.expect(PINGRESP);
                let_pass(50);
            }
        });
        assert_eq!(watcher.take().text(), "gone");
    });
}

/// MQTT-3.1.2-21.
#[test]
fn connack_states_the_brokers_terms() {
    let broker = &broker_with(
        "[mqtt]\nmax_keep_alive_seconds = 60\nmax_session_expiry_seconds = 90\n\
         receive_maximum = 7\nmax_topic_aliases = 3\n[limits]\nmessage_bytes = 1024",
    );
    let always = [receive_maximum(7), topic_alias_maximum(3), maximum_packet_size(257 << 10)];
    let terms = |keep_alive, expiry| {
        let client =
            V5.connect("c").keep_alive(keep_alive).with(session_expiry(expiry)).open(broker);
        client.connack.properties.strip_prefix(&always).unwrap().to_vec()
    };
    assert_eq!(terms(60, 90), []);
    assert_eq!(terms(0, 0), [server_keep_alive(60)]);
    assert_eq!(terms(61, 91), [server_keep_alive(60), session_expiry(90)]);
}

#[test]
fn a_shutdown_says_so() {
    each_version(|version, broker| {
        let mut client = version.client(broker, "c");
        broker.signal(rustix::process::Signal::TERM);
        client.expect_disconnect(0x8B);
        drop(client);
        assert!(broker.wait().success());
    });
}
