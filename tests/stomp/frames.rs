//! Frames as bytes: line ends, escapes, bodies and repeated headers.

use troika_test_support::stomp::{self, Frame};
use troika_test_support::{Broker, Raw};

/// A connection in `version` that is subscribed to `/topic/t`.
async fn subscriber(broker: &Broker, version: &str) -> stomp::Client {
    let mut client = stomp::connect_with(broker, &[("accept-version", version)]).await.unwrap();
    client.subscribe("/topic/t", &[]).await;
    client
}

/// The line of the next frame that holds the header `h`, as it is on the wire.
async fn header_line(raw: &mut Raw) -> String {
    let frame = String::from_utf8(raw.read_until(0).await.unwrap()).unwrap();
    frame.split('\n').find(|line| line.starts_with("h:")).unwrap().to_owned()
}

#[tokio::test]
async fn header_text_is_escaped_for_each_readers_version() {
    let broker = Broker::start();
    let mut clients = Vec::new();
    for version in ["1.0", "1.1", "1.2"] {
        clients.push(subscriber(&broker, version).await);
    }
    for (sender, written, read) in [
        (0, r"a:b\n", [r"a:b\n", r"a\cb\\n", r"a\cb\\n"]),
        (0, "  padded ", ["padded"; 3]),
        (1, r"a\cb\\", [r"a:b\", r"a\cb\\", r"a\cb\\"]),
        (1, "a\rb", [r"a\rb", "a\rb", r"a\rb"]),
        (2, r"x\n\nforged\c1", [r"x\n\nforged:1", r"x\n\nforged\c1", r"x\n\nforged\c1"]),
        (2, " é ", [" é "; 3]),
        (2, "", [""; 3]),
    ] {
        clients[sender].raw.send(format!("SEND\ndestination:/topic/t\nh:{written}\n\n\0")).await;
        for (client, read) in clients.iter_mut().zip(read) {
            assert_eq!(header_line(&mut client.raw).await, format!("h:{read}"), "{written:?}");
        }
    }
}

#[tokio::test]
async fn frames_may_be_typed_by_hand() {
    let broker = Broker::start();
    for line_end in ["\n", "\r\n"] {
        let session = "\nCONNECT\nlogin: guest\npasscode: guest\n\n\0\n\
            SUBSCRIBE\ndestination: /queue/typed\n\n\0\n\n\
            SEND\ndestination: /queue/typed\n\nhello\n\0\n";
        let mut raw = Raw::connect(broker.stomp()).await;
        for byte in session.replace('\n', line_end).bytes() {
            raw.send([byte]).await;
        }
        assert_eq!(Frame::read(&mut raw).await.unwrap().command, "CONNECTED");
        let message = Frame::read(&mut raw).await.unwrap();
        assert_eq!(message.header("destination"), Some("/queue/typed"));
        assert_eq!(message.text(), format!("hello{line_end}"));
        raw.send("DISCONNECT\n\n\0").await;
        assert_eq!(Frame::read(&mut raw).await, None);
    }
}

#[tokio::test]
async fn bodies_arrive_whole_in_every_version() {
    let broker = Broker::start();
    let long: Vec<u8> = (0..3_000_000u32).map(|n| (n % 251) as u8).collect();
    for version in ["1.0", "1.1", "1.2"] {
        let mut client = subscriber(&broker, version).await;
        for body in [&b""[..], b"\0", b"\r\n\n\0\xff", &long] {
            client.send("/topic/t", body).await;
            assert!(client.receive().await.body == body, "{} bytes in {version}", body.len());
        }
    }
}

#[tokio::test]
async fn the_first_of_a_repeated_header_counts_and_all_are_passed_on() {
    let broker = Broker::start();
    let mut client = subscriber(&broker, "1.2").await;
    let frame = "SEND\ndestination:/topic/t\ndestination:/topic/u\nh:1\nh:2\n\
        content-length:1\ncontent-length:9\n\nx\0";
    client.raw.send(frame).await;
    let message = client.receive().await;
    let values = |name| message.headers.iter().filter(move |h| h.0 == name).map(|h| &*h.1);
    assert!(values("h").eq(["1", "2"]));
    assert!(values("destination").eq(["/topic/t"]) && values("content-length").eq(["1"]));
}

#[tokio::test]
async fn a_message_that_is_sent_on_with_its_headers_gets_the_brokers_anew() {
    let broker = Broker::start();
    let mut client = subscriber(&broker, "1.2").await;
    let forged = ["subscription", "ack", "redelivered", "retained", "message-id"].map(|n| (n, "x"));
    client.send_with("/topic/t", &forged, "").await;
    let message = client.receive().await;
    let forgeries: Vec<_> = message.headers.iter().filter(|h| h.1 == "x").map(|h| &*h.0).collect();
    assert_eq!(forgeries, ["amqp-message-id"]);
    assert_eq!(message.header("receipt"), None);
}

#[tokio::test]
async fn every_frame_earns_its_receipt_in_order() {
    let broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    let frames = [
        ("SUBSCRIBE", &[("id", "0"), ("destination", "/topic/quiet")][..]),
        ("SEND", &[("destination", "/queue/durable")]),
        ("SEND", &[("destination", "/topic/nobody")]),
        ("BEGIN", &[("transaction", "a")]),
        ("BEGIN", &[("transaction", "b")]),
        ("SEND", &[("destination", "/queue/durable"), ("transaction", "a")]),
        ("ABORT", &[("transaction", "b")]),
        ("COMMIT", &[("transaction", "a")]),
        ("UNSUBSCRIBE", &[("id", "0")]),
        ("DISCONNECT", &[]),
    ];
    let receipt = |number| format!("{number}:\n\\{}", "r".repeat(number * 10));
    let encoded = frames.iter().enumerate().flat_map(|(number, (command, headers))| {
        Frame::new(command, &[headers, &[("receipt", &*receipt(number))][..]].concat(), "").encode()
    });
    client.raw.send(encoded.collect::<Vec<_>>()).await;
    for number in 0..frames.len() {
        assert_eq!(client.expect("RECEIPT").await.header("receipt-id"), Some(&*receipt(number)));
    }
}

#[tokio::test]
async fn a_receipt_answers_for_earlier_frames_even_if_its_own_stores_nothing() {
    let mut broker = Broker::start();
    for _ in 0..3 {
        let mut client = stomp::connect(&broker).await;
        let send = Frame::new("SEND", &[("destination", "/queue/q")], "x").encode();
        let last = Frame::new("SEND", &[("destination", "/topic/t"), ("receipt", "r")], "");
        client.raw.send([send.repeat(100), last.encode()].concat()).await;
        client.expect("RECEIPT").await;
        broker.restart();
        assert_eq!(stomp::drain(&broker, "/queue/q").await.len(), 100);
    }
}
