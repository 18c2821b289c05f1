//! Random valid packets, in rumqttc's types and bytes.

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use rumqttc::v5::mqttbytes::{QoS, v5::*};

use crate::codec::Version;

pub fn maybe<T>(rng: &mut Rng, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    rng.bool().then(|| make(rng))
}

pub fn several<T>(rng: &mut Rng, most: usize, make: impl Fn(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(..=most)).map(|_| make(rng)).collect()
}

pub fn version(rng: &mut Rng) -> Version {
    if rng.bool() { Version::V5 } else { Version::V311 }
}

/// Valid as a topic name too.
pub fn text(rng: &mut Rng) -> String {
    let pieces = ["a", "/", ".", "*", " ", "é", "\u{FEFF}", "😀", "$queue/", "$delayed/5/"];
    (0..rng.usize(1..8)).map(|_| rng.choice(pieces).unwrap()).collect()
}

/// Now and then long enough to need a second or third byte of Remaining Length.
pub fn binary(rng: &mut Rng) -> Bytes {
    let most = if rng.u8(..32) == 0 { 17_000 } else { 140 };
    let mut bytes = vec![0; rng.usize(..most)];
    rng.fill(&mut bytes);
    bytes.into()
}

fn qos(rng: &mut Rng) -> QoS {
    rng.choice([QoS::AtMostOnce, QoS::AtLeastOnce, QoS::ExactlyOnce]).unwrap()
}

fn user_properties(rng: &mut Rng) -> Vec<(String, String)> {
    several(rng, 3, |rng| (text(rng), text(rng)))
}

pub fn publish_properties(rng: &mut Rng) -> PublishProperties {
    PublishProperties {
        payload_format_indicator: maybe(rng, |rng| rng.u8(..2)),
        message_expiry_interval: maybe(rng, |rng| rng.u32(..)),
        topic_alias: maybe(rng, |rng| rng.u16(1..)),
        response_topic: maybe(rng, text),
        correlation_data: maybe(rng, binary),
        user_properties: user_properties(rng),
        subscription_identifiers: Vec::new(),
        content_type: maybe(rng, text),
    }
}

pub fn publish(rng: &mut Rng, version: Version) -> Publish {
    let qos = qos(rng);
    Publish {
        dup: qos != QoS::AtMostOnce && rng.bool(),
        qos,
        retain: rng.bool(),
        topic: text(rng).into(),
        pkid: if qos == QoS::AtMostOnce { 0 } else { rng.u16(1..) },
        payload: binary(rng),
        properties: maybe(rng, publish_properties).filter(|_| version == Version::V5),
    }
}

pub fn connect(rng: &mut Rng, version: Version) -> (Connect, Option<LastWill>, Option<Login>) {
    let properties = maybe(rng, |rng| ConnectProperties {
        session_expiry_interval: maybe(rng, |rng| rng.u32(..)),
        receive_maximum: maybe(rng, |rng| rng.u16(1..)),
        max_packet_size: maybe(rng, |rng| rng.u32(1..)),
        topic_alias_max: maybe(rng, |rng| rng.u16(..)),
        request_response_info: maybe(rng, |rng| rng.u8(..2)),
        request_problem_info: maybe(rng, |rng| rng.u8(..2)),
        user_properties: user_properties(rng),
        authentication_method: maybe(rng, text),
        authentication_data: None,
    });
    let connect = Connect {
        keep_alive: rng.u16(..),
        client_id: maybe(rng, text).unwrap_or_default(),
        clean_start: rng.bool(),
        properties: properties.filter(|_| version == Version::V5),
    };
    let will = maybe(rng, |rng| {
        let message = publish_properties(rng);
        let properties = LastWillProperties {
            delay_interval: maybe(rng, |rng| rng.u32(..)),
            payload_format_indicator: message.payload_format_indicator,
            message_expiry_interval: message.message_expiry_interval,
            content_type: message.content_type,
            response_topic: message.response_topic,
            correlation_data: message.correlation_data,
            user_properties: message.user_properties,
        };
        let properties = Some(properties).filter(|_| version == Version::V5);
        LastWill::new(text(rng), binary(rng), qos(rng), rng.bool(), properties)
    });
    (connect, will, maybe(rng, |rng| Login::new(text(rng), text(rng))))
}

pub fn subscribe(rng: &mut Rng, version: Version) -> Subscribe {
    let filter = |rng: &mut Rng| {
        let start = rng.choice(["", "+/", "$share/g/"]).unwrap();
        let path = [start, &text(rng), rng.choice(["", "/+", "/#"]).unwrap()].concat();
        let mut filter = Filter::new(path, qos(rng));
        if version == Version::V5 {
            use RetainForwardRule::{Never, OnEverySubscribe, OnNewSubscribe};
            (filter.nolocal, filter.preserve_retain) = (rng.bool(), rng.bool());
            let rules = [OnEverySubscribe, OnNewSubscribe, Never];
            filter.retain_forward_rule = rng.choice(rules).unwrap();
        }
        filter
    };
    let properties = maybe(rng, |rng| SubscribeProperties {
        id: maybe(rng, subscription_id),
        user_properties: user_properties(rng),
    });
    Subscribe {
        pkid: rng.u16(1..),
        filters: (0..rng.usize(1..4)).map(|_| filter(rng)).collect(),
        properties: properties.filter(|_| version == Version::V5),
    }
}

/// As likely to need one byte as four.
pub fn subscription_id(rng: &mut Rng) -> usize {
    let bits = rng.u32(1..=28);
    rng.usize(1..1 << bits)
}

/// Any packet that a client sends.
pub fn packet(rng: &mut Rng, version: Version) -> Packet {
    let id = rng.u16(1..);
    let (reason_string, user_properties) = (maybe(rng, text), user_properties(rng));
    match rng.u8(..12) {
        0 | 1 => {
            let (connect, will, login) = connect(rng, version);
            Packet::Connect(connect, will, login)
        }
        2 => Packet::Subscribe(subscribe(rng, version)),
        3 => Packet::Unsubscribe(Unsubscribe {
            pkid: id,
            filters: subscribe(rng, version).filters.into_iter().map(|f| f.path).collect(),
            properties: Some(UnsubscribeProperties { user_properties }),
        }),
        4 => {
            let properties = PubAckProperties { reason_string, user_properties };
            Packet::PubAck(PubAck::new(id, rng.bool().then_some(properties)))
        }
        5 => Packet::PubRec(PubRec {
            pkid: id,
            reason: if version == Version::V5 && rng.bool() {
                PubRecReason::QuotaExceeded
            } else {
                PubRecReason::Success
            },
            properties: Some(PubRecProperties { reason_string, user_properties }),
        }),
        6 => Packet::PubRel(PubRel::new(id, None)),
        7 => Packet::PubComp(PubComp::new(id, None)),
        8 => Packet::PingReq(PingReq),
        9 if version == Version::V5 => Packet::Disconnect(Disconnect {
            reason_code: DisconnectReasonCode::DisconnectWithWillMessage,
            properties: Some(DisconnectProperties {
                session_expiry_interval: Some(rng.u32(..)),
                reason_string,
                user_properties,
                server_reference: None,
            }),
        }),
        9 => Packet::Disconnect(Disconnect::new(DisconnectReasonCode::NormalDisconnection)),
        _ => Packet::Publish(publish(rng, version)),
    }
}

pub fn encode(packet: &Packet, version: Version) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    if version == Version::V5 {
        packet.write(&mut bytes, None).unwrap();
    } else {
        as_311(packet.clone()).write(&mut bytes, usize::MAX).unwrap();
    }
    bytes.into()
}

fn as_311(packet: Packet) -> rumqttc::Packet {
    use rumqttc::mqttbytes::v4;
    let qos = |qos: QoS| rumqttc::qos(qos as u8).unwrap();
    let string = |bytes: Bytes| String::from_utf8(bytes.into()).unwrap();
    match packet {
        Packet::Connect(connect, will, login) => v4::Packet::Connect(v4::Connect {
            keep_alive: connect.keep_alive,
            clean_session: connect.clean_start,
            last_will: will.map(|will| {
                v4::LastWill::new(string(will.topic), will.message, qos(will.qos), will.retain)
            }),
            login: login.map(|login| v4::Login::new(login.username, login.password)),
            ..v4::Connect::new(connect.client_id)
        }),
        Packet::Publish(publish) => v4::Packet::Publish(v4::Publish {
            dup: publish.dup,
            retain: publish.retain,
            pkid: publish.pkid,
            ..v4::Publish::new(string(publish.topic), qos(publish.qos), publish.payload)
        }),
        Packet::Subscribe(Subscribe { pkid, filters, .. }) => {
            let filters = filters.into_iter().map(|f| v4::SubscribeFilter::new(f.path, qos(f.qos)));
            v4::Packet::Subscribe(v4::Subscribe { pkid, filters: filters.collect() })
        }
        Packet::Unsubscribe(Unsubscribe { pkid, filters, .. }) => {
            v4::Packet::Unsubscribe(v4::Unsubscribe { pkid, topics: filters })
        }
        Packet::PubAck(ack) => v4::Packet::PubAck(v4::PubAck::new(ack.pkid)),
        Packet::PubRec(ack) => v4::Packet::PubRec(v4::PubRec::new(ack.pkid)),
        Packet::PubRel(ack) => v4::Packet::PubRel(v4::PubRel::new(ack.pkid)),
        Packet::PubComp(ack) => v4::Packet::PubComp(v4::PubComp::new(ack.pkid)),
        Packet::PingReq(_) => v4::Packet::PingReq,
        Packet::Disconnect(_) => v4::Packet::Disconnect,
        other => panic!("a client does not send {other:?}"),
    }
}

/// A block of properties without its length.
pub fn block(properties: &PublishProperties) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    properties.write(&mut bytes).unwrap();
    let length_bytes = bytes.iter().position(|&byte| byte < 0x80).unwrap() + 1;
    bytes[length_bytes..].into()
}

/// Those that reach a subscriber unchanged.
pub fn forwarded(properties: &PublishProperties) -> PublishProperties {
    PublishProperties { message_expiry_interval: None, topic_alias: None, ..properties.clone() }
}
