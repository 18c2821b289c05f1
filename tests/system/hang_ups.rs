//! A client that logs in, sends and hangs up without reading loses nothing.

use std::net::SocketAddr;

use rumqttc::{Connect, Login, Packet};
use troika_test_support::stomp::Frame;
use troika_test_support::{Broker, Raw, amqp, mqtt_wire};

const MESSAGES: u16 = 200;

fn bodies() -> impl Iterator<Item = String> {
    (0..MESSAGES).map(|number| number.to_string())
}

/// A real password takes a while to check, so the close comes before the login's answer.
async fn assert_all_arrive(listener: fn(&Broker) -> SocketAddr, bytes: Vec<u8>) {
    let setup = Broker::setup().env("TROIKA_DEFAULT_USER", "ada").env("TROIKA_DEFAULT_PASS", "pw");
    let broker = setup.start();
    let connection = amqp::connect_as(&broker, "ada", "pw").await.unwrap();
    let channel = amqp::channel(&connection).await;
    amqp::declare(&channel, "jobs").await;
    let mut consumer = amqp::consume(&channel, "jobs").await;

    for resets in [false, true] {
        let mut raw = Raw::connect(listener(&broker)).await;
        raw.send(&bytes).await;
        if resets {
            raw.stream().get_ref().set_zero_linger().unwrap();
        }
        drop(raw);
        for body in bodies() {
            assert_eq!(amqp::receive(&mut consumer).await.data, body.as_bytes());
        }
    }
}

#[tokio::test]
async fn over_mqtt() {
    let login = Some(Login::new("ada", "pw"));
    let mut bytes = mqtt_wire::encode(&Packet::Connect(Connect { login, ..Connect::new("") }));
    for (id, body) in (1..).zip(bodies()) {
        let qos = rumqttc::qos((id % 3) as u8).unwrap();
        bytes.extend(mqtt_wire::encode(&mqtt_wire::publish(id, "$queue/jobs", qos, body)));
    }
    assert_all_arrive(Broker::mqtt, bytes).await;
}

#[tokio::test]
async fn over_stomp() {
    let login = [("accept-version", "1.2"), ("login", "ada"), ("passcode", "pw")];
    let mut bytes = Frame::new("CONNECT", &login, "").encode();
    for body in bodies() {
        let headers = [("destination", "/queue/jobs"), ("receipt", &body)];
        bytes.extend(Frame::new("SEND", &headers, &body).encode());
    }
    assert_all_arrive(Broker::stomp, bytes).await;
}

#[tokio::test]
async fn over_amqp() {
    let frame = |kind: u8, channel: u8, payload: &[u8]| {
        [&[kind, 0, channel][..], &(payload.len() as u32).to_be_bytes(), payload, b"\xce"].concat()
    };
    let method = |channel, class: u8, method: u8, arguments: &[u8]| {
        frame(1, channel, &[&[0, class, 0, method], arguments].concat())
    };
    let start_ok = method(0, 10, 11, b"\0\0\0\0\x05PLAIN\0\0\0\x07\0ada\0pw\x05en_US");
    let tune_ok = method(0, 10, 31, b"\0\x10\0\0\x10\0\0\0");
    let open = method(0, 10, 40, b"\x01/\0\0");
    let channel_open = method(1, 20, 10, b"\0");
    let mut bytes = [b"AMQP\0\0\x09\x01".to_vec(), start_ok, tune_ok, open, channel_open].concat();
    for body in bodies() {
        let header = [&[0, 60, 0, 0][..], &(body.len() as u64).to_be_bytes(), &[0, 0]].concat();
        bytes.extend(method(1, 60, 40, b"\0\0\0\x04jobs\0"));
        bytes.extend(frame(2, 1, &header));
        bytes.extend(frame(3, 1, body.as_bytes()));
    }
    assert_all_arrive(Broker::amqp, bytes).await;
}

#[tokio::test]
async fn a_client_that_is_slow_to_stop_sending_is_not_reset_before_it_reads_why_it_ends() {
    let broker = Broker::start();
    let mut client = troika_test_support::stomp::connect(&broker).await;
    client.write("NONSENSE", &[], "").await;
    // For longer in all than the broker waits in silence.
    for _ in 0..30 {
        client.raw.try_send("\n").await.expect("the broker to go on reading");
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    client.error().await;
}
