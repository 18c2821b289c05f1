//! Topics and properties, between MQTT's form and the core's.

use troika_broker::{
    Address, Envelope, IfUnroutable, Properties, Spelling, SubscriptionTarget, Value,
};

use super::{samples, seeded_rng};
use crate::codec::MAX_STRING_BYTES;
use crate::dialect::{self, DIALECT};
use crate::fault::Reason;
use crate::topic::{Route, name_for, parse_filter};

const MAX_DEPTH: usize = 4;

#[test]
fn a_name_says_where_a_publish_goes() {
    let topic = |key: &'static str, delay_seconds| {
        Ok(Route { key: key.as_bytes(), if_unroutable: IfUnroutable::Drop, delay_seconds })
    };
    let declared =
        |key, delay, if_unroutable| topic(key, delay).map(|route| Route { if_unroutable, ..route });
    let queue = |key, delay| declared(key, delay, IfUnroutable::DeclareQueue);
    let cases = [
        ("a/b", topic("a/b", 0)),
        ("///", topic("///", 0)),
        ("\u{FEFF}é*", topic("\u{FEFF}é*", 0)),
        ("$queue", topic("$queue", 0)),
        ("$queue/a/b.c/d/e/f", queue("a/b.c/d/e/f", 0)),
        ("$delayed/4294967295/a/b/c/d", topic("a/b/c/d", u32::MAX)),
        ("$delayed/0/a", topic("a", 0)),
        ("$delayed/5/$queue/jobs", queue("jobs", 5)),
        ("$stream/a/b", declared("a/b", 0, IfUnroutable::DeclareStream)),
        ("$stream/", Err(Reason::TopicNameInvalid)),
        ("$stream/a?offset=1", Err(Reason::TopicNameInvalid)),
        ("////", Err(Reason::TopicNameInvalid)),
        ("$queue/", Err(Reason::TopicNameInvalid)),
        ("$delayed/5", Err(Reason::TopicNameInvalid)),
        ("$delayed/5/", Err(Reason::TopicNameInvalid)),
        ("$delayed/-5/a", Err(Reason::TopicNameInvalid)),
        ("$delayed/4294967296/a", Err(Reason::TopicNameInvalid)),
        ("$delayed/5/$delayed/5/a", Err(Reason::TopicNameInvalid)),
        ("", Err(Reason::ProtocolError)),
        ("a/+", Err(Reason::ProtocolError)),
        ("é#", Err(Reason::ProtocolError)),
        ("a\0", Err(Reason::MalformedPacket)),
    ];
    for (name, expected) in cases {
        let route = Route::parse(name.as_bytes(), MAX_DEPTH);
        assert_eq!(route.map_err(|fault| fault.reason()), expected, "{name:?}");
    }
}

#[test]
fn a_filter_says_what_to_subscribe_to() {
    let parse = |filter| parse_filter(filter, MAX_DEPTH).map_err(|fault| fault.reason());
    for plain in ["#", "+", "/", "+/+/#", "a//*", "$share", "$SYS/#"] {
        assert_eq!(parse(plain), Ok(SubscriptionTarget::Filter(plain.into())));
    }
    let shared = SubscriptionTarget::Shared { group: "g".into(), filter: "/+/b/#".into() };
    assert_eq!(parse("$share/g//+/b/#"), Ok(shared));
    assert_eq!(parse("$queue/a/b.c"), Ok(SubscriptionTarget::Queue("a/b.c".into())));
    let refused: [(_, &[_]); 3] = [
        (Reason::MalformedPacket, &["a#", "#/", "#/a", "a+", "+a/b", "++", "$share/g/#/a"]),
        (
            Reason::ProtocolError,
            &["", "$share/", "$share/g", "$share/g/", "$share//a", "$share/+/a"],
        ),
        (Reason::TopicFilterInvalid, &["a/b/c/d/e", "$queue/", "$queue/#", "$share/g/$queue/a"]),
    ];
    for (reason, filters) in refused {
        for filter in filters {
            assert_eq!(parse(filter), Err(reason), "{filter:?}");
        }
    }
}

#[test]
fn any_key_becomes_a_valid_topic_name() {
    let name = |exchange: &str, key: &str| {
        let (exchange, key) = (exchange.as_bytes(), key.as_bytes());
        let envelope = Envelope { exchange, key, spelling: Spelling::Dots, ..Envelope::default() };
        let mut name = b"left over".to_vec();
        let is_exact = name_for(&envelope, false, &mut name);
        (String::from_utf8(name).unwrap(), is_exact)
    };
    assert_eq!(name("amq.topic", "host.10/0/0/1"), ("host/10.0.0.1".into(), true));
    assert_eq!(name("", "a.b/c"), ("$queue/a.b/c".into(), true));
    assert_eq!(name("amq.topic", "c++.#\0"), ("c%2B%2B/%23%00".into(), false));
    assert_eq!(name("amq.fanout", ""), ("$empty".into(), false));
    assert_eq!(name("amq.topic", &"é".repeat(40_000)), ("é".repeat(MAX_STRING_BYTES / 2), false));
}

#[test]
fn properties_survive_the_trip_through_the_core_form() {
    let mut rng = seeded_rng();
    for _ in 0..1_000 {
        let theirs = samples::forwarded(&samples::publish_properties(&mut rng));
        let properties = (DIALECT.read_properties)(&samples::block(&theirs));
        let mut block = Vec::new();
        assert!(dialect::write(&properties, &mut block));

        let mut with_length = bytes::BytesMut::new();
        theirs.write(&mut with_length).unwrap();
        let start = with_length.len() - block.len();
        with_length[start..].copy_from_slice(&block);
        let read = rumqttc::v5::mqttbytes::v5::PublishProperties::read(&mut with_length.freeze());
        assert_eq!(read.unwrap().unwrap_or_default(), theirs);
    }
}

#[test]
fn a_response_topic_is_a_reply_address() {
    let address = |name: &str| {
        let block = [&[0x08, 0, name.len() as u8], name.as_bytes()].concat();
        (DIALECT.read_properties)(&block).reply_to.unwrap()
    };
    assert_eq!(address("$queue/a/b.c"), Address::Queue("a/b.c".into()));
    assert_eq!(address("a/b.c"), Address::Topic("a.b/c".into()));
}

#[test]
fn what_mqtt_cannot_carry_is_left_out_and_the_rest_arrives() {
    let header = |name: &str, value: Value| (name.to_owned(), value);
    let kept = header("count", Value::Integer(-3));
    let long = "x".repeat(MAX_STRING_BYTES + 1);
    let with_header = |header| Properties { headers: vec![header], ..Properties::default() };
    let cases = [
        with_header(header("list", Value::List(Vec::new()))),
        with_header(header("binary", Value::Bytes(vec![0xFF]))),
        with_header(header("nul", "a\0".into())),
        with_header(header(&long, "".into())),
        with_header(header("long", long.as_str().into())),
        Properties { content_type: Some(long.clone()), ..Properties::default() },
        Properties { correlation_id: Some(long.clone().into()), ..Properties::default() },
        Properties { reply_to: Some(Address::Queue("a#".into())), ..Properties::default() },
        Properties { reply_to: Some(Address::Topic(String::new())), ..Properties::default() },
    ];
    for mut properties in cases {
        properties.headers.push(kept.clone());
        let mut block = Vec::new();
        assert!(!dialect::write(&properties, &mut block));
        assert_eq!(block, b"\x26\0\x05count\0\x02-3");
    }
}
