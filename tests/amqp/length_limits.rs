//! `x-max-length` and `x-max-length-bytes`, with each overflow mode.

use crate::client::*;

#[test]
fn drop_head_keeps_the_newest() {
    for limit in [table! { "x-max-length" => 2 }, table! { "x-max-length-bytes" => 5 }] {
        let (mut broker, mut client) = start();
        client.queue_with_dead_letters("jobs", limit);
        client.call(method!(confirm::Select));
        client.fill("jobs", "aa bb cc dd");
        assert_eq!(client.confirms(1, 4), [true; 4]);
        assert_eq!(client.get("dead").header("x-first-death-reason"), Some(value("maxlen")));
        let mut client = crash(&mut broker);
        client.fill("jobs", "ee");
        assert_eq!(client.drain("jobs"), ["dd", "ee"]);
        assert_eq!(client.drain("dead"), ["aa", "bb", "cc"]);
    }
}

#[test]
fn reject_publish_keeps_the_oldest_and_nacks() {
    for (overflow, dead) in [("reject-publish", &[][..]), ("reject-publish-dlx", &["cc"])] {
        for (limit, size) in [("x-max-length", 2), ("x-max-length-bytes", 5)] {
            let (_broker, mut client) = start();
            let arguments = table! { limit => size, "x-overflow" => overflow };
            client.queue_with_dead_letters("jobs", arguments);
            client.call(method!(confirm::Select));
            client.fill("jobs", "aa bb cc");
            assert_eq!(client.confirms(1, 3), [true, true, false]);
            client.get("jobs");
            client.fill("jobs", "dd");
            assert_eq!(client.confirms(4, 4), [true]);
            assert_eq!(client.drain("jobs"), ["bb", "dd"]);
            assert_eq!(client.drain("dead"), dead);
        }
    }
}

#[test]
fn a_limit_in_bytes_is_exact_from_the_first_publish_after_a_crash() {
    const COUNT: u64 = 20_000;
    let (mut broker, mut client) = start();
    let limit = COUNT as i32 + 2;
    client.queue_with(
        "jobs",
        table! { "x-max-length-bytes" => limit, "x-overflow" => "reject-publish" },
    );
    client.fill("jobs", &vec!["a"; COUNT as usize].join(" "));
    client.await_count("jobs", COUNT as u32);
    let mut client = crash(&mut broker);
    client.call(method!(confirm::Select));
    ["bb", "c"].into_iter().for_each(|body| client.publish("", "jobs", body));
    assert_eq!(client.confirms(1, 2), [true, false]);
}

#[test]
fn a_full_queue_nacks_a_publish_that_the_others_still_take() {
    let (_broker, mut client) = start();
    client.queue_with("full", table! { "x-max-length" => 0, "x-overflow" => "reject-publish" });
    client.call(method!(queue::Bind { queue: "full", exchange: "amq.fanout" }));
    client.bind("roomy", "amq.fanout", "");
    client.call(method!(confirm::Select));
    client.publish("amq.fanout", "", "a");
    assert_eq!(client.confirms(1, 1), [false]);
    assert_eq!([client.drain("full").len(), client.drain("roomy").len()], [0, 1]);
}

#[test]
fn a_waiting_consumer_gets_a_burst_that_is_longer_than_the_limit() {
    for overflow in ["drop-head", "reject-publish"] {
        let (_broker, mut client) = start();
        client.queue_with("jobs", table! { "x-max-length" => 1, "x-overflow" => overflow });
        client.consume("jobs", "worker");
        client.fill("jobs", "a b c d e");
        assert_eq!(client.receive_texts(5), ["a", "b", "c", "d", "e"]);
    }
}

#[test]
fn unacknowledged_messages_count_only_once_they_are_requeued() {
    let (_broker, mut client) = start();
    client.queue_with("jobs", table! { "x-max-length" => 2 });
    client.fill("jobs", "a");
    let held = client.get("jobs");
    client.fill("jobs", "b c");
    client.await_count("jobs", 2);
    client.requeue(held.tag);
    assert_eq!(client.drain("jobs"), ["b", "c"]);
}
