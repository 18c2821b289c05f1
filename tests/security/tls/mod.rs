//! The TLS listeners.

pub mod authority;
pub mod client;
mod files;
mod identities;

use std::io::Write;
use std::time::Duration;

use rumqttc::QoS;
use tokio_rustls::rustls::version::{TLS12, TLS13};
use troika_test_support::mqtt_wire::{encode, publish, subscribe};
use troika_test_support::{stomp, troika};

use self::authority::{Authority, TLS_LISTENERS};
use self::client::{Client, GUEST, LISTENERS, read, rest};

#[test]
fn every_listener_has_a_twin_that_speaks_tls_1_2_and_1_3() {
    let authority = Authority::new();
    let broker = authority.broker().start();
    for version in [&TLS12, &TLS13] {
        let client = Client { versions: &[version], login: GUEST, ..Client::trusting(&authority) };
        assert_eq!(client.enters(&broker, &LISTENERS), LISTENERS);
    }
    for (listener, status) in [("https", "HTTP/1.1 200"), ("wss", "HTTP/1.1 404")] {
        let mut stream = Client::trusting(&authority).connect(&broker, listener);
        stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        assert_eq!(read(&mut stream, status.len()).unwrap(), status.as_bytes());
    }
}

#[test]
fn a_message_larger_than_the_sockets_buffers_comes_back_whole() {
    let authority = Authority::new();
    let (broker, client) = (authority.broker().start(), Client::trusting(&authority));
    let mut stream = client.connect(&broker, "mqtts");
    assert_eq!(client.mqtt(&mut stream), Some(true));
    stream.write_all(&encode(&subscribe("t", QoS::AtMostOnce))).unwrap();
    read(&mut stream, 5).unwrap();
    let mut body = vec![0; 12 << 20];
    troika_test_support::seeded_rng().fill(&mut body);
    let message = encode(&publish(0, "t", QoS::AtMostOnce, body));
    stream.write_all(&message).unwrap();
    assert!(read(&mut stream, message.len()).unwrap() == message);
}

#[tokio::test]
async fn what_a_client_sends_before_it_hangs_up_is_handled() {
    let authority = Authority::new();
    let (broker, client) = (authority.broker().start(), Client::trusting(&authority));
    let mut worker = stomp::connect(&broker).await;
    worker.subscribe("/queue/q", &[]).await;
    for says_goodbye in [true, false] {
        let body = says_goodbye.to_string();
        let message = encode(&publish(0, "$queue/q", QoS::AtMostOnce, body.as_str()));
        let mut stream = client.tls(client.tcp(&broker, "mqtts"));
        stream.write_all(&[client.mqtt_connect(), message].concat()).unwrap();
        if says_goodbye {
            stream.conn.send_close_notify();
        }
        stream.flush().unwrap();
        drop(stream);
        assert_eq!(worker.receive().await.text(), body);
    }
}

#[tokio::test]
async fn a_client_without_tls_is_closed_and_the_log_says_why() {
    let authority = Authority::new();
    let (broker, client) = (authority.broker().start(), Client::trusting(&authority));
    drop(client.tcp(&broker, "amqps"));
    assert_ne!(client.mqtt(&mut client.tcp(&broker, "mqtts")), Some(true));
    let line = broker.wait_for_log("closing the connection").await;
    assert!(line.contains("expects TLS") && line.contains("mqtts"), "{line}");
}

#[tokio::test]
async fn a_handshake_that_never_ends_is_cut_off() {
    let authority = Authority::new();
    let broker = authority.broker().settings("limits.login_seconds = 1").start();
    let client = Client { preamble: b"\x16\x03\x01", ..Client::trusting(&authority) };
    for mut stream in TLS_LISTENERS.map(|listener| client.tcp(&broker, listener)) {
        assert_eq!(rest(&mut stream), b"");
    }
    broker.wait_for_log("handshake in time (limits.login_seconds)").await;
}

#[test]
fn the_handshake_and_the_login_share_one_time_limit() {
    let authority = Authority::new();
    let broker = authority.broker().settings("limits.login_seconds = 3").start();
    let client = Client::trusting(&authority);
    // Each half is within the limit. A slow machine only makes the client later still.
    let half = Duration::from_secs(2);
    let mut stream = client.tls(client.tcp(&broker, "mqtts"));
    std::thread::sleep(half);
    let _too_late = stream.flush();
    std::thread::sleep(half);
    assert_ne!(client.mqtt(&mut stream), Some(true));
}

#[test]
fn shutdown_waits_for_no_handshake() {
    let authority = Authority::new();
    let mut broker = authority.broker().start();
    let client = Client::trusting(&authority);
    let _silent = client.tcp(&broker, "mqtts");
    assert!(client.gets_in(&broker, "mqtts"));
    assert!(broker.terminate().success());
    assert_eq!(broker.log_line("WARN"), None);
}

#[test]
fn the_benchmark_checks_every_message_over_tls() {
    let authority = Authority::new();
    let broker = authority.broker().start();
    let bench = |workload: &str, trusted: &Authority| {
        let mut command = troika();
        command.args(["bench", "--tls", "--ca-file"]).arg(trusted.file("ca"));
        for protocol in ["mqtt", "amqp", "stomp"] {
            command.arg(format!("--{protocol}={}", broker.address(&format!("{protocol}s"))));
        }
        command.args(workload.split(' ')).output().unwrap()
    };
    for workload in [
        "mqtt-q1 --messages 3000",
        "stomp-durable --messages 3000",
        "amqp-durable --messages 20 --body-bytes 500000",
    ] {
        let output = bench(workload, &authority);
        assert!(output.status.success(), "{}", output.stderr.escape_ascii());
    }
    let refused = String::from_utf8(bench("mqtt-q1", &Authority::new()).stderr).unwrap();
    assert!(refused.contains("invalid peer certificate"), "{refused}");
}
