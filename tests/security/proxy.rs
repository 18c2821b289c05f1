//! The PROXY protocol.

use std::io::Write;

use troika_test_support::seeded_rng;

use crate::tls::authority::{Authority, USER};
use crate::tls::client::{Client, GUEST, LISTENERS, read, rest};

const V1: &[u8] = b"PROXY TCP4 192.0.2.7 192.0.2.1 4711 1883\r\n";

fn v2(command: u8, family: u8, body: &[u8]) -> Vec<u8> {
    let length = (body.len() as u16).to_be_bytes();
    [&b"\r\n\r\n\0\r\nQUIT\n"[..], &[0x20 | command, family], &length, body].concat()
}

/// From 192.0.2.8:4711, with `padding` bytes in an extension that means nothing.
fn v2_with_extension(padding: u16) -> Vec<u8> {
    let addresses = [192, 0, 2, 8, 192, 0, 2, 1, 0x12, 0x67, 0, 1];
    let extension = [&[4][..], &padding.to_be_bytes(), &vec![0; padding.into()]].concat();
    v2(1, 0x11, &[&addresses[..], &extension].concat())
}

fn everywhere() -> String {
    format!("listen.proxy_protocol = {LISTENERS:?}")
}

#[test]
fn every_listener_takes_either_version_and_nothing_else() {
    let authority = Authority::new();
    let broker = authority.broker_of_devices().settings(&everywhere()).start();
    let client = Client { login: Some(USER), ..Client::trusting(&authority) };
    for preamble in [V1, &v2_with_extension(5)] {
        assert_eq!(Client { preamble, ..client }.enters(&broker, &LISTENERS), LISTENERS);
    }
    assert_eq!(client.enters(&broker, &LISTENERS), [""; 0]);
}

#[tokio::test]
async fn the_log_names_the_client_behind_the_proxy() {
    let authority = Authority::new();
    let broker = authority.broker().settings(&everywhere()).start();
    for (preamble, address) in [
        (V1, "192.0.2.7:4711"),
        (b"PROXY TCP6 2001:db8::7 ::1 4711 1883\r\n", "[2001:db8::7]:4711"),
        (&v2_with_extension(65_000), "192.0.2.8:4711"),
    ] {
        let client = Client { preamble, ..Client::trusting(&authority) };
        assert!(!client.gets_in(&broker, "mqtt"));
        broker.wait_for_log(address).await;
    }
}

#[test]
fn nobody_is_a_guest_through_a_proxy_whatever_address_it_gives() {
    let authority = Authority::new();
    let settings = "listen.proxy_protocol = ['mqtt', 'amqp', 'stomps', 'http']";
    let (broker, client) =
        (authority.broker().settings(settings).start(), Client::trusting(&authority));
    let local = b"PROXY TCP4 127.0.0.1 127.0.0.1 4711 1883\r\n";
    let own = v2(0, 0, b"");
    let no_login = [V1, local, b"PROXY UNKNOWN\r\n", &own].map(|header| (header, None));
    for (preamble, login) in no_login.into_iter().chain([(&local[..], GUEST)]) {
        // Those that expect no header refuse it.
        assert_eq!(Client { preamble, login, ..client }.enters(&broker, &LISTENERS), [""; 0]);
    }
    assert!(Client { login: GUEST, ..client }.gets_in(&broker, "stomp"));
}

#[test]
fn a_proxys_own_health_check_is_answered() {
    let authority = Authority::new();
    let broker = authority.broker().settings(&everywhere()).start();
    for preamble in [b"PROXY UNKNOWN\r\n", &v2(0, 0, b"")[..]] {
        let mut stream = Client { preamble, ..Client::trusting(&authority) }.tcp(&broker, "http");
        stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").unwrap();
        assert!(rest(&mut stream).ends_with(b"\r\n\r\nok\n"));
    }
}

#[test]
fn a_header_may_be_split_anywhere_or_joined_to_what_follows() {
    let authority = Authority::new();
    let broker = authority.broker_of_devices().settings(&everywhere()).start();
    let client = Client { login: Some(USER), ..Client::trusting(&authority) };
    for header in [V1, &v2_with_extension(5)] {
        let bytes = [header, &client.mqtt_connect()].concat();
        for piece_bytes in [1, 13, bytes.len()] {
            let mut stream = client.tcp(&broker, "mqtt");
            for piece in bytes.chunks(piece_bytes) {
                stream.write_all(piece).unwrap();
                // Lets the broker read the piece by itself.
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            assert_eq!(read(&mut stream, 4).unwrap(), b"\x20\x02\0\0");
        }
    }
}

#[tokio::test]
async fn a_header_that_is_endless_or_late_is_refused() {
    let authority = Authority::new();
    let settings = everywhere() + "\nlimits.login_seconds = 1";
    let broker = authority.broker().settings(&settings).start();
    let endless = [&b"PROXY UNKNOWN "[..], &[b'x'; 200]].concat();
    for (preamble, cause) in [(&endless[..], "listen.proxy_protocol"), (&V1[..20], "login_seconds")]
    {
        let client = Client { preamble, ..Client::trusting(&authority) };
        assert_eq!(rest(&mut client.tcp(&broker, "mqtt")), b"");
        broker.wait_for_log(cause).await;
    }
}

#[test]
fn damaged_headers_and_handshakes_end_only_their_own_connections() {
    let authority = Authority::new();
    let broker = authority.broker_of_devices().settings(&everywhere()).start();
    let client = Client { login: Some(USER), ..Client::trusting(&authority) };
    let mut hello = Vec::new();
    client.tls(client.tcp(&broker, "mqtts")).conn.write_tls(&mut hello).unwrap();
    let mut rng = seeded_rng();
    for header in [V1, &v2_with_extension(5)].repeat(150) {
        let mut preamble = [header, &hello].concat();
        for reach in [2 * header.len(), preamble.len()] {
            preamble[rng.usize(..reach)] = rng.u8(..);
        }
        let mut stream = Client { preamble: &preamble, ..client }.tcp(&broker, "mqtts");
        let _closed_already = stream.shutdown(std::net::Shutdown::Write);
        rest(&mut stream);
    }
    assert!(Client { preamble: V1, ..client }.gets_in(&broker, "mqtts"));
    assert_eq!(broker.log_line("panicked"), None);
}
