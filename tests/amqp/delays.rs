//! The `x-delayed-message` exchange.

use std::time::{Duration, Instant};

use troika_test_support::Broker;

use crate::client::*;

fn with_delayed_exchange() -> (Broker, Client) {
    let (broker, mut client) = start();
    client.exchange("later", "x-delayed-message", table! { "x-delayed-type" => "topic" });
    client.bind("jobs", "later", "jobs.*");
    (broker, client)
}

fn delay(client: &mut Client, body: &str, milliseconds: i32) {
    client.publish_with("later", "jobs.a", body, headers(table! { "x-delay" => milliseconds }));
}

#[test]
fn messages_come_when_they_are_due_and_no_sooner() {
    let (_broker, mut client) = with_delayed_exchange();
    let start = Instant::now();
    delay(&mut client, "tomorrow", 86_400_000);
    client.publish("later", "jobs.a", "0");
    for milliseconds in [0, 700, 130, 700, 1] {
        delay(&mut client, &milliseconds.to_string(), milliseconds);
    }
    client.consume("jobs", "worker");
    let mut delays = Vec::new();
    for _ in 0..6 {
        let message = client.receive();
        assert_eq!((&*message.exchange, &*message.key), ("later", "jobs.a"));
        assert_eq!(message.header("x-death"), None);
        let milliseconds: u64 = message.text().parse().unwrap();
        assert!(start.elapsed() + Duration::from_millis(2) >= Duration::from_millis(milliseconds));
        delays.push(milliseconds);
    }
    assert_eq!(delays[4..], [700, 700]);
    client.assert_quiet();
}

#[test]
fn equal_delays_keep_their_order() {
    let (_broker, mut client) = with_delayed_exchange();
    let bodies: Vec<_> = (0..1_000).map(|number| number.to_string()).collect();
    bodies.iter().for_each(|body| delay(&mut client, body, 150));
    client.consume("jobs", "worker");
    assert_eq!(client.receive_texts(bodies.len()), bodies);
}

#[test]
fn a_confirmed_delay_survives_a_crash_and_is_routed_when_due() {
    let (mut broker, mut client) = with_delayed_exchange();
    client.call(method!(confirm::Select));
    delay(&mut client, "soon", 1_000);
    delay(&mut client, "tomorrow", 86_400_000);
    assert_eq!(client.confirms(1, 2), [true; 2]);
    let mut client = crash(&mut broker);
    let message = client.get("jobs");
    assert_eq!(message.text(), "soon");
    client.ack(message.tag);
    client.sync();
    let mut client = crash(&mut broker);
    delay(&mut client, "after", 50);
    assert_eq!(client.get("jobs").text(), "after");
    assert_eq!(client.count("jobs"), 0);
}

#[test]
fn a_delay_in_a_transaction_starts_only_at_commit() {
    let (_broker, mut client) = with_delayed_exchange();
    client.call(method!(tx::Select));
    delay(&mut client, "rolled back", 1);
    client.call(method!(tx::Rollback));
    delay(&mut client, "tomorrow", 86_400_000);
    delay(&mut client, "committed", 20);
    client.call(method!(tx::Commit));
    assert_eq!(client.get("jobs").text(), "committed");
}

#[test]
fn the_exchange_needs_a_type_to_route_by() {
    let (_broker, mut client) = start();
    for arguments in [table! {}, table! { "x-delayed-type" => "x-delayed-message" }] {
        let declare =
            method!(exchange::Declare { exchange: "later", kind: "x-delayed-message", arguments });
        assert_eq!(client.refusal(declare), 406);
    }
}

#[test]
fn other_exchanges_ignore_the_header() {
    let (_broker, mut client) = start();
    client.bind("jobs", "amq.direct", "key");
    client.publish_with("amq.direct", "key", "now", headers(table! { "x-delay" => 86_400_000 }));
    assert_eq!(client.drain("jobs"), ["now"]);
}

#[test]
fn a_delayed_message_keeps_all_its_keys_and_comes_once() {
    let (_broker, mut client) = with_delayed_exchange();
    client.bind("audit", "later", "audit");
    let sent = table! { "x-delay" => 33, "CC" => ["jobs.b"], "BCC" => ["audit"] };
    client.publish_with("later", "jobs.a", "", headers(sent));
    for queue in ["audit", "jobs"] {
        let message = client.get(queue);
        assert_eq!((&*message.key, message.remaining), ("jobs.a", 0));
    }
}
