//! CONNECT, heart-beats and DISCONNECT.

use std::time::{Duration, Instant};

use troika_test_support::stomp::{self, Frame};
use troika_test_support::{Broker, Raw, eventually};

use crate::INDIVIDUAL;

async fn answer(broker: &Broker, frame: &str) -> Frame {
    let mut raw = Raw::connect(broker.stomp()).await;
    raw.send(frame).await;
    Frame::read(&mut raw).await.unwrap()
}

#[tokio::test]
async fn the_highest_common_version_is_spoken() {
    let broker = Broker::start();
    for (frame, version) in [
        ("CONNECT\n\n\0", "1.0"),
        ("CONNECT\naccept-version:1.0,1.1\n\n\0", "1.1"),
        ("CONNECT\naccept-version:1.2, 1.0,2.0\n\n\0", "1.2"),
        ("STOMP\naccept-version:1.1\nhost:broker.example\n\n\0", "1.1"),
    ] {
        let connected = answer(&broker, frame).await;
        assert_eq!(
            (&*connected.command, connected.header("version")),
            ("CONNECTED", Some(version))
        );
        assert!(connected.header("server").unwrap().starts_with("Troika/"));
        assert!(!connected.header("session").unwrap().is_empty());
    }
    let error = answer(&broker, "CONNECT\naccept-version:2.0\n\n\0").await;
    assert_eq!((&*error.command, error.header("version")), ("ERROR", Some("1.0,1.1,1.2")));
}

#[tokio::test]
async fn a_login_is_checked_and_is_not_unescaped() {
    let password = r"a:b\c";
    let setup = Broker::setup().env("TROIKA_DEFAULT_USER", "ann");
    let broker = setup.env("TROIKA_DEFAULT_PASS", password).start();
    let login = |passcode| [("login", "ann"), ("passcode", passcode)];
    assert!(stomp::connect_with(&broker, &login(password)).await.is_ok());
    assert!(stomp::connect_with(&broker, &login("a:b:")).await.is_err());
    assert!(stomp::connect_with(&broker, &[]).await.is_err());

    let mut raw = Raw::connect(broker.stomp()).await;
    raw.send("CONNECT\nlogin:ann\npasscode:secret\n\n\0SEND\ndestination:/queue/q\n\nx\0").await;
    assert_eq!(Frame::read(&mut raw).await.unwrap().command, "ERROR");
    assert_eq!(Frame::read(&mut raw).await, None);
    assert!(!broker.log().contains("secret"));
    let client = stomp::connect_with(&broker, &login(password)).await.unwrap();
    client
        .expect_refusal("SUBSCRIBE", &[("id", "0"), ("destination", "/amq/queue/q")], "'q'")
        .await;
}

#[tokio::test]
async fn no_malformed_login_puts_its_passcode_in_the_log() {
    let broker = Broker::start();
    for (head, cause) in [
        ("STOMP\nlogin:a\npasscode:SECRET\\q", "line 3 has an escape"),
        ("CONNECT\nlogin:a\npasscode SECRET", "line 3 is not a header"),
        ("CONNECT\npasscode:two\nlogin:a\nSECRET", "line 4 is not a header"),
        ("CONNECT login:a passcode:SECRET", "'CONNECT...' is not a STOMP command"),
        ("STOMP\rlogin:a\rpasscode:SECRET", "'STOMP...' is not a STOMP command"),
        ("passcode:SECRET", "'passcode...' is not a STOMP command"),
        ("CONNECT\naccept-version:1.2 passcode:SECRET", "must list one of"),
        ("CONNECT\naccept-version:1.2\nheart-beat:0,0 passcode:SECRET", "two numbers"),
        ("CONNECT\ncontent-length:0 passcode:SECRET", "length in bytes"),
        ("CONNECT\nlogin:a passcode:SECRET", "'login' runs into"),
        ("CONNECT\nclient-id:a passcode:SECRET", "'client-id' runs into"),
    ] {
        let error = answer(&broker, &format!("{head}\n\n\0")).await;
        assert!(error.text().contains(cause) && !error.text().contains("SECRET"), "{error:?}");
        let is_logged = async || broker.log().contains(cause);
        eventually(cause, is_logged).await;
    }
    assert!(!broker.log().contains("SECRET"), "{}", broker.log());
}

#[tokio::test]
async fn heart_beats_are_agreed_down_to_a_second() {
    let broker = Broker::start();
    for (offer, agreed) in
        [("0,0", "0,0"), ("1000,0", "0,1000"), ("5,7", "1000,1000"), ("4000, 9000", "9000,4000")]
    {
        let client = stomp::connect_with(&broker, &[("heart-beat", offer)]).await.unwrap();
        assert_eq!(client.connected.header("heart-beat"), Some(agreed));
    }
    let error = stomp::connect_with(&broker, &[("heart-beat", "soon")]).await.err().unwrap();
    assert!(error.text().contains("two numbers"), "{error:?}");
}

#[tokio::test]
async fn a_client_that_beats_stays_and_a_silent_one_goes() {
    let broker = Broker::start();
    let mut client = stomp::connect_with(&broker, &[("heart-beat", "1000,1000")]).await.unwrap();
    client.send("/queue/q", "held").await;
    client.subscribe("/queue/q", &[INDIVIDUAL]).await;
    client.receive().await;
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(2_500) {
        client.raw.expect("\n").await;
        client.raw.send("\n").await;
    }
    assert!(client.error().await.text().contains("heart-beat"));
    assert_eq!(stomp::drain(&broker, "/queue/q").await, ["held"]);
}

#[tokio::test]
async fn a_connection_that_never_logs_in_is_told_how_a_frame_ends() {
    let broker = Broker::setup().settings("limits.login_seconds = 1").start();
    assert!(answer(&broker, "CONNECT\n\n").await.text().contains("Ctrl-@"));
}

#[tokio::test]
async fn the_receipt_for_disconnect_covers_all_before_it_and_nothing_after() {
    let mut broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    let send = |body| Frame::new("SEND", &[("destination", "/queue/q")], body).encode();
    let disconnect = Frame::new("DISCONNECT", &[("receipt", "bye")], "").encode();
    client.raw.send([send("before"), disconnect, send("after")].concat()).await;
    assert_eq!(client.expect("RECEIPT").await.header("receipt-id"), Some("bye"));
    assert_eq!(client.next_frame().await, None);
    broker.restart();
    assert_eq!(stomp::drain(&broker, "/queue/q").await, ["before"]);
}

#[tokio::test]
async fn a_shutdown_is_announced() {
    let mut broker = Broker::start();
    let client = stomp::connect(&broker).await;
    let (error, status) =
        tokio::join!(client.error(), tokio::task::spawn_blocking(move || broker.terminate()));
    assert!(error.text().contains("shutting down"));
    assert!(status.unwrap().success());
}
