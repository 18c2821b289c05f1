//! Transactions: all or nothing, across queues and across a crash.

use troika_test_support::{Broker, seeded_rng};

use crate::client::wire::{BODY, frame, header_frame, method_frame};
use crate::client::*;

fn in_transaction() -> (Broker, Client) {
    let (broker, mut client) = start();
    client.queue("in");
    client.queue("out");
    client.fill("in", "1 2 3");
    client.call(method!(tx::Select));
    (broker, client)
}

#[test]
fn publishes_appear_at_commit_and_not_after_rollback() {
    let (_broker, mut client) = in_transaction();
    client.fill("out", "dropped");
    client.call(method!(tx::Rollback));
    client.fill("out", "a b");
    assert_eq!(client.count("out"), 0);
    client.call(method!(tx::Commit));
    client.call(method!(tx::Commit));
    client.fill("out", "never-committed");
    client.reopen();
    assert_eq!(client.drain("out"), ["a", "b"]);
}

#[test]
fn rolled_back_acks_leave_their_deliveries_unacknowledged() {
    let (_broker, mut client) = in_transaction();
    let tags = [(); 3].map(|()| client.get("in").tag);
    client.send(method!(basic::Ack { delivery_tag: tags[2], multiple: true }));
    client.call(method!(tx::Rollback));
    client.ack(tags[0]);
    client.requeue(tags[1]);
    assert_eq!(client.count("in"), 0);
    client.call(method!(tx::Commit));
    assert_eq!(client.drain("in"), ["2"]);
    client.ack(tags[2]);
    client.reopen();
    assert_eq!(client.get("in").text(), "3");
}

#[test]
fn a_cumulative_ack_of_all_covers_only_what_had_been_delivered() {
    let (_broker, mut client) = in_transaction();
    let all = method!(basic::Ack { multiple: true });
    client.send(all.clone());
    client.get("in");
    client.try_get("in", true);
    client.send(all);
    client.get("in");
    client.call(method!(tx::Commit));
    client.reopen();
    assert_eq!(client.drain("in"), ["3"]);
}

#[test]
fn a_commit_with_one_bad_step_applies_none() {
    type Step = fn(&mut Client);
    let bad_steps: [(u16, Step); 3] = [
        (404, |client| client.publish("missing", "", "")),
        (406, |client| client.ack(99)),
        (406, |client| client.ack(1)),
    ];
    for (code, bad_step) in bad_steps {
        let (_broker, mut client) = in_transaction();
        let tag = client.get("in").tag;
        client.ack(tag);
        client.fill("out", "a");
        bad_step(&mut client);
        assert_eq!(client.refusal(method!(tx::Commit)), code);
        client.await_count("in", 3);
        assert_eq!(client.count("out"), 0);
    }
}

#[test]
fn a_commit_that_overfills_a_queue_applies_nothing() {
    let (_broker, mut client) = in_transaction();
    client.queue_with("small", table! { "x-max-length" => 1, "x-overflow" => "reject-publish" });
    client.fill("out", "a");
    client.fill("small", "fits does-not");
    assert_eq!(client.refusal(method!(tx::Commit)), 406);
    assert_eq!([client.count("out"), client.count("small")], [0, 0]);
}

#[test]
fn an_unroutable_mandatory_publish_returns_before_commit_ok() {
    let (_broker, mut client) = in_transaction();
    client.publish_mandatory("", "nowhere", "back");
    client.call(method!(tx::Commit));
    assert!(matches!(client.early.pop_front(), Some(Incoming::Returned(_))));
}

#[test]
fn modes_do_not_mix() {
    let (_broker, mut client) = in_transaction();
    assert_eq!(client.refusal(method!(confirm::Select)), 406);
    assert_eq!(client.refusal(method!(tx::Commit)), 406);
    assert_eq!(client.refusal(method!(tx::Rollback)), 406);
    client.call(method!(confirm::Select));
    assert_eq!(client.refusal(method!(tx::Select)), 406);
}

#[test]
fn open_transactions_are_bounded() {
    let (_broker, mut client) = start_with("limits.transaction_bytes = 10_000");
    client.queue("out");
    for _ in 0..2 {
        client.call(method!(tx::Select));
        for _ in 0..3 {
            client.publish("", "out", [0; 6_000]);
            client.call(method!(tx::Commit));
        }
        client.publish("", "out", [0; 6_000]);
        client.publish("", "out", [0; 6_000]);
        assert_eq!(client.closed().code, 406);
    }
    assert_eq!(client.count("out"), 6);
}

/// Each transaction moves one message from `in` to both `left` and `right`.
#[test]
fn a_crash_never_splits_a_transaction() {
    const TOTAL: u32 = 1_500;
    const AT_ONCE: u64 = 300;
    let (mut broker, mut client) = start();
    let mut rng = seeded_rng();
    ["in", "left", "right"].into_iter().for_each(|queue| client.queue(queue));
    (0..TOTAL).for_each(|_| client.publish("", "in", ""));
    let mut moved = 0;
    for _ in 0..3 {
        client.prefetch(AT_ONCE as u16);
        client.consume("in", "mover");
        client.receive_texts(AT_ONCE as usize);
        client.call(method!(basic::Cancel { consumer_tag: "mover" }));
        client.call(method!(tx::Select));
        let mut bytes = Vec::new();
        for delivery_tag in 1..=AT_ONCE {
            for routing_key in ["left", "right"] {
                bytes.extend(method_frame(1, method!(basic::Publish { routing_key })));
                bytes.extend(
                    [header_frame(1, 2_000, b"\0\0"), frame(BODY, 1, &[0; 2_000])].concat(),
                );
            }
            bytes.extend(method_frame(1, method!(basic::Ack { delivery_tag })));
            bytes.extend(method_frame(1, method!(tx::Commit)));
        }
        client.wire.write(bytes);
        let committed = rng.u32(1..AT_ONCE as u32 / 2);
        (0..committed).for_each(|_| drop(client.reply().unwrap()));
        client = crash(&mut broker);
        let [waiting, left, right] = ["in", "left", "right"].map(|queue| client.count(queue));
        assert_eq!((left, waiting + left), (right, TOTAL));
        assert!(left >= moved + committed);
        moved = left;
    }
}

#[test]
fn each_recover_drops_the_acks_before_it_and_keeps_the_publishes() {
    let (_broker, mut client) = in_transaction();
    for body in ["a", "b", "c"] {
        let tag = client.get("in").tag;
        client.ack(tag);
        client.fill("out", body);
        client.call(method!(basic::Recover { requeue: true }));
    }
    client.call(method!(tx::Commit));
    client.reopen();
    assert_eq!(client.drain("in"), ["1", "2", "3"]);
    assert_eq!(client.drain("out"), ["a", "b", "c"]);
}
