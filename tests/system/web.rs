//! The HTTP port: the health check and WebSocket.

use std::net::{SocketAddr, TcpStream};

use rumqttc::QoS;
use troika_test_support::http::Api;
use troika_test_support::mqtt_wire::{connect, encode, publish, subscribe};
use troika_test_support::stomp::{self, Frame};
use troika_test_support::{Broker, DEADLINE, Raw};
use tungstenite::client::IntoClientRequest;
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::{HandshakeError, Message};

type Socket = tungstenite::WebSocket<TcpStream>;

const PROTOCOL: &str = "sec-websocket-protocol";
const STOMP_CONNECT: &str = "CONNECT\naccept-version:1.2\n\n\0";

/// The socket and the subprotocol that the broker chose, or the status of its refusal.
fn open(
    address: SocketAddr,
    path: &str,
    headers: &[(&'static str, &str)],
) -> Result<(Socket, Option<String>), u16> {
    let mut request = format!("ws://{address}{path}").into_client_request().unwrap();
    for &(name, value) in headers {
        request.headers_mut().insert(name, value.parse().unwrap());
    }
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    match tungstenite::client(request, stream) {
        Ok((socket, response)) => {
            let chosen = response.headers().get(PROTOCOL);
            Ok((socket, chosen.map(|name| name.to_str().unwrap().into())))
        }
        Err(HandshakeError::Failure(tungstenite::Error::Http(response))) => {
            Err(response.status().as_u16())
        }
        Err(other) => panic!("{other}"),
    }
}

fn exchange(socket: &mut Socket, message: impl Into<Message>) -> Message {
    socket.send(message.into()).unwrap();
    socket.read().unwrap()
}

fn starts_with_text(message: &Message, start: &str) -> bool {
    matches!(message, Message::Text(text) if text.starts_with(start))
}

#[tokio::test]
async fn the_health_check_is_on_the_http_port_alone() {
    let broker = Broker::setup().flag("--websocket", "127.0.0.1:0").start();
    let get = async |address, path| Api::anonymous(address).request("GET", path, "").await;
    let response = get(broker.http(), "/healthz").await;
    assert_eq!((response.status, &*response.body), (200, "ok\n"));
    assert_eq!(get(broker.address("websocket"), "/healthz").await.status, 404);
    assert_eq!(get(broker.http(), "/mqtt").await.status, 400);

    let (mut socket, _) = open(broker.address("websocket"), "/stomp", &[]).unwrap();
    assert!(starts_with_text(&exchange(&mut socket, STOMP_CONNECT), "CONNECTED\n"));
}

#[tokio::test]
async fn a_request_that_never_ends_is_cut_off() {
    let broker = Broker::setup().settings("limits.login_seconds = 1").start();
    let mut raw = Raw::connect(broker.http()).await;
    raw.send("GET /healthz HTTP/1.1\r\n").await;
    assert!(!raw.read_to_close().await.starts_with(b"HTTP/1.1 200"));
}

#[tokio::test]
async fn a_frame_in_the_same_write_as_the_handshake_is_handled() {
    let broker = Broker::start();
    let request = format!("ws://{}/stomp", broker.http()).into_client_request().unwrap();
    let (mut bytes, _) = tungstenite::handshake::client::generate_request(request).unwrap();
    // A final text frame, with a mask that changes nothing.
    bytes.extend([0x81, 0x80 | STOMP_CONNECT.len() as u8, 0, 0, 0, 0]);
    bytes.extend(STOMP_CONNECT.as_bytes());
    let mut raw = Raw::connect(broker.http()).await;
    raw.send(bytes).await;
    raw.expect("HTTP/1.1 101").await;
    let rest = raw.read_until(0).await.unwrap();
    assert!(String::from_utf8_lossy(&rest).contains("CONNECTED\n"));
}

#[test]
fn the_path_and_the_subprotocol_pick_the_protocol() {
    let broker = Broker::start();
    let chosen =
        |path, offer| open(broker.http(), path, &[(PROTOCOL, offer)]).map(|(_, name)| name);
    assert_eq!(chosen("/mqtt", "mqtt"), Ok(Some("mqtt".into())));
    assert_eq!(chosen("/ws", "chat, mqtt"), Ok(Some("mqtt".into())));
    assert_eq!(chosen("/ws", "v10.stomp, v11.stomp, v12.stomp"), Ok(Some("v12.stomp".into())));
    assert_eq!(chosen("/mqtt", "v12.stomp"), Err(400));
    assert_eq!(chosen("/ws", "chat"), Err(400));
    assert_eq!(open(broker.http(), "/ws", &[]).err(), Some(400));
}

#[test]
fn mqtt_packets_may_be_split_and_joined_and_are_always_binary() {
    let broker = Broker::start();
    let (mut socket, _) = open(broker.http(), "/ws", &[(PROTOCOL, "mqtt")]).unwrap();
    let message = encode(&publish(0, "t", QoS::AtMostOnce, vec![b'x'; 200_000]));
    let login = [connect("browser"), subscribe("t", QoS::AtMostOnce)].map(|p| encode(&p)).concat();
    socket.send(login[..3].into()).unwrap();
    socket.send([&login[3..], &message].concat().into()).unwrap();

    let expected = [b"\x20\x02\0\0\x90\x03\xff\xff\0", &message[..]].concat();
    let mut received = Vec::new();
    while received.len() < expected.len() {
        let Message::Binary(bytes) = socket.read().unwrap() else { panic!("not binary") };
        received.extend(bytes);
    }
    assert!(received == expected);
    assert_eq!(exchange(&mut socket, Message::Ping("?".into())), Message::Pong("?".into()));

    // [MQTT-6.0.0-1]
    let Message::Close(Some(close)) = exchange(&mut socket, "text") else { panic!("no close") };
    assert_eq!(close.code, CloseCode::Protocol);
}

#[tokio::test]
async fn stomp_is_text_unless_its_bytes_are_not() {
    let broker = Broker::start();
    let (mut socket, _) = open(broker.http(), "/stomp", &[(PROTOCOL, "v12.stomp")]).unwrap();
    exchange(&mut socket, STOMP_CONNECT);
    let subscribe = "SUBSCRIBE\nid:0\ndestination:/topic/t\nreceipt:r\n\n\0";
    assert!(starts_with_text(&exchange(&mut socket, subscribe), "RECEIPT\n"));

    let mut sender = stomp::connect(&broker).await;
    let long_text = "€".repeat(100_000);
    sender.send("/topic/t", &long_text).await;
    let mut received = String::new();
    while !received.contains('\0') {
        let Message::Text(text) = socket.read().unwrap() else { panic!("not text") };
        received += &text;
    }
    assert!(received.contains(&format!("\n\n{long_text}\0")));

    sender.send("/topic/t", b"\xff\xfe").await;
    let Message::Binary(bytes) = socket.read().unwrap() else { panic!("not binary") };
    assert!(bytes.trim_ascii_end().ends_with(b"\n\n\xff\xfe\0"));
}

#[tokio::test]
async fn what_comes_before_a_close_is_handled_and_the_close_is_answered() {
    let broker = Broker::start();
    let (mut socket, _) = open(broker.http(), "/stomp", &[]).unwrap();
    socket.write(STOMP_CONNECT.into()).unwrap();
    socket.write(Frame::new("SEND", &[("destination", "/queue/q")], "x").encode().into()).unwrap();
    socket.close(None).unwrap();
    while !socket.read().unwrap().is_close() {}

    let mut worker = stomp::connect(&broker).await;
    worker.subscribe("/queue/q", &[]).await;
    assert_eq!(worker.receive().await.text(), "x");
}

#[test]
fn a_huge_message_before_login_is_refused_from_its_first_bytes() {
    let broker = Broker::setup().settings("limits.login_seconds = 3_600").start();
    let (mut socket, _) = open(broker.http(), "/mqtt", &[]).unwrap();
    // A frame of 1 GiB with a mask of zeros, which starts a CONNECT of 256 MiB.
    let start = b"\x82\xff\0\0\0\0\x40\0\0\0\0\0\0\0\x10\xff\xff\xff\x7f\0\x04MQTT\x04\x02\0\0";
    std::io::Write::write_all(socket.get_mut(), start).unwrap();
    let answer = socket.read().unwrap();
    assert!(answer.is_close() || socket.read().unwrap().is_close(), "{answer:?}");
}

#[test]
fn guests_are_refused_through_a_proxy_or_from_a_foreign_page() {
    let broker = Broker::start();
    let guest = "CONNECT\naccept-version:1.2\nlogin:guest\npasscode:guest\n\n\0";
    for (header, answer) in [
        (("origin", &*format!("http://{}", broker.http())), "CONNECTED"),
        (("origin", "http://localhost:3000"), "ERROR"),
        (("origin", "https://example.com"), "ERROR"),
        (("host", "example.com"), "ERROR"),
        (("x-forwarded-for", "192.0.2.1"), "ERROR"),
    ] {
        for login in [STOMP_CONNECT, guest] {
            let (mut socket, _) = open(broker.http(), "/stomp", &[header]).unwrap();
            assert!(starts_with_text(&exchange(&mut socket, login), answer), "{header:?}");
        }
    }
}
