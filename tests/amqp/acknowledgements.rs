//! Acks, nacks and redelivery: each settles exactly what it names, and order is kept.

use crate::client::*;

/// A client that holds five deliveries, whose bodies are their tags.
fn holding_five() -> (troika_test_support::Broker, Client) {
    let (broker, mut client) = start();
    client.queue("jobs");
    client.fill("jobs", "1 2 3 4 5");
    for tag in 1..=5 {
        let message = client.get("jobs");
        assert_eq!((message.tag, message.redelivered), (tag, false));
        assert_eq!(u64::from(message.remaining), 5 - tag);
    }
    (broker, client)
}

#[test]
fn a_cumulative_ack_settles_up_to_its_tag() {
    let (_broker, mut client) = holding_five();
    client.requeue(2);
    client.send(method!(basic::Ack { delivery_tag: 3u64, multiple: true }));
    client.reopen();
    client.await_count("jobs", 3);
    assert_eq!(client.drain("jobs"), ["2", "4", "5"]);
}

#[test]
fn a_cumulative_nack_requeues_or_drops_up_to_its_tag() {
    let (_broker, mut client) = holding_five();
    client.send(method!(basic::Nack { delivery_tag: 1u64, multiple: true }));
    client.ack(3);
    client.send(method!(basic::Nack { delivery_tag: 4u64, multiple: true, requeue: true }));
    assert_eq!(client.drain("jobs"), ["2", "4"]);
    client.send(method!(basic::Nack { multiple: true, requeue: true }));
    assert_eq!(client.drain("jobs"), ["5"]);
}

#[test]
fn redelivery_keeps_order_sets_the_flag_and_precedes_newer_messages() {
    let (_broker, mut client) = holding_five();
    client.fill("jobs", "6");
    for tag in [4, 1, 5, 3, 2] {
        client.requeue(tag);
    }
    client.await_count("jobs", 6);
    client.consume("jobs", "worker");
    for number in 1..=6 {
        let message = client.receive();
        assert_eq!((message.text(), message.redelivered), (number.to_string(), number < 6));
    }
}

#[test]
fn recover_requeues_all_that_the_channel_holds() {
    let (_broker, mut client) = holding_five();
    client.ack(2);
    client.call(method!(basic::Recover { requeue: true }));
    assert_eq!(client.get("jobs").text(), "1");
    client.send(method!(basic::RecoverAsync { requeue: true }));
    assert_eq!(client.drain("jobs"), ["1", "3", "4", "5"]);
    client.call(method!(basic::Recover { requeue: true }));
}

#[test]
fn an_unknown_tag_closes_the_channel_and_settles_nothing() {
    let (_broker, mut client) = holding_five();
    client.send(method!(basic::Ack { delivery_tag: 6u64, multiple: true }));
    let closed = client.closed();
    assert_eq!(closed.text, "PRECONDITION_FAILED - unknown delivery tag 6");
    assert_eq!(closed.culprit, (60, 80));
    client.await_count("jobs", 5);

    let tag = client.get("jobs").tag;
    client.ack(tag);
    client.reject(tag);
    assert_eq!(client.closed().culprit, (60, 90));
    let tag = client.try_get("jobs", true).unwrap().tag;
    client.ack(tag);
    assert_eq!(client.closed().code, 406);
    assert_eq!(client.drain("jobs"), ["3", "4", "5"]);
}

#[test]
fn tags_belong_to_their_channel() {
    let (_broker, mut client) = holding_five();
    client.open(2);
    client.send(method!(basic::Ack { multiple: true }));
    client.ack(1);
    assert_eq!(client.closed().code, 406);
    assert_eq!(client.count("jobs"), 0);
    client.on(1).reopen();
    client.await_count("jobs", 5);
}

#[test]
fn a_dropped_socket_keeps_its_last_acks_and_returns_the_rest() {
    let (broker, mut client) = holding_five();
    client.ack(1);
    client.ack(4);
    drop(client);
    let mut client = Client::connect(&broker);
    client.consume("jobs", "worker");
    assert_eq!(client.receive_texts(3), ["2", "3", "5"]);
}

#[test]
fn nothing_overtakes_a_message_however_often_it_is_requeued() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    client.fill("jobs", "first second");
    client.prefetch(1);
    client.consume("jobs", "worker");
    for _ in 0..200 {
        let message = client.receive();
        assert_eq!(message.text(), "first");
        client.requeue(message.tag);
    }
}
