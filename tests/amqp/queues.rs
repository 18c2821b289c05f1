//! Declaring, purging and deleting queues, and how long each kind lives.

use amq_protocol::types::AMQPValue;

use crate::client::*;

#[test]
fn a_redeclaration_must_be_equivalent() {
    let (_broker, mut client) = start();
    let (queue, durable) = ("jobs", true);
    client.queue_with(queue, table! { "x-max-length" => 5 });
    client.queue_with(queue, table! { "x-max-length" => AMQPValue::ShortShortUInt(5) });
    client.queue_with(queue, table! { "x-max-length" => 5i64, "owner" => "billing" });
    for arguments in [
        table! {},
        table! { "x-max-length" => 6 },
        table! { "x-max-length" => 5, "x-message-ttl" => 1_000 },
    ] {
        assert_eq!(client.refusal(method!(queue::Declare { queue, durable, arguments })), 406);
    }
    client.queue("plain");
    let closed = client.try_call(method!(queue::Declare { queue: "plain" })).unwrap_err();
    assert!(closed.text.starts_with("PRECONDITION_FAILED - inequivalent arg 'durable'"));
    let auto_delete = method!(queue::Declare { queue: "plain", durable, auto_delete: true });
    assert_eq!(client.refusal(auto_delete), 406);
}

#[test]
fn an_explicit_default_equals_an_omitted_one() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    client.queue_with("jobs", table! { "x-queue-type" => "classic" });
    client.queue_with("jobs", table! { "x-overflow" => "drop-head" });
    client.queue_with("jobs", table! { "x-single-active-consumer" => false });
}

#[test]
fn placement_arguments_are_accepted() {
    let (_broker, mut client) = start();
    let arguments = table! {
        "x-queue-type" => "quorum",
        "x-queue-leader-locator" => "balanced",
        "x-quorum-initial-group-size" => 3,
        "x-dead-letter-strategy" => "at-least-once",
    };
    client.queue_with("quorum", arguments);
    client.queue_with("lazy", table! { "x-queue-mode" => "lazy", "x-queue-version" => 2 });
    client.fill("quorum", "a");
    assert_eq!(client.get("quorum").text(), "a");
}

#[test]
fn a_wrong_argument_is_named() {
    let (_broker, mut client) = start();
    for (name, wrong) in [
        ("x-message-ttl", value(-1)),
        ("x-message-ttl", value("100")),
        ("x-expires", value(0)),
        ("x-max-length", value(-1)),
        ("x-max-length-bytes", value(true)),
        ("x-max-priority", value(256)),
        ("x-overflow", value("drop-tail")),
        ("x-dead-letter-exchange", value(1)),
        ("x-dead-letter-routing-key", value("without-an-exchange")),
        ("x-queue-type", value("other")),
    ] {
        let arguments = table! { name => wrong };
        let declare = method!(queue::Declare { queue: "jobs", durable: true, arguments });
        let closed = client.try_call(declare).unwrap_err();
        assert!(closed.code == 406 && closed.text.contains(name), "{closed:?}");
    }
    assert_eq!(client.inspect("jobs"), None);
}

#[test]
fn the_broker_names_a_queue_and_an_empty_name_then_stands_for_it() {
    let (_broker, mut client) = start();
    assert_eq!(client.refusal(method!(basic::Get)), 404);
    let mut declare = || match client.call(method!(queue::Declare { exclusive: true })) {
        Incoming::Method(is!(queue::DeclareOk, ok)) => ok.queue.to_string(),
        other => panic!("{other:?}"),
    };
    let (first, last) = (declare(), declare());
    assert!(last.starts_with("amq.gen-") && first != last);
    client.call(method!(queue::Bind { exchange: "amq.direct" }));
    client.publish("amq.direct", &last, "a");
    assert_eq!(client.drain(""), ["a"]);
    assert_eq!(client.inspect(&last), Some((0, 0)));
    assert_eq!(client.refusal(method!(queue::Declare { queue: "amq.mine", durable: true })), 403);
}

#[test]
fn an_exclusive_queue_belongs_to_its_connection_and_ends_with_it() {
    let (broker, mut owner) = start();
    let mut other = Client::connect(&broker);
    let queue = "private";
    owner.call(method!(queue::Declare { queue, exclusive: true }));
    for method in [
        method!(queue::Declare { queue, exclusive: true }),
        method!(queue::Declare { queue, passive: true }),
        method!(queue::Bind { queue, exchange: "amq.direct" }),
        method!(queue::Purge { queue }),
        method!(queue::Delete { queue }),
        method!(basic::Get { queue }),
        method!(basic::Consume { queue }),
    ] {
        assert_eq!(other.refusal(method.clone()), 405, "{method:?}");
    }
    other.fill(queue, "anyone-may-publish");
    owner.reopen();
    assert_eq!(owner.get(queue).text(), "anyone-may-publish");
    drop(owner);
    let passive = method!(queue::Declare { queue, passive: true });
    eventually("the queue to go", || other.refusal(passive.clone()) == 404);
}

#[test]
fn an_auto_delete_queue_goes_with_its_last_consumer_however_that_ends() {
    let (broker, mut observer) = start();
    let endings: [fn(Client) -> Option<Client>; 4] = [
        |mut client| {
            client.call(method!(basic::Cancel { consumer_tag: "last" }));
            Some(client)
        },
        |mut client| {
            client.reopen();
            Some(client)
        },
        |mut client| {
            client.ack(99);
            Some(client)
        },
        |_| None,
    ];
    for end in endings {
        let mut client = Client::connect(&broker);
        client.call(method!(queue::Declare { queue: "brief", durable: true, auto_delete: true }));
        client.drain("brief");
        client.consume("brief", "first");
        client.consume("brief", "last");
        client.call(method!(basic::Cancel { consumer_tag: "first" }));
        assert_eq!(observer.inspect("brief"), Some((0, 1)));
        let _kept = end(client);
        eventually("the queue to go", || observer.inspect("brief").is_none());
    }
}

#[test]
fn purge_spares_what_is_unacknowledged() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    client.fill("jobs", "a b c");
    let held = client.get("jobs");
    let purged = client.call(method!(queue::Purge { queue: "jobs" }));
    assert_eq!(purged, Incoming::Method(method!(queue::PurgeOk { message_count: 2u32 })));
    client.requeue(held.tag);
    assert_eq!(client.drain("jobs"), ["a"]);
    assert_eq!(client.refusal(method!(queue::Purge { queue: "missing" })), 404);
}

#[test]
fn delete_heeds_its_conditions_and_may_be_repeated() {
    let (_broker, mut client) = start();
    let deleted = |count: u32| Incoming::Method(method!(queue::DeleteOk { message_count: count }));
    let queue = "jobs";
    client.bind(queue, "amq.direct", "key");
    client.consume(queue, "worker");
    assert_eq!(client.refusal(method!(queue::Delete { queue, if_unused: true })), 406);
    client.fill(queue, "a b");
    client.await_count(queue, 2);
    assert_eq!(client.refusal(method!(queue::Delete { queue, if_empty: true })), 406);
    assert_eq!(client.call(method!(queue::Delete { queue, if_unused: true })), deleted(2));
    assert_eq!(client.call(method!(queue::Delete { queue })), deleted(0));

    client.queue(queue);
    client.publish("amq.direct", "key", "the binding went with the queue");
    assert_eq!(client.drain(queue), NOTHING);
}

#[test]
fn a_delivery_from_a_deleted_queue_never_reaches_its_namesake() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    client.fill("jobs", "acked requeued");
    let (acked, requeued) = (client.get("jobs"), client.get("jobs"));
    client.call(method!(queue::Delete { queue: "jobs" }));
    client.queue("jobs");
    client.fill("jobs", "new");
    client.ack(acked.tag);
    client.requeue(requeued.tag);
    assert_eq!(client.drain("jobs"), ["new"]);
}
