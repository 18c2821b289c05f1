//! Time to live, of messages and of queues.

use std::time::{Duration, Instant};

use crate::client::*;

#[test]
fn the_shorter_of_the_queue_s_and_the_message_s_life_counts() {
    let (_broker, mut client) = start();
    client.queue_with("short", table! { "x-message-ttl" => 50 });
    client.queue_with("long", table! { "x-message-ttl" => 600_000 });
    client.publish_with("", "short", "a", expiring("600000"));
    client.publish_with("", "long", "b", expiring("50"));
    client.publish("", "long", "kept");
    client.await_count("short", 0);
    client.await_count("long", 1);
    assert_eq!(client.drain("long"), ["kept"]);
}

#[test]
fn a_message_expires_no_sooner_than_asked() {
    let (_broker, mut client) = start();
    client.queue_with_dead_letters("jobs", table! { "x-message-ttl" => 300 });
    let start = Instant::now();
    client.fill("jobs", "a");
    client.get("dead");
    assert!(start.elapsed() >= Duration::from_millis(298));
}

#[test]
fn an_expired_message_behind_a_live_one_is_never_delivered() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    client.queue("clock");
    client.publish("", "jobs", "first");
    client.publish_with("", "jobs", "stale", expiring("20"));
    client.publish("", "jobs", "last");
    client.publish_with("", "clock", "", expiring("40"));
    client.await_count("clock", 0);
    client.consume("jobs", "worker");
    assert_eq!(client.receive_texts(2), ["first", "last"]);
}

#[test]
fn a_life_of_zero_reaches_only_a_waiting_consumer() {
    let (_broker, mut client) = start();
    client.queue_with_dead_letters("jobs", table! { "x-message-ttl" => 0 });
    client.fill("jobs", "missed");
    client.await_count("dead", 1);
    client.consume("jobs", "worker");
    client.fill("jobs", "caught");
    assert_eq!(client.receive().text(), "caught");
}

#[test]
fn a_held_message_expires_only_once_it_is_requeued() {
    let (_broker, mut client) = start();
    client.queue_with_dead_letters("jobs", table! {});
    client.prefetch(1);
    client.consume("jobs", "worker");
    client.publish_with("", "jobs", "held", expiring("200"));
    let held = client.receive();
    client.publish_with("", "jobs", "waiting", expiring("200"));
    assert_eq!(client.get("dead").text(), "waiting");
    client.requeue(held.tag);
    assert_eq!(client.get("dead").text(), "held");
    client.assert_quiet();
}

#[test]
fn a_wrong_expiration_closes_the_channel() {
    let (_broker, mut client) = start();
    for wrong in ["", "soon", "-1", "1.5", "99999999999999999999"] {
        client.publish_with("", "jobs", "", expiring(wrong));
        let closed = client.closed();
        assert!(closed.code == 406 && closed.text.contains("invalid expiration"), "{closed:?}");
    }
}

#[test]
fn a_queue_expires_only_while_it_is_unused() {
    let (broker, mut client) = start();
    let mut observer = Client::connect(&broker);
    let arguments = table! { "x-expires" => 500 };
    client.send(method!(queue::Declare { queue: "used", durable: true, nowait: true, arguments }));
    client.consume("used", "worker");
    client.queue_with("idle", table! { "x-expires" => 600 });
    // A passive declare would count as use, and a publish does not.
    let mut await_end = |queue| {
        eventually("the queue to expire", || {
            observer.publish_mandatory("", queue, "");
            observer.sync();
            observer.early.pop_front().is_some()
        });
    };
    await_end("idle");
    assert_eq!(client.inspect("used"), Some((0, 1)));
    client.reopen();
    await_end("used");
}

#[test]
fn time_runs_on_while_the_broker_is_down() {
    let (mut broker, mut client) = start();
    client.queue_with_dead_letters("jobs", table! {});
    client.publish_with("", "jobs", "brief", expiring("300"));
    client.publish_with("", "jobs", "lasting", expiring("600000"));
    client.sync();
    broker.kill();
    std::thread::sleep(Duration::from_millis(310));
    let mut client = crash(&mut broker);
    assert_eq!(client.get("jobs").text(), "lasting");
    assert_eq!(client.get("dead").text(), "brief");
}
