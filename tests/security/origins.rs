//! What a web page can borrow from its visitor's browser: a local address, and a certificate.

use std::io::Write;

use rumqttc::QoS;
use troika_test_support::mqtt_wire::{encode, publish};
use troika_test_support::stomp;

use crate::tls::authority::{Authority, USER};
use crate::tls::client::{Client, GUEST, rest};

const WEB: [&str; 4] = ["http", "websocket", "https", "wss"];
const FOREIGN: [&str; 4] =
    ["https://example.com", "null", "http://localhost.example.com", "http://localhost@example.com"];

#[test]
fn a_foreign_page_is_no_guest() {
    let authority = Authority::new();
    let setup = authority.broker().env("TROIKA_LISTEN_GUEST_ORIGINS", "['http://localhost:3000']");
    let (broker, client) = (setup.start(), Client::trusting(&authority));
    let enters = |login, headers: &[_]| Client { login, headers, ..client }.enters(&broker, &WEB);
    for (login, origins) in [(None, &FOREIGN[..]), (GUEST, &FOREIGN[..1])] {
        assert_eq!(enters(login, &[("origin", "http://localhost:3000")]), WEB);
        for &origin in origins.iter().chain(&["http://localhost:3001"]) {
            assert_eq!(enters(login, &[("origin", origin)]), [""; 0], "{origin}");
        }
    }
    // Its own name now resolves to loopback, so the browser sees one origin.
    assert_eq!(enters(None, &[("origin", "http://example.com"), ("host", "example.com")]), [""; 0]);
}

#[test]
fn a_foreign_page_needs_a_password_although_the_browser_has_a_certificate() {
    let authority = Authority::new();
    let (broker, issued) = (authority.broker_of_devices().start(), authority.issue(USER.0));
    let browser = Client { certificate: Some(&issued), ..Client::trusting(&authority) };
    let own = [("host", "broker.example:15671"), ("origin", "https://Broker.example")];
    assert!(Client { headers: &own, ..browser }.gets_in(&broker, "wss"));
    for origin in FOREIGN {
        let page = Client { headers: &[("origin", origin)], ..browser };
        assert_eq!(page.enters(&broker, &["https", "wss"]), [""; 0], "{origin}");
        assert!(Client { login: Some(USER), ..page }.gets_in(&broker, "wss"), "{origin}");
    }
}

#[test]
fn a_proxys_certificate_is_not_that_of_its_clients() {
    let authority = Authority::new();
    let (broker, issued) = (authority.broker_of_devices().start(), authority.issue(USER.0));
    let proxy = Client { certificate: Some(&issued), ..Client::trusting(&authority) };
    assert!(proxy.gets_in(&broker, "wss"));
    let headers = &[("x-forwarded-for", "192.0.2.7")];
    assert!(!Client { headers, ..proxy }.gets_in(&broker, "wss"));
}

#[tokio::test]
async fn frames_in_the_body_of_a_form_post_are_not_handled() {
    let authority = Authority::new();
    let (broker, client) = (authority.broker().start(), Client::trusting(&authority));
    let mqtt = [client.mqtt_connect(), encode(&publish(0, "$queue/q", QoS::AtMostOnce, "x"))];
    let stomp = b"\0CONNECT\naccept-version:1.2\n\n\0SEND\ndestination:/queue/q\n\nx\0";
    for (listener, body) in [("mqtt", &mqtt.concat()[..]), ("stomp", stomp)] {
        let head =
            format!("POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", body.len());
        let mut stream = client.tcp(&broker, listener);
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        rest(&mut stream);
    }
    assert_eq!(stomp::drain(&broker, "/queue/q").await, [""; 0]);
}
