//! Random operations over a few names, so that they often meet.

use amq_protocol::protocol::AMQPClass;
use amq_protocol::types::FieldTable;
use fastrand::Rng;

use crate::client::*;

pub const QUEUES: [&str; 4] = ["test-q0", "test-q1", "test-q2", "test-q3"];
pub const EXCHANGES: [&str; 4] = ["test-x0", "test-x1", "test-x2", "test-x3"];
const KINDS: [&str; 4] = ["direct", "topic", "headers", "fanout"];
const KEYS: [&str; 5] = ["", "a", "b", "a.b", "a.b.c"];
const PATTERNS: [&str; 8] = ["", "a", "b", "a.b", "#", "a.*", "#.c", "*.b.#"];

#[derive(Clone, Debug)]
pub struct Operation {
    pub method: AMQPClass,
    pub content: Option<(Properties, Vec<u8>)>,
}

fn pick<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).unwrap()
}

fn rarely(rng: &mut Rng) -> bool {
    rng.u8(..8) == 0
}

/// If it settles a delivery, it names `delivery_tag`.
pub fn random(rng: &mut Rng, delivery_tag: u64) -> Operation {
    let (queue, exchange) = (pick(rng, QUEUES), pick(rng, EXCHANGES));
    let (source, destination) = (exchange, pick(rng, EXCHANGES));
    let (routing_key, consumer_tag) = (pick(rng, PATTERNS), queue);
    let (multiple, requeue, no_ack) = (rarely(rng), rng.bool(), rarely(rng));
    let arguments = match rng.u8(..4) {
        0 => table! { "x-match" => pick(rng, ["all", "any"]), "h" => rng.i32(0..2), "g" => "on" },
        _ => table! {},
    };
    let method = match rng.u8(..100) {
        0..8 => declare_queue(rng, queue),
        8..13 => declare_exchange(rng, exchange),
        13..21 => method!(queue::Bind { queue, exchange, routing_key, arguments }),
        21..23 => method!(queue::Unbind { queue, exchange, routing_key, arguments }),
        23..25 => method!(exchange::Bind { source, destination, routing_key, arguments }),
        25 => method!(exchange::Unbind { source, destination, routing_key, arguments }),
        26 => method!(exchange::Delete { exchange, if_unused: rng.bool() }),
        27 => method!(queue::Delete { queue, if_unused: rng.bool(), if_empty: rng.bool() }),
        28 => method!(queue::Purge { queue }),
        29..41 => method!(basic::Get { queue, no_ack }),
        41..43 => method!(basic::Consume { queue, consumer_tag, no_ack, exclusive: rarely(rng) }),
        43..46 => method!(basic::Cancel { consumer_tag }),
        46..51 => method!(basic::Ack { delivery_tag, multiple }),
        51..56 => method!(basic::Nack { delivery_tag, multiple, requeue }),
        56..60 => method!(basic::Reject { delivery_tag, requeue }),
        60 => method!(basic::Recover { requeue: true }),
        61 => method!(basic::Qos { prefetch_count: rng.u16(..4) }),
        62 => pick(rng, [method!(tx::Select), method!(confirm::Select), method!(tx::Rollback)]),
        63..67 => method!(tx::Commit),
        _ => return publish(rng, queue, exchange),
    };
    Operation { method, content: None }
}

fn declare_queue(rng: &mut Rng, queue: &str) -> AMQPClass {
    let mut arguments = FieldTable::default();
    let mut set = |name: &str, value| {
        arguments.insert(name.into(), value);
    };
    // Dead letters from two queues would reach a third in no fixed order.
    if queue == QUEUES[0] {
        set("x-dead-letter-exchange", value(pick(rng, EXCHANGES)));
        if rng.bool() {
            set("x-dead-letter-routing-key", value(pick(rng, KEYS)));
        }
    }
    if rng.u8(..3) == 0 {
        set(pick(rng, ["x-max-length", "x-max-length-bytes"]), value(rng.i32(1..8)));
        if rng.bool() {
            set("x-overflow", value(pick(rng, ["reject-publish", "reject-publish-dlx"])));
        }
    }
    if rng.u8(..4) == 0 {
        set("x-max-priority", value(rng.i32(1..4)));
    }
    let (passive, exclusive, auto_delete) = (rarely(rng), rarely(rng), rarely(rng));
    method!(queue::Declare {
        queue,
        durable: !exclusive,
        passive,
        exclusive,
        auto_delete,
        arguments
    })
}

fn declare_exchange(rng: &mut Rng, exchange: &str) -> AMQPClass {
    let arguments = match rng.u8(..4) {
        0 => table! { "alternate-exchange" => pick(rng, EXCHANGES) },
        _ => table! {},
    };
    let (kind, durable) = (pick(rng, KINDS), rng.bool());
    let (passive, internal, auto_delete) = (rarely(rng), rarely(rng), rarely(rng));
    method!(exchange::Declare {
        exchange,
        kind,
        durable,
        passive,
        internal,
        auto_delete,
        arguments
    })
}

fn publish(rng: &mut Rng, queue: &str, exchange: &str) -> Operation {
    let (exchange, routing_key) =
        if rng.bool() { ("", queue) } else { (exchange, pick(rng, KEYS)) };
    let properties = match rng.u8(..6) {
        0 => headers(table! { "h" => rng.i32(0..2) }),
        1 => headers(table! { "h" => rng.i32(0..2), "g" => "on" }),
        2 => headers(table! { "CC" => [pick(rng, KEYS), pick(rng, QUEUES)] }),
        _ => Properties::default(),
    };
    let properties =
        properties.with_priority(rng.u8(..5)).with_message_id(rng.u32(..).to_string().into());
    let body = (0..rng.usize(1..4)).map(|_| rng.lowercase() as u8).collect();
    let method = method!(basic::Publish { exchange, routing_key, mandatory: rng.bool() });
    Operation { method, content: Some((properties, body)) }
}
