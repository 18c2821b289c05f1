//! Dead-lettering, `x-death` and delivery limits.

use amq_protocol::types::{AMQPValue, FieldTable};
use troika_test_support::seeded_rng;

use crate::client::wire::method_frame;
use crate::client::*;
use crate::publishing::every_property;

/// The entries of `x-death`, without their times.
pub fn deaths(message: &Message) -> Vec<FieldTable> {
    let Some(AMQPValue::FieldArray(deaths)) = message.header("x-death") else { return Vec::new() };
    let timeless = |death: &AMQPValue| {
        let AMQPValue::FieldTable(death) = death else { panic!("{death:?}") };
        let mut death = death.inner().clone();
        assert!(matches!(
            death.remove("time"),
            Some(AMQPValue::Timestamp(1_700_000_000..9_000_000_000))
        ));
        death.into()
    };
    deaths.as_slice().iter().map(timeless).collect()
}

fn death(queue: &str, reason: &str, count: i64) -> FieldTable {
    table! {
        "queue" => queue, "reason" => reason, "count" => count,
        "exchange" => "", "routing-keys" => [queue],
    }
}

#[test]
fn a_rejected_message_says_where_and_why_it_died() {
    let (_broker, mut client) = start();
    client.bind("dead", "amq.fanout", "");
    client.queue_with("jobs", table! { "x-dead-letter-exchange" => "amq.fanout" });
    client.fill("jobs", "a");
    let tag = client.get("jobs").tag;
    client.requeue(tag);
    client.reject_next("jobs");
    let letter = client.get("dead");
    assert_eq!(
        (&*letter.exchange, &*letter.key, letter.redelivered),
        ("amq.fanout", "jobs", false)
    );
    assert_eq!(deaths(&letter), [death("jobs", "rejected", 1)]);
    for which in ["first", "last"] {
        for (name, expected) in [("queue", "jobs"), ("reason", "rejected"), ("exchange", "")] {
            assert_eq!(letter.header(&format!("x-{which}-death-{name}")), Some(value(expected)));
        }
    }
}

/// A Java consumer casts a header to the type that its publisher gave it.
#[test]
fn a_dead_letter_keeps_its_properties_and_the_types_of_its_headers() {
    let (_broker, mut client) = start();
    client.queue_with_dead_letters("second", table! {});
    let arguments =
        table! { "x-dead-letter-exchange" => "", "x-dead-letter-routing-key" => "second" };
    client.queue_with("first", arguments);
    client.publish_with("", "first", "body", every_property());
    client.reject_next("first");
    client.reject_next("second");
    let letter = client.get("dead");
    let mut kept = letter.properties.headers().as_ref().unwrap().inner().clone();
    kept.retain(|name, _| !name.as_str().contains("-death"));
    assert_eq!(letter.properties.with_headers(kept.into()), every_property());
}

#[test]
fn a_dead_letter_loses_its_expiration() {
    let (_broker, mut client) = start();
    client.queue_with_dead_letters("jobs", table! {});
    client.publish_with("", "jobs", "a", expiring("10"));
    let letter = client.get("dead");
    let mut expected = death("jobs", "expired", 1);
    expected.insert("original-expiration".into(), value("10"));
    assert_eq!((deaths(&letter), letter.properties.expiration()), (vec![expected], &None));
}

#[test]
fn a_retry_loop_counts_each_death_with_the_latest_first() {
    let (_broker, mut client) = start();
    let to =
        |queue| table! { "x-dead-letter-exchange" => "", "x-dead-letter-routing-key" => queue };
    let mut waiting = to("jobs");
    waiting.insert("x-message-ttl".into(), value(5));
    client.queue_with("jobs", to("wait"));
    client.queue_with("wait", waiting);
    client.fill("jobs", "a");
    (0..3).for_each(|_| client.reject_next("jobs"));
    let message = client.get("jobs");
    assert_eq!(deaths(&message), [death("wait", "expired", 3), death("jobs", "rejected", 3)]);
    assert_eq!(message.header("x-first-death-queue"), Some(value("jobs")));
    assert_eq!(message.header("x-last-death-queue"), Some(value("wait")));
}

#[test]
fn a_cycle_without_a_rejection_is_cut() {
    let (_broker, mut client) = start();
    client.bind("witness", "amq.fanout", "");
    for (queue, limit) in [("expiring", "x-message-ttl"), ("tiny", "x-max-length")] {
        client.queue_with(queue, table! { limit => 0, "x-dead-letter-exchange" => "amq.fanout" });
        client.call(method!(queue::Bind { queue, exchange: "amq.fanout" }));
    }
    client.fill("expiring", "a");
    client.await_count("witness", 2);
    assert_eq!(["expiring", "tiny", "witness"].map(|queue| client.drain(queue).len()), [0, 0, 2]);
}

#[test]
fn a_dead_letter_follows_its_cc_keys_unless_the_queue_gives_a_key() {
    let (_broker, mut client) = start();
    client.bind("copy", "amq.direct", "copy-key");
    client.bind("dead", "amq.direct", "given-key");
    client.queue_with("jobs", table! { "x-dead-letter-exchange" => "amq.direct" });
    let arguments = table! {
        "x-dead-letter-exchange" => "amq.direct",
        "x-dead-letter-routing-key" => "given-key",
    };
    client.queue_with("keyed", arguments);
    for queue in ["jobs", "keyed"] {
        client.publish_with("", queue, queue, headers(table! { "CC" => ["copy-key"] }));
        client.reject_next(queue);
    }
    let copy = client.get("copy");
    assert_eq!(deaths(&copy)[0].inner()["routing-keys"], value(["jobs", "copy-key"]));
    assert_eq!(client.get("dead").text(), "keyed");
    assert_eq!(client.count("copy"), 0);
}

#[test]
fn acks_purges_and_a_missing_exchange_make_no_dead_letters() {
    let (_broker, mut client) = start();
    client.queue_with("orphan", table! { "x-dead-letter-exchange" => "missing" });
    client.fill("orphan", "a");
    client.reject_next("orphan");
    client.queue_with_dead_letters("jobs", table! {});
    client.fill("jobs", "acked purged");
    let tag = client.get("jobs").tag;
    client.ack(tag);
    client.call(method!(queue::Purge { queue: "jobs" }));
    client.fill("jobs", "deleted");
    client.call(method!(queue::Delete { queue: "jobs" }));
    assert_eq!([client.count("orphan"), client.count("dead")], [0, 0]);
}

#[test]
fn a_delivery_limit_counts_returns_of_every_kind_and_across_a_crash() {
    let (mut broker, mut client) = start();
    let arguments = table! { "x-queue-type" => "quorum", "x-delivery-limit" => 2 };
    client.queue_with_dead_letters("jobs", arguments);
    client.fill("jobs", "poison");
    let first = client.get("jobs");
    assert_eq!(first.header("x-delivery-count"), None);
    client.requeue(first.tag);
    client.await_count("jobs", 1);
    let mut client = crash(&mut broker);
    assert_eq!(client.get("jobs").header("x-delivery-count"), Some(value(1i64)));
    client.reopen();
    assert_eq!(client.get("jobs").header("x-delivery-count"), Some(value(2i64)));
    drop(client);
    let mut client = Client::connect(&broker);
    assert_eq!(deaths(&client.get("dead")), [death("jobs", "delivery_limit", 1)]);
    assert_eq!(client.count("jobs"), 0);
}

#[test]
fn a_crash_leaves_each_message_in_exactly_one_queue() {
    const TOTAL: u64 = 3_000;
    let (mut broker, mut client) = start();
    let mut rng = seeded_rng();
    client.queue_with_dead_letters("jobs", table! {});
    (0..TOTAL).for_each(|number| client.publish("", "jobs", number.to_string()));
    for _ in 0..3 {
        client.prefetch(900);
        client.consume("jobs", "worker");
        client.receive_texts(900);
        let mut frames: Vec<_> = (1..=900u64)
            .map(|delivery_tag| method_frame(1, method!(basic::Reject { delivery_tag })))
            .collect();
        frames.insert(rng.usize(1..900), method_frame(1, method!(basic::Qos)));
        client.wire.write(frames.concat());
        client.reply().unwrap();
        client = crash(&mut broker);
    }
    assert!(client.count("dead") >= 3);
    assert_eq!(u64::from(client.count("jobs") + client.count("dead")), TOTAL);
    client.consume("jobs", "a");
    client.consume("dead", "b");
    let mut numbers: Vec<u64> =
        (0..TOTAL).map(|_| client.receive().text().parse().unwrap()).collect();
    numbers.sort();
    assert!(numbers.into_iter().eq(0..TOTAL));
}
