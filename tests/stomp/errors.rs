//! An ERROR names its cause and its receipt, ends only its own connection, and loses nothing.

use troika_test_support::stomp::{self, Frame};
use troika_test_support::{Broker, Raw, eventually};

use crate::Headers;

const QUEUE: (&str, &str) = ("destination", "/queue/q");
const ID: (&str, &str) = ("id", "0");

#[tokio::test]
async fn each_mistake_is_named() {
    let broker = Broker::start();
    let mut bystander = stomp::connect(&broker).await;
    let long_name = format!("/queue/{}", "q".repeat(256));
    let deep_topic = format!("/topic/{}", "a.".repeat(200));
    let cases: [(&str, Headers, &str); 25] = [
        ("PUBLISH", &[], "not a STOMP command"),
        ("CONNECT", &[], "only once"),
        ("SEND", &[], "'destination'"),
        ("SEND", &[("destination", "/queues/q")], "Write /queue/NAME"),
        ("SEND", &[("destination", "/queue/")], "no name"),
        ("SEND", &[("destination", &long_name)], "255 bytes"),
        ("SEND", &[("destination", &deep_topic)], "limits.topic_depth"),
        ("SEND", &[("destination", "/queue/amq.mine")], "reserved"),
        ("SEND", &[("destination", "/exchange/absent/k")], "absent"),
        ("SEND", &[("destination", "/topic/$SYS.broker")], "$SYS"),
        ("SEND", &[QUEUE, ("expiration", "soon")], "milliseconds"),
        ("SEND", &[QUEUE, ("priority", "-1")], "0 to 255"),
        ("SEND", &[QUEUE, ("x-max-length", "many")], "whole number"),
        ("SEND", &[QUEUE, ("user-id", "admin")], "login"),
        ("SEND", &[QUEUE, ("transaction", "t")], "BEGIN first"),
        ("SUBSCRIBE", &[QUEUE], "'id'"),
        ("SUBSCRIBE", &[QUEUE, ID, ("ack", "manual")], "client-individual"),
        ("SUBSCRIBE", &[QUEUE, ID, ("prefetch-count", "-1")], "whole number"),
        ("SUBSCRIBE", &[("destination", "/exchange/absent/k"), ID], "absent"),
        ("SUBSCRIBE", &[("destination", &deep_topic), ID], "limits.topic_depth"),
        ("SUBSCRIBE", &[("destination", "/queue/amq.mine"), ID], "amq."),
        ("UNSUBSCRIBE", &[ID], "no subscription '0'"),
        ("ACK", &[ID], "'ack' header"),
        ("COMMIT", &[("transaction", "t")], "BEGIN first"),
        ("BEGIN", &[], "'transaction'"),
    ];
    for (command, headers, cause) in cases {
        stomp::connect(&broker).await.expect_refusal(command, headers, cause).await;
    }
    for (command, headers, cause) in [
        ("SUBSCRIBE", &[QUEUE, ID][..], "of its own"),
        ("BEGIN", &[("transaction", "t")], "already open"),
    ] {
        let mut client = stomp::connect(&broker).await;
        client.request(command, headers, "").await;
        client.expect_refusal(command, headers, cause).await;
    }
    bystander.send("/queue/q", "still here").await;
}

#[tokio::test]
async fn frames_before_a_mistake_count_and_those_behind_it_do_not() {
    let broker = Broker::start();
    let send = |body: &str| Frame::new("SEND", &[QUEUE, ("receipt", body)], body).encode();
    for mistake in ["NONSENSE\n\n\0", "SEND\n\n\0", "SEND\ndestination:/exchange/absent/k\n\n\0"] {
        let mut client = stomp::connect(&broker).await;
        let behind = send("behind").repeat(5_000);
        let _ = client.raw.try_send([send("before"), mistake.into(), behind].concat()).await;
        assert_eq!(client.expect("RECEIPT").await.header("receipt-id"), Some("before"));
        assert_eq!(client.error().await.header("receipt-id"), None);
        assert_eq!(stomp::drain(&broker, "/queue/q").await, ["before"], "{mistake:?}");
    }
}

#[tokio::test]
async fn a_limit_is_enforced_as_soon_as_it_is_crossed() {
    let limits = "[limits]\nmessage_bytes = 1000\nbytes_before_login = 5000\nheaders = 10\n\
        subscriptions = 2\ntransaction_bytes = 3000";
    let broker = Broker::setup().settings(limits).start();
    stomp::connect(&broker).await.send("/queue/q", [b'x'; 1_000]).await;
    let subscriptions =
        ["a", "b", "c"].map(|id| format!("SUBSCRIBE\nid:{id}\ndestination:/topic/t\n\n\0"));
    let in_transaction = format!("SEND\ndestination:/queue/q\ntransaction:t\n\n{:900}\0", "");
    for (start, limit) in [
        ("SEND\ncontent-length:1001\n\n".to_owned(), "limits.message_bytes"),
        (format!("SEND\n\n{:1001}", ""), "limits.message_bytes"),
        (format!("SEND\n{}", "a:b\n".repeat(11)), "limits.headers"),
        (subscriptions.concat(), "limits.subscriptions"),
        (format!("BEGIN\ntransaction:t\nreceipt:{:1025}\n\n\0", ""), "'receipt' may be at most"),
        (format!("SUBSCRIBE\ndestination:q\nid:{:1025}\n\n\0", ""), "'id' may be at most"),
        (
            format!("BEGIN\ntransaction:t\n\n\0{}", in_transaction.repeat(4)),
            "limits.transaction_bytes",
        ),
    ] {
        let mut client = stomp::connect(&broker).await;
        client.raw.send(start).await;
        assert!(client.error().await.text().contains(limit), "{limit}");
    }
    for (start, cause) in [
        (format!("CONNECT\na:{:5000}", ""), "limits.bytes_before_login"),
        ("SEND\ndestination:/queue/q\n\n\0".into(), "before CONNECT"),
    ] {
        let mut raw = Raw::connect(broker.stomp()).await;
        raw.send(start).await;
        assert!(Frame::read(&mut raw).await.unwrap().text().contains(cause));
    }
}

#[tokio::test]
async fn the_log_names_the_client_and_the_cause_in_one_line() {
    let broker = Broker::start();
    let client = stomp::connect_with(&broker, &[("client-id", "till-7")]).await.unwrap();
    client.expect_refusal("SEND", &[("destination", "/a\nforged line")], "no known kind").await;
    eventually("the log line", async || broker.log_line("no known kind").is_some()).await;
    let line = broker.log_line("no known kind").unwrap();
    assert!(line.contains("till-7") && line.contains(r"/a\nforged line"), "{line}");
}

#[tokio::test]
async fn a_deleted_queue_costs_the_connections_other_subscriptions_nothing() {
    let broker = Broker::start();
    let mut client = stomp::connect_with(&broker, &[("client-id", "desk")]).await.unwrap();
    let durable = ("durable-subscription-name", "news");
    client.send("/queue/q", "waiting").await;
    client.subscribe("/topic/t", &[durable, ("id", "doomed")]).await;
    let delete = Frame::new("UNSUBSCRIBE", &[durable], "").encode();
    let subscribe = Frame::new("SUBSCRIBE", &[QUEUE, ID], "").encode();
    client.raw.send([delete, subscribe].concat()).await;

    let mut texts = Vec::new();
    while let Some(frame) = client.next_frame().await {
        match &*frame.command {
            "MESSAGE" => texts.push(frame.text().to_owned()),
            _ => assert!(frame.text().contains("was deleted"), "{frame:?}"),
        }
    }
    texts.extend(stomp::drain(&broker, "/queue/q").await);
    assert_eq!(texts, ["waiting"]);
}
