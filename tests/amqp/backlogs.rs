//! Queue features hold for messages that must first be read back from disk.

use crate::client::*;

/// Several pages of a queue's index.
const TOTAL: usize = 6_000;

fn body(number: usize) -> String {
    format!("{number:1000}")
}

#[track_caller]
fn assert_delivers(client: &mut Client, queue: &str, numbers: impl IntoIterator<Item = usize>) {
    client.call(method!(basic::Consume { queue, no_ack: true }));
    numbers.into_iter().for_each(|number| assert_eq!(client.receive().text(), body(number)));
    client.assert_quiet();
}

#[test]
fn live_messages_wait_behind_the_backlog() {
    let (mut broker, mut client) = start();
    client.queue("jobs");
    (0..TOTAL).for_each(|number| client.publish("", "jobs", body(number)));
    client.sync();
    let mut client = crash(&mut broker);
    client.publish("", "jobs", body(TOTAL));
    assert_delivers(&mut client, "jobs", 0..=TOTAL);
}

#[test]
fn priorities_hold() {
    let (mut broker, mut client) = start();
    client.queue_with("jobs", table! { "x-max-priority" => 2 });
    for number in 0..TOTAL {
        let properties = Properties::default().with_priority((number % 3) as u8);
        client.publish_with("", "jobs", body(number), properties);
    }
    client.sync();
    let expected = [2, 1, 0].into_iter().flat_map(|first| (first..TOTAL).step_by(3));
    assert_delivers(&mut crash(&mut broker), "jobs", expected);
}

#[test]
fn expired_messages_become_dead_letters_in_order() {
    let (mut broker, mut client) = start();
    client.queue_with_dead_letters("jobs", table! { "x-message-ttl" => 1_100 });
    (0..TOTAL).for_each(|number| client.publish("", "jobs", body(number)));
    client.sync();
    let mut client = crash(&mut broker);
    assert_delivers(&mut client, "dead", 0..TOTAL);
    assert_eq!(client.count("jobs"), 0);
}

#[test]
fn a_byte_limit_drops_exactly_the_oldest() {
    let (mut broker, mut client) = start();
    let limit = (TOTAL * body(0).len()) as i64;
    client.queue_with_dead_letters("jobs", table! { "x-max-length-bytes" => limit });
    (0..TOTAL).for_each(|number| client.publish("", "jobs", body(number)));
    client.sync();
    let mut client = crash(&mut broker);
    (TOTAL..TOTAL + 2_000).for_each(|number| client.publish("", "jobs", body(number)));
    client.await_count("dead", 2_000);
    assert_delivers(&mut client, "dead", 0..2_000);
    assert_delivers(&mut client, "jobs", 2_000..TOTAL + 2_000);
}

#[test]
fn thousands_of_queues_each_keep_their_message() {
    const QUEUES: usize = 2_000;
    let (mut broker, mut client) = start();
    for queue in (0..QUEUES).map(|number| number.to_string()) {
        client.send(method!(queue::Declare { queue: &*queue, durable: true, nowait: true }));
        client.publish("", &queue, &queue);
    }
    client.sync();
    let mut client = crash(&mut broker);
    for queue in (0..QUEUES).map(|number| number.to_string()) {
        client.send(method!(basic::Consume { queue: &*queue, consumer_tag: queue, nowait: true }));
    }
    for _ in 0..QUEUES {
        let message = client.receive();
        assert_eq!(message.text(), message.consumer);
    }
}
