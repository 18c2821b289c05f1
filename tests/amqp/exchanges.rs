//! Each kind of exchange, and bindings.

use std::collections::BTreeMap;

use amq_protocol::types::AMQPValue;

use crate::client::*;

#[test]
fn direct_and_fanout_give_each_queue_one_copy() {
    let (_broker, mut client) = start();
    for (queue, key) in [("red", "red"), ("both", "red"), ("both", "blue"), ("both", "blue")] {
        client.bind(queue, "amq.direct", key);
        client.bind(queue, "amq.fanout", key);
    }
    for key in ["red", "blue", "green"] {
        client.publish("amq.direct", key, key);
    }
    client.publish("amq.fanout", "any", "all");
    client.call(method!(queue::Unbind {
        queue: "both",
        exchange: "amq.direct",
        routing_key: "blue"
    }));
    client.publish("amq.direct", "blue", "unbound");
    assert_eq!(client.drain("red"), ["red", "all"]);
    assert_eq!(client.drain("both"), ["red", "blue", "all"]);
}

#[test]
fn topic_patterns_match_by_level() {
    let (_broker, mut client) = start();
    client.exchange("events", "topic", table! {});
    let keys = ["", "a", "a.b", "a.b.c", "a..c", "b", ".", "$x.b", "a/b", "+"];
    let cases: [(&str, &[&str]); 11] = [
        ("#", &keys),
        ("", &[""]),
        ("*", &["a", "b", "a/b", "+"]),
        ("+", &["+"]),
        ("a.#", &["a", "a.b", "a.b.c", "a..c"]),
        ("a.*", &["a.b"]),
        ("a.*.c", &["a.b.c", "a..c"]),
        ("#.b", &["a.b", "b", "$x.b"]),
        ("#.b.#", &["a.b", "a.b.c", "b", "$x.b"]),
        ("*.*", &["a.b", ".", "$x.b"]),
        ("#.#.c", &["a.b.c", "a..c"]),
    ];
    for (pattern, _) in cases {
        client.bind(&format!("q{pattern}"), "events", pattern);
    }
    for key in keys {
        client.publish("events", key, key);
    }
    for (pattern, expected) in cases {
        assert_eq!(client.drain(&format!("q{pattern}")), expected, "{pattern:?}");
    }
}

#[test]
fn a_pattern_of_many_wildcards_is_matched_without_trying_every_split() {
    let (_broker, mut client) = start();
    client.bind("jobs", "amq.topic", &("#.a.".repeat(30) + "b"));
    client.publish("amq.topic", &("a.".repeat(100) + "c"), "no");
    client.publish("amq.topic", &("a.".repeat(100) + "b"), "yes");
    assert_eq!(client.drain("jobs"), ["yes"]);
}

#[test]
fn headers_match_all_or_any() {
    let (_broker, mut client) = start();
    for mode in ["all", "any", "all-with-x", "any-with-x"] {
        let arguments = table! { "x-match" => mode, "a" => 1, "b" => "two", "x-c" => true };
        client.bind_with(mode, "amq.headers", "", arguments);
    }
    client.bind_with("present", "amq.headers", "", table! { "b" => AMQPValue::Void });
    for (body, sent) in [
        ("a", table! { "a" => 1i64 }),
        ("ab", table! { "a" => 1, "b" => "two" }),
        ("abc", table! { "a" => 1, "b" => "two", "x-c" => true }),
        ("c", table! { "x-c" => true }),
        ("wrong", table! { "a" => "1", "b" => 2 }),
    ] {
        client.publish_with("amq.headers", "", body, headers(sent));
    }
    client.publish("amq.headers", "", "none");
    assert_eq!(client.drain("all"), ["ab", "abc"]);
    assert_eq!(client.drain("any"), ["a", "ab", "abc"]);
    assert_eq!(client.drain("all-with-x"), ["abc"]);
    assert_eq!(client.drain("any-with-x"), ["a", "ab", "abc", "c"]);
    assert_eq!(client.drain("present"), ["ab", "abc", "wrong"]);
    let arguments = table! { "x-match" => "most" };
    let bind = method!(queue::Bind { queue: "all", exchange: "amq.match", arguments });
    assert_eq!(client.refusal(bind), 406);
}

#[test]
fn bindings_that_differ_only_in_arguments_are_distinct() {
    let (_broker, mut client) = start();
    let (queue, exchange) = ("jobs", "amq.headers");
    client.bind_with(queue, exchange, "", table! { "size" => 1 });
    client.bind_with(queue, exchange, "", table! { "size" => 2 });
    client.call(method!(queue::Unbind { queue, exchange, arguments: table! { "size" => 1 } }));
    client.publish_with(exchange, "", "one", headers(table! { "size" => 1 }));
    client.publish_with(exchange, "", "two", headers(table! { "size" => 2 }));
    assert_eq!(client.drain(queue), ["two"]);
}

/// The queue that each of 400 keys reaches.
fn shards(client: &mut Client, queues: &[&'static str]) -> BTreeMap<String, &'static str> {
    for key in (0..400).map(|number| number.to_string()) {
        client.publish("shards", &key, &key);
    }
    let mut shards = BTreeMap::new();
    for &queue in queues {
        let count = client.count(queue);
        client.call(method!(basic::Consume { queue, consumer_tag: queue, no_ack: true }));
        for key in client.receive_texts(count as usize) {
            assert_eq!(shards.insert(key, queue), None);
        }
        client.call(method!(basic::Cancel { consumer_tag: queue }));
    }
    assert_eq!(shards.len(), 400);
    shards
}

#[test]
fn consistent_hash_shares_by_weight_and_keeps_each_key_in_its_place() {
    let (mut broker, mut client) = start();
    client.exchange("shards", "x-consistent-hash", table! {});
    client.bind("light", "shards", "1");
    client.bind("heavy", "shards", "3");
    let before = shards(&mut client, &["light", "heavy"]);
    let light = before.values().filter(|queue| **queue == "light").count();
    assert!((50..150).contains(&light), "{light} of 400");
    let wrong = method!(queue::Bind { queue: "light", exchange: "shards", routing_key: "many" });
    assert_eq!(client.refusal(wrong), 406);

    let mut client = crash(&mut broker);
    client.bind("new", "shards", "1");
    let after = shards(&mut client, &["light", "heavy", "new"]);
    assert!(after.values().any(|queue| *queue == "new"));
    assert!(after.iter().all(|(key, queue)| *queue == "new" || *queue == before[key]));
}

#[test]
fn consistent_hash_can_follow_a_header() {
    let (_broker, mut client) = start();
    client.exchange("shards", "x-consistent-hash", table! { "hash-header" => "tenant" });
    client.bind("a", "shards", "1");
    client.bind("b", "shards", "1");
    for key in 0..30 {
        client.publish_with("shards", &key.to_string(), "", headers(table! { "tenant" => "t" }));
    }
    assert!(matches!([client.drain("a").len(), client.drain("b").len()], [30, 0] | [0, 30]));
}

#[test]
fn exchanges_bind_to_exchanges_even_in_a_cycle() {
    let (_broker, mut client) = start();
    for name in ["a", "b", "c"] {
        client.exchange(name, "fanout", table! {});
        client.bind("jobs", name, "");
    }
    client.bind("last", "c", "");
    for (source, destination) in [("a", "b"), ("b", "c"), ("c", "a"), ("a", "a")] {
        client.call(method!(exchange::Bind { source, destination }));
    }
    client.publish("a", "key", "once");
    assert_eq!(client.drain("jobs"), ["once"]);
    assert_eq!(client.get("last").exchange, "a");
    client.call(method!(exchange::Unbind { source: "b", destination: "c" }));
    client.publish("a", "key", "cut off");
    assert_eq!(client.drain("last"), NOTHING);
}

#[test]
fn alternate_exchanges_take_what_is_unroutable() {
    let (_broker, mut client) = start();
    client.exchange("first", "direct", table! { "alternate-exchange" => "second" });
    client.publish_mandatory("first", "a", "the alternate is missing");
    assert!(matches!(client.next(), Incoming::Returned(_)));
    client.exchange("second", "direct", table! { "alternate-exchange" => "first" });
    client.bind("wanted", "first", "a");
    client.bind("rest", "second", "a");
    client.bind("rest", "second", "b");
    for key in ["a", "b", "c"] {
        client.publish_mandatory("first", key, key);
    }
    assert!(matches!(client.next(), Incoming::Returned(message) if message.key == "c"));
    assert_eq!(client.drain("wanted"), ["a"]);
    assert_eq!(client.drain("rest"), ["b"]);
}

#[test]
fn an_internal_exchange_is_reached_only_through_another() {
    let (_broker, mut client) = start();
    client.call(method!(exchange::Declare { exchange: "inner", kind: "fanout", internal: true }));
    client.bind("jobs", "inner", "");
    client.call(method!(exchange::Bind { source: "amq.fanout", destination: "inner" }));
    client.publish("inner", "", "direct");
    assert_eq!(client.closed().code, 403);
    client.publish("amq.fanout", "", "forwarded");
    assert_eq!(client.drain("jobs"), ["forwarded"]);
}

#[test]
fn auto_delete_exchanges_go_with_their_last_binding_in_a_chain() {
    let (_broker, mut client) = start();
    for exchange in ["outer", "inner", "never-bound"] {
        client.call(method!(exchange::Declare { exchange, kind: "fanout", auto_delete: true }));
    }
    client.call(method!(exchange::Bind { source: "outer", destination: "inner" }));
    client.bind("a", "inner", "");
    client.bind("b", "inner", "");
    client.call(method!(queue::Unbind { queue: "a", exchange: "inner" }));
    assert!(client.has_exchange("inner"));
    client.call(method!(queue::Delete { queue: "b" }));
    let left = ["outer", "inner", "never-bound"].map(|name| client.has_exchange(name));
    assert_eq!(left, [false, false, true]);
}

#[test]
fn cc_and_bcc_add_keys_and_bcc_is_hidden() {
    let (_broker, mut client) = start();
    for queue in ["to", "cc", "bcc"] {
        client.bind(queue, "amq.direct", queue);
    }
    let sent = table! { "CC" => ["cc", "to"], "BCC" => ["bcc"], "other" => 1 };
    for exchange in ["", "amq.direct"] {
        client.publish_with(exchange, "to", "", headers(sent.clone()));
        for queue in ["to", "cc", "bcc"] {
            let message = client.get(queue);
            assert_eq!((message.key.as_str(), message.remaining), ("to", 0));
            assert_eq!(message.properties, headers(table! { "CC" => ["cc", "to"], "other" => 1 }));
        }
    }
    for wrong in [value("no array"), value([&*"k".repeat(256)])] {
        client.publish_with("", "to", "", headers(table! { "CC" => wrong }));
        assert_eq!(client.closed().code, 406);
    }
}

#[test]
fn all_of_a_message_s_keys_travel_together() {
    let (_broker, mut client) = start();
    client.exchange("front", "direct", table! { "alternate-exchange" => "amq.fanout" });
    client.bind("unroutable", "amq.fanout", "");
    client.call(method!(exchange::Bind {
        source: "front",
        destination: "amq.direct",
        routing_key: "to"
    }));
    client.bind("copy", "amq.direct", "cc");
    client.publish_with("front", "to", "a", headers(table! { "CC" => ["cc"] }));
    assert_eq!([client.count("copy"), client.count("unroutable")], [1, 0]);
}

#[test]
fn wrong_declarations_bindings_and_deletions_get_their_codes() {
    let (_broker, mut client) = start();
    let (exchange, kind, durable, queue) = ("work", "direct", true, "jobs");
    client.exchange(exchange, kind, table! {});
    client.bind(queue, exchange, "key");
    let alternate = table! { "alternate-exchange" => "other" };
    for (code, method) in [
        (406, method!(exchange::Declare { exchange, kind: "topic", durable })),
        (406, method!(exchange::Declare { exchange, kind })),
        (406, method!(exchange::Declare { exchange, kind, durable, internal: true })),
        (406, method!(exchange::Declare { exchange, kind, durable, arguments: alternate })),
        (406, method!(exchange::Declare { exchange: "new", kind: "unknown" })),
        (406, method!(exchange::Delete { exchange, if_unused: true })),
        (403, method!(exchange::Declare { exchange: "amq.mine", kind })),
        (403, method!(exchange::Declare { exchange: "", kind, durable })),
        (403, method!(exchange::Delete { exchange: "amq.direct" })),
        (403, method!(exchange::Delete { exchange: "" })),
        (403, method!(queue::Bind { queue, exchange: "", routing_key: "key" })),
        (403, method!(exchange::Bind { source: exchange, destination: "" })),
        (404, method!(exchange::Declare { exchange: "missing", passive: true })),
        (404, method!(queue::Bind { queue, exchange: "missing" })),
        (404, method!(queue::Bind { queue: "missing", exchange })),
        (404, method!(exchange::Bind { source: exchange, destination: "missing" })),
    ] {
        assert_eq!(client.refusal(method.clone()), code, "{method:?}");
    }
    client.exchange("amq.topic", "topic", table! {});
    client.call(method!(exchange::Delete { exchange: "missing" }));
    client.call(method!(queue::Unbind { queue, exchange, routing_key: "never bound" }));
    client.call(method!(queue::Unbind { queue: "missing", exchange: "missing" }));
}
