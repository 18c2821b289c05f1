//! `troika pub` and `troika sub`.

use serde_json::{Value, json};
use troika_test_support::Broker;

use crate::{command, define, feed, outcome, received, refused, run, subscribe};

/// The topic `a/b` in each protocol, after the flags that choose it.
fn ways(broker: &Broker) -> [String; 5] {
    [
        "a/b".into(),
        "--qos 2 a/b".into(),
        "--exchange amq.topic a.b".into(),
        format!("--url stomp://guest:guest@{} /topic/a.b", broker.stomp()),
        format!("--url mqtt://{} --qos 0 a/b", broker.mqtt()),
    ]
}

#[tokio::test]
async fn each_protocol_reaches_each_with_its_headers_and_any_bytes() {
    let broker = Broker::start();
    let mut subscribers = Vec::new();
    for way in ways(&broker) {
        subscribers.push(subscribe(&broker, &format!("--json -n 5 {way}")).await);
    }
    for way in ways(&broker) {
        let line = format!(r"pub -H k=a:b\n --content-type x/y {way}");
        feed(&broker, &line, b"\xff\0\n").unwrap();
    }
    for lines in subscribers.into_iter().map(received) {
        assert_eq!(lines.len(), 5);
        for message in lines.iter().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            let found = ["payload", "payload_encoding", "content_type"].map(|key| &message[key]);
            assert_eq!(found, ["/wAK", "base64", "x/y"]);
            assert_eq!(message["headers"]["k"], r"a:b\n");
        }
    }
}

#[test]
fn a_retained_value_is_read_and_cleared_over_the_older_mqtt_too() {
    let broker = Broker::start();
    run(&broker, "pub --mqtt-version 3.1.1 -q 2 --retain plant/7 -3.5");
    assert_eq!(run(&broker, "sub --mqtt-version 3.1.1 -q 2 -v -n 1 plant/+"), "plant/7 -3.5\n");
    run(&broker, "pub --retain plant/7");
    refused(&broker, "sub -n 1 --wait 1 plant/+", "only 0 of 1 messages came");
}

#[test]
fn a_queue_keeps_what_was_not_printed() {
    let broker = Broker::start();
    define(&broker, json!({ "queues": [{ "name": "jobs" }] }));
    let amqp = format!("--url amqp://{} jobs", broker.amqp());
    let stomp = format!("--url stomp://{} /queue/jobs", broker.stomp());
    let lines =
        |range: std::ops::Range<u32>, end| range.map(|n| format!("{n}{end}")).collect::<String>();
    for way in [&amqp, &stomp, "$queue/jobs"] {
        feed(&broker, &format!("pub --lines {way}"), lines(0..1_500, "\r\n\n")).unwrap();
        assert_eq!(run(&broker, &format!("sub -n 2 {way}")), "0\n1\n");

        let mut full = command(&broker, &format!("sub {way}"));
        full.stdout(std::fs::File::create("/dev/full").unwrap());
        assert!(!full.output().unwrap().status.success());
        // The broker puts the rest back when it notices the hang-up, so their order may change.
        let rest = run(&broker, &format!("sub -n 1498 {way}"));
        let mut rest: Vec<u32> = rest.lines().map(|line| line.parse().unwrap()).collect();
        rest.sort_unstable();
        assert_eq!(rest, Vec::from_iter(2..1_500));
    }
}

#[test]
fn a_body_of_many_frames_arrives_whole() {
    let broker = Broker::start();
    define(&broker, json!({ "queues": [{ "name": "q" }] }));
    let (url, body) = (format!("--url amqp://{} q", broker.amqp()), "0123456789".repeat(50_000));
    feed(&broker, &format!("pub {url}"), &body).unwrap();
    assert!(run(&broker, &format!("sub -n 1 {url}")) == body + "\n");
}

#[test]
fn a_failure_names_its_cause_and_no_password() {
    let broker = Broker::start();
    for (scheme, topic) in [("mqtt", "t"), ("amqp", "t"), ("stomp", "/topic/t")] {
        let line = format!("pub -u {scheme}://eve:hunter2@{} {topic} x", broker.address(scheme));
        let error = outcome(&mut command(&broker, &line), "").unwrap_err();
        assert!(error.to_lowercase().contains("password") && !error.contains("hunter2"), "{error}");
    }
    refused(&broker, &format!("pub -u amqp://{} nope x", broker.amqp()), "no queue \"nope\"");
    refused(&broker, "pub -e amq.direct key x", "to no queue");
    refused(&broker, "pub a/+ x", "is no MQTT topic");
    refused(&broker, "pub $SYS/x x", "NotAuthorized");
    refused(&broker, "sub a/#/b", "is no MQTT topic filter");
    refused(&broker, "pub --mqtt-version 3.1.1 -H a=b t x", "no headers");
}

#[tokio::test]
async fn with_no_url_amqp_uses_the_default_vhost_of_the_settings() {
    let broker = Broker::setup().env("TROIKA_DEFAULT_VHOST", "plant").start();
    let subscriber = subscribe(&broker, "-n 1 a/b").await;
    let mut publish = command(&broker, "pub --exchange amq.topic a.b hello");
    outcome(publish.env("TROIKA_DEFAULT_VHOST", "plant"), "").unwrap();
    assert_eq!(received(subscriber), ["hello"]);
}
