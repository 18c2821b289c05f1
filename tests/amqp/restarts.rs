//! What a restart keeps, and what it must forget.

use troika_test_support::Broker;

use crate::client::*;
use crate::publishing::every_property;

/// Checks after `kill -9`, and again after a clean stop.
fn after_restarts(broker: &mut Broker, check: impl Fn(&mut Client)) {
    check(&mut crash(broker));
    assert!(broker.terminate().success());
    check(&mut crash(broker));
}

#[test]
fn durable_topology_stays_and_the_rest_goes() {
    let (mut broker, mut client) = start();
    client.exchange("front", "topic", table! { "alternate-exchange" => "amq.fanout" });
    client.exchange("back", "headers", table! {});
    client.call(method!(exchange::Bind {
        source: "front",
        destination: "back",
        routing_key: "a.#"
    }));
    client.bind_with("matched", "back", "", table! { "size" => 1 });
    client.bind("rest", "amq.fanout", "");
    client.call(method!(exchange::Declare { exchange: "transient", kind: "fanout" }));
    client.bind("rest", "transient", "");
    client.call(method!(queue::Declare { queue: "transient" }));
    client.call(method!(queue::Bind { queue: "transient", exchange: "front" }));
    client.call(method!(queue::Declare { queue: "private", durable: true, exclusive: true }));
    client.queue_with("limited", table! { "x-max-length" => 1 });
    after_restarts(&mut broker, |client| {
        for key in ["a.b", "b"] {
            client.publish_with("front", key, key, headers(table! { "size" => 1 }));
        }
        assert_eq!([client.drain("matched"), client.drain("rest")], [["a.b"], ["b"]]);
        assert_eq!([client.inspect("transient"), client.inspect("private")], [None; 2]);
        assert!(!client.has_exchange("transient"));
        assert_eq!(
            client.refusal(method!(queue::Declare { queue: "limited", durable: true })),
            406
        );
    });
}

#[test]
fn deletions_are_remembered() {
    let (mut broker, mut client) = start();
    client.exchange("gone", "fanout", table! {});
    for queue in ["deleted", "remade", "purged", "unbound", "acked"] {
        client.bind(queue, "amq.fanout", "");
    }
    client.publish("amq.fanout", "", "old");
    client.sync();
    let mut client = crash(&mut broker);
    client.call(method!(exchange::Delete { exchange: "gone" }));
    client.call(method!(queue::Delete { queue: "deleted" }));
    client.call(method!(queue::Delete { queue: "remade" }));
    client.queue("remade");
    client.call(method!(queue::Purge { queue: "purged" }));
    client.call(method!(queue::Unbind { queue: "unbound", exchange: "amq.fanout" }));
    let tag = client.get("acked").tag;
    client.ack(tag);
    client.publish("amq.fanout", "", "new");
    client.sync();
    after_restarts(&mut broker, |client| {
        let bodies = ["purged", "unbound", "acked"].map(|queue| client.get(queue).text());
        assert_eq!(bodies, ["new", "old", "new"]);
        assert_eq!(
            ["remade", "purged", "unbound", "acked"].map(|queue| client.count(queue)),
            [0; 4]
        );
        assert_eq!((client.inspect("deleted"), client.has_exchange("gone")), (None, false));
    });
}

#[test]
fn a_durable_queue_keeps_any_message_in_order_and_flags_what_was_delivered() {
    let (mut broker, mut client) = start();
    let properties = every_property().with_delivery_mode(1);
    client.bind("jobs", "amq.direct", "key");
    for body in ["held", "acked", "waiting"] {
        client.publish_with("amq.direct", "key", body, properties.clone());
    }
    client.get("jobs");
    let tag = client.get("jobs").tag;
    client.ack(tag);
    client.sync();
    after_restarts(&mut broker, |client| {
        let (held, waiting) = (client.get("jobs"), client.get("jobs"));
        assert_eq!((held.text(), held.redelivered), ("held".into(), true));
        assert_eq!((waiting.text(), waiting.remaining), ("waiting".into(), 0));
        assert_eq!((&*held.exchange, &*held.key), ("amq.direct", "key"));
        assert_eq!(held.properties, properties);
    });
}
