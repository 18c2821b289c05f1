//! Arrangements in which one message or one command sets off much work.

use crate::client::*;

fn always_full(exchange: &str, key: &str) -> amq_protocol::types::FieldTable {
    table! {
        "x-max-length" => 0, "x-overflow" => "reject-publish-dlx",
        "x-dead-letter-exchange" => exchange, "x-dead-letter-routing-key" => key,
    }
}

#[test]
fn a_message_passes_along_a_long_chain_of_full_queues() {
    let (_broker, mut client) = start();
    client.queue("300");
    for link in 0..300 {
        client.queue_with(&link.to_string(), always_full("", &(link + 1).to_string()));
    }
    client.publish("", "0", "a");
    assert_eq!(client.drain("300"), ["a"]);
}

#[test]
fn full_queues_that_all_feed_each_other_pass_a_message_on_once_each() {
    let (_broker, mut client) = start();
    client.bind("witness", "amq.fanout", "");
    for queue in (0..12).map(|number| number.to_string()) {
        client.queue_with(&queue, always_full("amq.fanout", ""));
        client.call(method!(queue::Bind { queue: &*queue, exchange: "amq.fanout" }));
    }
    client.publish("amq.fanout", "", "a");
    assert_eq!(client.count("witness"), 13);
}

#[test]
fn a_ring_of_delayed_exchanges_delivers_once() {
    let (_broker, mut client) = start();
    for name in ["a", "b"] {
        client.exchange(name, "x-delayed-message", table! { "x-delayed-type" => "fanout" });
    }
    for (source, destination) in [("a", "b"), ("b", "a")] {
        client.call(method!(exchange::Bind { source, destination }));
    }
    client.bind("jobs", "a", "");
    client.publish_with("a", "", "ring", headers(table! { "x-delay" => 10 }));
    client.publish_with("a", "", "last", headers(table! { "x-delay" => 200 }));
    client.consume("jobs", "worker");
    assert_eq!(client.receive_texts(2), ["ring", "last"]);
}

#[test]
fn a_closing_channel_is_not_given_its_own_dead_letters() {
    let (_broker, mut client) = start();
    client.queue_with("dead", table! { "x-max-length" => 1, "x-overflow" => "reject-publish" });
    let arguments = table! {
        "x-delivery-limit" => 0, "x-dead-letter-exchange" => "", "x-dead-letter-routing-key" => "dead",
    };
    client.queue_with("jobs", arguments);
    client.fill("jobs", "a b");
    client.consume("dead", "worker");
    client.get("jobs");
    client.get("jobs");
    client.reopen();
    assert_eq!(client.drain("dead"), ["a"]);
}

/// More than one slice of the core's work, so most of them are dead-lettered later.
#[test]
fn a_rejection_of_thousands_at_once_survives_a_crash() {
    const TOTAL: usize = 5_000;
    let (mut broker, mut client) = start();
    client.queue_with_dead_letters("jobs", table! {});
    (0..TOTAL).for_each(|number| client.publish("", "jobs", number.to_string()));
    client.consume("jobs", "worker");
    let bodies = client.receive_texts(TOTAL);
    client.send(method!(basic::Nack { multiple: true }));
    client.sync();
    let mut client = crash(&mut broker);
    assert_eq!(client.count("jobs"), 0);
    client.consume("dead", "reader");
    for body in bodies {
        let letter = client.receive();
        assert_eq!(letter.text(), body);
        assert_eq!(letter.header("x-first-death-reason"), Some(value("rejected")));
    }
    client.assert_quiet();
}
