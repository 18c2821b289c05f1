//! Who gets a message, and when: prefetch, flow, priorities, exclusivity and cancellation.

use crate::client::*;

/// The consumer that each of the next `count` deliveries is for, by body.
fn receivers(client: &mut Client, count: usize) -> Vec<String> {
    let mut messages: Vec<_> = (0..count).map(|_| client.receive()).collect();
    messages.sort_by_key(Message::text);
    messages.into_iter().map(|message| message.consumer).collect()
}

#[test]
fn consumers_take_turns() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    client.consume("jobs", "a");
    client.consume("jobs", "b");
    client.fill("jobs", "1 2 3 4 5 6");
    assert_eq!(receivers(&mut client, 6), ["a", "b", "a", "b", "a", "b"]);
}

#[test]
fn the_broker_makes_up_a_tag_and_a_tag_in_use_is_not_allowed() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    let consume = client.call(method!(basic::Consume { queue: "jobs" }));
    let Incoming::Method(is!(basic::ConsumeOk, ok)) = consume else { panic!() };
    assert!(ok.consumer_tag.as_str().starts_with("amq.ctag-"));
    let again = method!(basic::Consume { queue: "jobs", consumer_tag: ok.consumer_tag });
    assert_eq!(client.try_call(again).unwrap_err().code, 530);
}

#[test]
fn prefetch_bounds_each_consumer() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    client.fill("jobs", "1 2 3 4 5 6");
    client.prefetch(2);
    client.consume("jobs", "a");
    assert_eq!(receivers(&mut client, 2), ["a", "a"]);
    client.consume("jobs", "b");
    assert_eq!(receivers(&mut client, 2), ["b", "b"]);
    assert_eq!(client.count("jobs"), 2);
    client.ack(3);
    assert_eq!(receivers(&mut client, 1), ["b"]);
    assert_eq!(client.count("jobs"), 1);
}

#[test]
fn global_prefetch_bounds_the_channel_and_a_raise_wakes_it() {
    let (_broker, mut client) = start();
    client.call(method!(basic::Qos { prefetch_count: 3u16, global: true }));
    for queue in ["a", "b"] {
        client.queue(queue);
        client.fill(queue, "1 2");
        client.consume(queue, queue);
    }
    client.receive_texts(3);
    client.fill("b", "3 4");
    client.await_count("b", 3);
    client.ack(1);
    assert_eq!(client.receive().text(), "2");
    assert_eq!(client.count("b"), 2);
    client.call(method!(basic::Qos { global: true }));
    assert_eq!(client.receive_texts(2), ["3", "4"]);
}

/// Celery depends on it.
#[test]
fn a_changed_prefetch_reaches_a_running_consumer() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    client.fill("jobs", "1 2 3 4");
    client.prefetch(1);
    client.consume("jobs", "worker");
    client.receive();
    client.prefetch(3);
    assert_eq!(client.receive_texts(2), ["2", "3"]);
    client.prefetch(1);
    client.send(method!(basic::Ack { delivery_tag: 2u64, multiple: true }));
    assert_eq!(client.count("jobs"), 1);
    client.ack(3);
    assert_eq!(client.receive().text(), "4");
}

#[test]
fn prefetch_spares_get_and_consumers_that_do_not_acknowledge() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    client.fill("jobs", "1 2 3 4 5 6");
    client.prefetch(1);
    assert_eq!([client.get("jobs").text(), client.get("jobs").text()], ["1", "2"]);
    client.consume("jobs", "careful");
    assert_eq!(client.receive().text(), "3");
    client.call(method!(basic::Consume { queue: "jobs", no_ack: true }));
    assert_eq!(client.receive_texts(3), ["4", "5", "6"]);
    client.reopen();
    client.await_count("jobs", 3);
}

#[test]
fn flow_pauses_and_resumes_deliveries() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    client.consume("jobs", "worker");
    let paused = client.call(method!(channel::Flow { active: false }));
    assert_eq!(paused, Incoming::Method(method!(channel::FlowOk { active: false })));
    client.fill("jobs", "a");
    client.assert_quiet();
    assert_eq!(client.count("jobs"), 1);
    client.call(method!(channel::Flow { active: true }));
    assert_eq!(client.receive().text(), "a");
}

#[test]
fn a_lower_priority_is_served_only_while_the_higher_is_full() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    client.prefetch(2);
    for (consumer_tag, priority) in [("low", -1), ("high", 5), ("middle", 0)] {
        let arguments = table! { "x-priority" => priority };
        client.call(method!(basic::Consume { queue: "jobs", consumer_tag, arguments }));
    }
    client.fill("jobs", "1 2 3 4 5");
    assert_eq!(receivers(&mut client, 5), ["high", "high", "middle", "middle", "low"]);
    client.send(method!(basic::Ack { multiple: true }));
    client.sync();
    client.fill("jobs", "6");
    assert_eq!(client.receive().consumer, "high");
}

#[test]
fn a_single_active_consumer_hands_over_in_order() {
    let (broker, mut first) = start();
    let (mut second, mut third) = (Client::connect(&broker), Client::connect(&broker));
    first.queue_with("jobs", table! { "x-single-active-consumer" => true });
    first.prefetch(2);
    for client in [&mut first, &mut second, &mut third] {
        client.consume("jobs", "worker");
    }
    first.fill("jobs", "1 2 3");
    assert_eq!(first.receive_texts(2), ["1", "2"]);
    first.await_count("jobs", 1);
    second.assert_quiet();
    drop(first);
    assert_eq!(second.receive_texts(3), ["1", "2", "3"]);
    second.call(method!(basic::Cancel { consumer_tag: "worker" }));
    second.fill("jobs", "4");
    assert_eq!(third.receive().text(), "4");
}

#[test]
fn an_exclusive_consumer_is_alone() {
    let (broker, mut client) = start();
    let mut other = Client::connect(&broker);
    let exclusive = method!(basic::Consume { queue: "jobs", exclusive: true });
    client.queue("jobs");
    client.consume("jobs", "shared");
    assert_eq!(other.refusal(exclusive.clone()), 403);
    client.call(method!(basic::Cancel { consumer_tag: "shared" }));
    other.call(exclusive);
    assert_eq!(client.refusal(method!(basic::Consume { queue: "jobs" })), 403);
    other.reopen();
    eventually("the queue to be free", || client.inspect("jobs") == Some((0, 0)));
    client.consume("jobs", "shared");
}

#[test]
fn cancel_leaves_deliveries_with_the_channel() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    client.fill("jobs", "a b");
    client.consume("jobs", "worker");
    client.receive_texts(2);
    for consumer_tag in ["worker", "worker", "unknown"] {
        let answer = client.call(method!(basic::Cancel { consumer_tag }));
        assert_eq!(answer, Incoming::Method(method!(basic::CancelOk { consumer_tag })));
    }
    assert_eq!(client.inspect("jobs"), Some((0, 0)));
    client.ack(1);
    client.requeue(2);
    assert_eq!(client.drain("jobs"), ["b"]);
}

#[test]
fn deleting_a_queue_tells_the_consumers_that_understand() {
    let (broker, mut client) = start();
    let plain = method!(connection::StartOk { mechanism: "PLAIN", response: "\0guest\0guest" });
    let mut old = Client::connect_with(broker.amqp(), plain, tune_ok(8_192, 0));
    client.queue("jobs");
    client.consume("jobs", "worker");
    old.consume("jobs", "worker");
    old.call(method!(queue::Delete { queue: "jobs" }));
    let cancel = method!(basic::Cancel { consumer_tag: "worker", nowait: true });
    assert_eq!(client.next_method(), cancel);
    old.assert_quiet();
    client.queue("jobs");
    client.consume("jobs", "worker");
}

#[test]
fn a_selector_leaves_other_messages_in_the_queue() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    for size in [1, 20, 3, 40] {
        client.publish_with("", "jobs", size.to_string(), headers(table! { "size" => size }));
    }
    let arguments = table! { "x-selector" => "size > 10" };
    client.call(method!(basic::Consume { queue: "jobs", no_ack: true, arguments }));
    assert_eq!(client.receive_texts(2), ["20", "40"]);
    assert_eq!(client.drain("jobs"), ["1", "3"]);
    let arguments = table! { "x-selector" => 1 };
    assert_eq!(client.refusal(method!(basic::Consume { queue: "jobs", arguments })), 406);
}
