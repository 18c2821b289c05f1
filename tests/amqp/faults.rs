//! Wrong frames get RabbitMQ's reply codes, and cost no message.

use amq_protocol::types::FieldTable;

use crate::client::wire::*;
use crate::client::*;

fn publish() -> Vec<u8> {
    method_frame(1, method!(basic::Publish { routing_key: "jobs" }))
}

fn nested(depth: usize) -> FieldTable {
    (1..depth).fold(table! {}, |inner, _| table! { "a" => inner })
}

/// Tables within tables, too deep for any encoder that recurses.
fn bottomless_table(depth: u32) -> Vec<u8> {
    let level = |below: u32| {
        [&(below * 6).to_be_bytes()[..], if below > 0 { b"\0F" } else { b"" }].concat()
    };
    (0..depth).rev().flat_map(level).collect()
}

/// Sends each case from a client that holds a delivery, which must then return to its queue.
fn assert_closes(settings: &str, is_connection: bool, cases: Vec<(&str, u16, Vec<Vec<u8>>)>) {
    let (broker, mut observer) = start_with(settings);
    observer.queue("jobs");
    observer.fill("jobs", "held");
    for (name, code, frames) in cases {
        let mut client = Client::connect(&broker);
        assert_eq!(client.get("jobs").text(), "held");
        client.wire.write(frames.concat());
        let closed = client.closed();
        assert_eq!(
            (closed.code, closed.is_connection),
            (code, is_connection),
            "{name}: {closed:?}"
        );
        observer.await_count("jobs", 1);
        eventually("the cause in the log", || broker.log_line(&closed.text).is_some());
    }
}

#[test]
fn a_malformed_frame_ends_the_connection() {
    let declare = |table: &[u8]| frame(METHOD, 1, &[b"\0\x32\0\x0a\0\0\x01q\0", table].concat());
    let cases = vec![
        ("end marker", 501, vec![b"\x08\0\0\0\0\0\0\xff".to_vec()]),
        ("frame type", 501, vec![frame(9, 1, b"")]),
        ("frame size", 501, vec![b"\x03\0\x01\x7f\xff\xff\xff".to_vec()]),
        ("empty method", 501, vec![frame(METHOD, 1, b"")]),
        ("unknown method", 501, vec![frame(METHOD, 1, b"\0\x3c\0\xff")]),
        ("short ack", 501, vec![frame(METHOD, 1, b"\0\x3c\0\x50\0")]),
        ("short publish", 501, vec![frame(METHOD, 1, b"\0\x3c\0\x28\0\0\x09a")]),
        ("short header", 501, vec![publish(), frame(HEADER, 1, b"\0\x3c")]),
        ("missing property", 501, vec![publish(), header_frame(1, 0, b"\x80\0")]),
        ("field type", 501, vec![publish(), header_frame(1, 0, b"\x20\0\0\0\0\x03\x01a?")]),
        ("long body", 501, vec![publish(), header_frame(1, 1, b"\0\0"), frame(BODY, 1, b"ab")]),
        ("short table", 501, vec![declare(b"\0\0\0\x09\x01a")]),
        ("bottomless arguments", 501, vec![declare(&bottomless_table(20_000))]),
    ];
    assert_closes("", true, cases);
}

#[test]
fn a_frame_out_of_place_ends_the_connection() {
    let on = method_frame;
    let header = || header_frame(1, 2, b"\0\0");
    let immediate = method!(basic::Publish { routing_key: "jobs", immediate: true });
    let cases = vec![
        ("header first", 505, vec![header()]),
        ("body first", 505, vec![frame(BODY, 1, b"a")]),
        ("no header", 505, vec![publish(), frame(BODY, 1, b"a")]),
        ("method for header", 505, vec![publish(), publish()]),
        ("method for body", 505, vec![publish(), header(), frame(BODY, 1, b"a"), publish()]),
        ("two headers", 505, vec![publish(), header(), header()]),
        ("content on 0", 505, vec![frame(BODY, 0, b"a")]),
        ("heartbeat on 1", 505, vec![frame(HEARTBEAT, 1, b"")]),
        ("unopened channel", 504, vec![on(2, method!(tx::Select))]),
        ("opened twice", 504, vec![on(1, method!(channel::Open))]),
        ("channel method on 0", 504, vec![frame(METHOD, 0, b"\0\x5a\0\x0a")]),
        ("second connection.open", 504, vec![on(0, method!(connection::Open))]),
        ("channel number", 530, vec![on(2_048, method!(channel::Open))]),
        ("a broker's method", 503, vec![on(1, method!(tx::SelectOk))]),
        ("immediate", 540, vec![on(1, immediate), header_frame(1, 0, b"\0\0")]),
        ("recover in place", 540, vec![on(1, method!(basic::Recover))]),
        ("prefetch size", 540, vec![frame(METHOD, 1, b"\0\x3c\0\x0a\0\0\0\x01\0\0\0")]),
    ];
    assert_closes("", true, cases);
}

#[test]
fn crossing_a_limit_ends_the_channel_at_once() {
    let settings = "limits = { message_bytes = 1_000, table_depth = 4, headers = 2 }";
    let with = |table| vec![publish(), header_frame(1, 0, &property_bytes(&headers(table)))];
    let bottomless = [&b"\x20\0"[..], &bottomless_table(20_000)].concat();
    let declare = method!(queue::Declare { queue: "deep", arguments: nested(5) });
    let cases = vec![
        ("announced size", 406, vec![publish(), header_frame(1, 1_001, b"\0\0")]),
        ("largest size", 406, vec![publish(), header_frame(1, u64::MAX, b"\0\0")]),
        ("deep headers", 406, with(nested(5))),
        ("bottomless headers", 406, vec![publish(), header_frame(1, 0, &bottomless)]),
        ("deep arguments", 406, vec![method_frame(1, declare)]),
        ("many headers", 406, with(table! { "a" => 1, "b" => 2, "c" => 3 })),
    ];
    assert_closes(settings, false, cases);

    let (_broker, mut client) = start_with(settings);
    client.queue_with("jobs", nested(4));
    client.publish_with("", "jobs", [0; 1_000], headers(table! { "a" => nested(3), "b" => 1 }));
    assert_eq!(client.count("jobs"), 1);
}

#[test]
fn nothing_but_the_handshake_is_served_before_it_ends() {
    let broker = troika_test_support::Broker::start();
    for (code, bytes) in [
        (505, method_frame(1, method!(channel::Open))),
        (503, method_frame(0, method!(connection::Open { virtual_host: "/" }))),
        (503, method_frame(0, method!(connection::StartOk { mechanism: "CRAM-MD5" }))),
        (403, method_frame(0, method!(connection::StartOk { mechanism: "EXTERNAL" }))),
        (502, method_frame(0, method!(connection::StartOk { mechanism: "PLAIN" }))),
        (501, b"\x01\0\0\0\x10\0\0".to_vec()),
    ] {
        let mut client = Client::greet(broker.amqp()).0;
        client.wire.write(bytes);
        assert_eq!(client.closed().code, code);
        assert_eq!(client.wire.read(1), None);
    }
}

#[test]
fn a_name_stays_text_in_the_log_and_a_long_one_fits_the_reply() {
    let (broker, mut client) = start();
    for queue in ["a\nforged line", &"é".repeat(127)] {
        assert_eq!(client.refusal(method!(basic::Get { queue })), 404);
    }
    eventually("the cause in the log", || broker.log_line("a\\nforged line").is_some());
}
