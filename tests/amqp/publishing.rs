//! Content, confirms and returns.

use troika_test_support::seeded_rng;

use crate::client::wire::{BODY, frame, header_frame, method_frame};
use crate::client::*;

pub fn every_property() -> Properties {
    use amq_protocol::types::{AMQPValue::*, DecimalValue as Decimal};
    let table = table! {
        "bool" => true, "i8" => ShortShortInt(-1), "u8" => ShortShortUInt(1),
        "i16" => ShortInt(-2), "u16" => ShortUInt(2), "i32" => -3, "u32" => LongUInt(3),
        "i64" => -4i64, "f32" => Float(0.1), "f64" => Double(0.2), "time" => Timestamp(5),
        "decimal" => DecimalValue(Decimal { scale: 2, value: 314 }), "void" => Void,
        "text" => "żółw", "not-text" => LongString(b"\xff"[..].into()),
        "bytes" => ByteArray(b"\0\xce"[..].into()), "list" => [1, 2], "table" => table! { "a" => 1 },
    };
    headers(table)
        .with_content_type("text/plain".into())
        .with_content_encoding("identity".into())
        .with_delivery_mode(2)
        .with_priority(3)
        .with_correlation_id("request-1".into())
        .with_reply_to("answers".into())
        .with_message_id("message-1".into())
        .with_timestamp(1_700_000_000)
        .with_type("order".into())
        .with_user_id("guest".into())
        .with_app_id("shop".into())
}

#[test]
fn properties_arrive_as_they_were_sent() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    let all = every_property().with_expiration("600000".into());
    for properties in [all, Properties::default(), headers(table! {})] {
        client.publish_with("", "jobs", "body", properties.clone());
        assert_eq!(client.get("jobs").properties, properties);
    }
}

#[test]
fn headers_keep_their_order_and_their_repeats() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    let header = header_frame(1, 0, b"\x20\0\0\0\0\x0c\x01zt\x01\x01at\0\x01zb\x07");
    client.send(method!(basic::Publish { routing_key: "jobs" }));
    client.wire.write(&header);
    client.send(method!(basic::Get { queue: "jobs" }));
    client.wire.frame();
    assert_eq!(client.wire.frame_bytes().unwrap(), header);
}

#[test]
fn bodies_are_cut_to_each_connection_s_frame_size() {
    let (broker, mut large) = start();
    let mut small = Client::connect_with(broker.amqp(), start_ok(), tune_ok(4_096, 0));
    large.queue("jobs");
    for length in [0, 1, 4_087, 4_088, 4_089, 131_064, 131_065, 3 << 20] {
        let body: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
        large.publish("", "jobs", &body);
        assert!(small.get("jobs").body == body, "{length}");
        small.publish("", "jobs", &body);
        assert!(large.get("jobs").body == body, "{length}");
    }
}

#[test]
fn headers_too_long_for_a_consumer_s_frames_do_not_break_its_connection() {
    let (broker, mut large) = start();
    let mut small = Client::connect_with(broker.amqp(), start_ok(), tune_ok(4_096, 0));
    large.queue("jobs");
    let sent = table! { "long" => &*"x".repeat(5_000), "short" => 1 };
    large.publish_with("", "jobs", "body", headers(sent));
    let message = small.get("jobs");
    assert_eq!(message.text(), "body");
    assert_eq!(message.properties, headers(table! { "short" => 1 }));
}

#[test]
fn publishes_may_interleave_across_channels_and_be_cut_anywhere() {
    let (_broker, mut client) = start();
    client.open(2);
    let mut bytes = Vec::new();
    for channel in [1, 2] {
        client.queue(&channel.to_string());
    }
    let steps: [fn(u16) -> Vec<u8>; 4] = [
        |channel| {
            method_frame(channel, method!(basic::Publish { routing_key: channel.to_string() }))
        },
        |channel| header_frame(channel, 2, b"\0\0"),
        |channel| frame(BODY, channel, b"#"),
        |channel| frame(BODY, channel, channel.to_string().as_bytes()),
    ];
    for step in steps.repeat(20) {
        bytes.extend([step(1), step(2)].concat());
    }
    let (mut rng, mut rest) = (seeded_rng(), &bytes[..]);
    while !rest.is_empty() {
        client.wire.write(rest.split_off(..rng.usize(1..=rest.len().min(9))).unwrap());
        std::thread::yield_now();
    }
    assert_eq!(client.on(1).drain("1"), ["#1"; 20]);
    assert_eq!(client.on(2).drain("2"), ["#2"; 20]);
}

#[test]
fn confirms_count_from_select_and_cover_every_publish_once() {
    let (_broker, mut client) = start();
    client.queue("durable");
    client.call(method!(queue::Declare { queue: "transient", exclusive: true }));
    client.fill("durable", "before");
    for round in [0, 600] {
        client.call(method!(confirm::Select));
        for queue in ["durable", "transient", "nowhere"].repeat(200) {
            client.publish("", queue, "");
        }
        assert_eq!(client.confirms(round + 1, round + 600), [true; 600]);
    }
    client.assert_quiet();
    assert_eq!([client.count("durable"), client.count("transient")], [401, 400]);
}

#[test]
fn a_mandatory_publish_comes_back_whole_before_its_confirm() {
    let (_broker, mut client) = start();
    client.call(method!(confirm::Select));
    let publish =
        method!(basic::Publish { exchange: "amq.direct", routing_key: "k", mandatory: true });
    client.send_content(publish, &every_property(), b"body");
    let Incoming::Returned(message) = client.next() else { panic!() };
    assert_eq!((&*message.exchange, &*message.key), ("amq.direct", "k"));
    assert_eq!((message.text(), message.properties), ("body".into(), every_property()));
    assert_eq!(client.confirms(1, 1), [true]);

    client.queue("jobs");
    client.publish_mandatory("", "jobs", "routed");
    assert_eq!(client.confirms(2, 2), [true]);
}

#[test]
fn user_id_must_be_the_login() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    client.publish_with("", "jobs", "forged", Properties::default().with_user_id("admin".into()));
    let text =
        "PRECONDITION_FAILED - user_id property set to 'admin' but authenticated user was 'guest'";
    assert_eq!(client.closed().text, text);
    assert_eq!(client.drain("jobs"), NOTHING);
}
