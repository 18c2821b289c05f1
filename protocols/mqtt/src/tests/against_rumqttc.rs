//! The codec agrees with rumqttc's, in both directions.

use bytes::BytesMut;
use rumqttc::v5::mqttbytes::v5::{self, Packet as Theirs, PublishProperties};
use troika_broker::{Progress, Qos, SendRetained};

use super::{samples, seeded_rng};
use crate::codec::{
    Ack, Connect, Content, FixedHeader, Outgoing, Packet, Property, Protocol, Response, Version,
};
use crate::fault::Reason;

const ROUNDS: usize = 4_000;

#[test]
fn reads_what_rumqttc_writes() {
    let mut rng = seeded_rng();
    for _ in 0..ROUNDS {
        let version = samples::version(&mut rng);
        let theirs = samples::packet(&mut rng, version);
        let bytes = samples::encode(&theirs, version);
        let header = FixedHeader::read(&bytes).unwrap().unwrap();
        assert_eq!(header.packet_bytes, bytes.len());
        let part = &bytes[..rng.usize(..bytes.len())];
        assert_eq!(FixedHeader::read(part).unwrap().and_then(|header| header.body(part)), None);

        let body = header.body(&bytes).unwrap();
        if let Theirs::Connect(connect, will, login) = theirs {
            let (protocol, rest) = Protocol::read(body).unwrap();
            assert_eq!(protocol, Protocol { version, is_bridge: false });
            compare_connect(&Connect::read(rest, version).unwrap(), connect, will, login);
        } else {
            compare(Packet::read(header.first_byte, body, version).unwrap(), theirs);
        }
    }
}

fn compare(ours: Packet<'_>, theirs: Theirs) {
    match (ours, theirs) {
        (Packet::Publish(ours), Theirs::Publish(theirs)) => {
            let properties = theirs.properties.unwrap_or_default();
            assert_eq!((ours.topic, ours.packet_id), (&theirs.topic[..], theirs.pkid));
            assert_eq!(ours.alias, properties.topic_alias);
            let content = &ours.content;
            assert_eq!((content.qos as u8, content.retain), (theirs.qos as u8, theirs.retain));
            assert_eq!(content.payload, theirs.payload);
            assert_eq!(content.forwarded, samples::block(&samples::forwarded(&properties)));
            assert_eq!(content.expiry_seconds, properties.message_expiry_interval);
            assert_eq!(content.user_properties, properties.user_properties.len());
        }
        (Packet::Subscribe(ours), Theirs::Subscribe(theirs)) => {
            assert_eq!(ours.packet_id, theirs.pkid);
            let id = theirs.properties.and_then(|properties| properties.id).unwrap_or(0);
            let filters = ours.map(Result::unwrap).map(|(path, options, send_retained)| {
                assert_eq!(options.id as usize, id);
                v5::Filter {
                    path: path.into(),
                    qos: rumqttc::v5::mqttbytes::qos(options.max_qos as u8).unwrap(),
                    nolocal: options.no_local,
                    preserve_retain: options.retain_as_published,
                    retain_forward_rule: match send_retained {
                        SendRetained::Always => v5::RetainForwardRule::OnEverySubscribe,
                        SendRetained::IfNew => v5::RetainForwardRule::OnNewSubscribe,
                        SendRetained::Never => v5::RetainForwardRule::Never,
                    },
                }
            });
            assert_eq!(filters.collect::<Vec<_>>(), theirs.filters);
        }
        (Packet::Unsubscribe(ours), Theirs::Unsubscribe(theirs)) => {
            assert_eq!(ours.packet_id, theirs.pkid);
            assert_eq!(ours.map(Result::unwrap).collect::<Vec<_>>(), theirs.filters);
        }
        (Packet::Progress(id, Progress::Finished), Theirs::PubAck(v5::PubAck { pkid, .. }))
        | (Packet::Progress(id, Progress::Finished), Theirs::PubComp(v5::PubComp { pkid, .. }))
        | (Packet::PubRel(id), Theirs::PubRel(v5::PubRel { pkid, .. })) => assert_eq!(id, pkid),
        (Packet::Progress(id, Progress::Received), Theirs::PubRec(theirs)) => {
            assert_eq!((id, v5::PubRecReason::Success), (theirs.pkid, theirs.reason));
        }
        (Packet::Progress(id, Progress::Finished), Theirs::PubRec(theirs)) => {
            assert_eq!((id, v5::PubRecReason::QuotaExceeded), (theirs.pkid, theirs.reason));
        }
        (Packet::PingReq, Theirs::PingReq(_)) => {}
        (Packet::Disconnect { is_normal, session_expiry_seconds }, Theirs::Disconnect(theirs)) => {
            assert_eq!(is_normal, theirs.reason_code as u8 == 0);
            let expiry = theirs.properties.and_then(|them| them.session_expiry_interval);
            assert_eq!(session_expiry_seconds, expiry);
        }
        (ours, theirs) => panic!("read {theirs:?} as {ours:?}"),
    }
}

fn compare_connect(
    ours: &Connect<'_>,
    theirs: v5::Connect,
    will: Option<v5::LastWill>,
    login: Option<v5::Login>,
) {
    assert_eq!((ours.client_id, ours.clean_start), (&*theirs.client_id, theirs.clean_start));
    assert_eq!(ours.keep_alive_seconds, theirs.keep_alive);
    let properties = theirs.properties.unwrap_or_default();
    assert_eq!(ours.session_expiry_seconds, properties.session_expiry_interval.unwrap_or(0));
    assert_eq!(ours.receive_maximum, properties.receive_maximum);
    assert_eq!(ours.maximum_packet_bytes, properties.max_packet_size);
    assert_eq!(ours.topic_alias_maximum, properties.topic_alias_max.unwrap_or(0));
    assert_eq!(ours.declines_problem_information, properties.request_problem_info == Some(0));
    assert_eq!(ours.authentication_method, properties.authentication_method.as_deref());
    assert_eq!(ours.user_name, login.as_ref().map(|login| &*login.username));
    assert_eq!(ours.password, login.as_ref().map(|login| login.password.as_bytes()));

    assert_eq!(ours.will.is_some(), will.is_some());
    if let Some((ours, theirs)) = ours.will.as_ref().zip(will) {
        let Content { qos, retain, payload, expiry_seconds, user_properties, .. } = ours.content;
        assert_eq!((ours.topic, payload), (&theirs.topic[..], &theirs.message[..]));
        assert_eq!((qos as u8, retain), (theirs.qos as u8, theirs.retain));
        let properties = theirs.properties.as_ref();
        assert_eq!(ours.delay_seconds, properties.and_then(|p| p.delay_interval).unwrap_or(0));
        assert_eq!(expiry_seconds, properties.and_then(|p| p.message_expiry_interval));
        assert_eq!(user_properties, properties.map_or(0, |p| p.user_properties.len()));
    }
}

#[test]
fn rumqttc_reads_the_publishes_that_it_writes() {
    let mut rng = seeded_rng();
    for _ in 0..ROUNDS {
        let version = samples::version(&mut rng);
        let mut theirs = samples::publish(&mut rng, version);
        let mut properties = theirs.properties.clone().unwrap_or_default();
        // rumqttc counts a byte too many for each identifier, so with two it can stop early.
        let ids = samples::several(&mut rng, 1, |rng| samples::subscription_id(rng) as u32);
        let ours = Outgoing {
            version,
            dup: theirs.dup,
            qos: Qos::from_level(theirs.qos as u8).unwrap(),
            retain: theirs.retain,
            topic: &theirs.topic,
            packet_id: theirs.pkid,
            payload_bytes: theirs.payload.len(),
            alias: properties.topic_alias,
            expiry_seconds: properties.message_expiry_interval,
            subscription_ids: &ids,
            forwarded: &samples::block(&samples::forwarded(&properties)),
        };
        let mut bytes = Vec::new();
        ours.write(&mut bytes);
        bytes.extend_from_slice(&theirs.payload);
        assert_eq!(ours.packet_bytes(), bytes.len());
        let without_alias = Outgoing { alias: None, ..ours }.packet_bytes();
        assert!(bytes.len() <= without_alias + Outgoing::ALIAS_BYTES);

        if version == Version::V5 {
            properties.subscription_identifiers = ids.iter().map(|&id| id as usize).collect();
            theirs.properties = Some(properties).filter(|p| *p != PublishProperties::default());
            assert_eq!(read_5(&bytes), Theirs::Publish(theirs));
        } else {
            assert_eq!(bytes, samples::encode(&Theirs::Publish(theirs), version));
        }
    }
}

fn read_5(bytes: &[u8]) -> Theirs {
    let mut bytes = BytesMut::from(bytes);
    let packet = Theirs::read(&mut bytes, None).unwrap();
    assert!(bytes.is_empty());
    packet
}

fn written(response: Response<'_>, version: Version, reason_string: Option<&str>) -> Vec<u8> {
    let mut bytes = Vec::new();
    response.write(version, reason_string, &mut bytes);
    bytes
}

#[test]
fn rumqttc_reads_the_responses_that_it_writes() {
    let mut rng = seeded_rng();
    for _ in 0..ROUNDS / 10 {
        let (id, count) = (rng.u16(1..), rng.usize(1..300));
        let text = samples::text(&mut rng).repeat(rng.usize(1..20));
        let read = |response| read_5(&written(response, Version::V5, Some(&text)));
        let has_text = |reason_string: Option<String>| assert_eq!(reason_string.unwrap(), text);

        let properties = [Property::AssignedClientId(&text), Property::ServerKeepAlive(id)];
        let accept = Response::Accept { session_present: true, properties: &properties };
        let Theirs::ConnAck(ack) = read(accept) else { panic!() };
        assert_eq!((ack.session_present, ack.code), (true, v5::ConnectReturnCode::Success));
        let properties = ack.properties.unwrap();
        assert_eq!(properties.server_keep_alive, Some(id));
        has_text(properties.assigned_client_identifier);

        let Theirs::ConnAck(ack) = read(Response::Refuse(Reason::NotAuthorized)) else { panic!() };
        assert_eq!((ack.session_present, ack.code), (false, v5::ConnectReturnCode::NotAuthorized));
        has_text(ack.properties.unwrap().reason_string);

        let refusal = Response::Ack(Ack::Received, id, Reason::QuotaExceeded);
        let Theirs::PubRec(ack) = read(refusal) else { panic!() };
        assert_eq!((ack.pkid, ack.reason), (id, v5::PubRecReason::QuotaExceeded));
        has_text(ack.properties.unwrap().reason_string);

        let codes = vec![Reason::TopicFilterInvalid as u8; count];
        let Theirs::SubAck(ack) = read(Response::SubAck(id, &codes)) else { panic!() };
        let expected = vec![v5::SubscribeReasonCode::TopicFilterInvalid; count];
        assert_eq!((ack.pkid, ack.return_codes), (id, expected));
        has_text(ack.properties.unwrap().reason_string);

        let Theirs::UnsubAck(ack) = read(Response::UnsubAck(id, &codes)) else { panic!() };
        let expected = vec![v5::UnsubAckReason::TopicFilterInvalid; count];
        assert_eq!((ack.pkid, ack.reasons), (id, expected));

        let farewell = Response::Disconnect(Reason::SessionTakenOver);
        let Theirs::Disconnect(last) = read(farewell) else { panic!() };
        assert_eq!(last.reason_code, v5::DisconnectReasonCode::SessionTakenOver);
        has_text(last.properties.unwrap().reason_string);
    }
}

#[test]
fn older_versions_get_only_what_they_can_read() {
    let accept = Response::Accept { session_present: true, properties: &[Property::TopicAlias(1)] };
    let cases: [(_, &[u8]); 7] = [
        (accept, &[0x20, 2, 1, 0]),
        (Response::Refuse(Reason::BadUserNameOrPassword), &[0x20, 2, 0, 4]),
        (Response::Refuse(Reason::MalformedPacket), &[]),
        (Response::Ack(Ack::Complete, 7, Reason::PacketIdNotFound), &[0x70, 2, 0, 7]),
        (Response::SubAck(7, &[2, 0x97, 0]), &[0x90, 5, 0, 7, 2, 0x80, 0]),
        (Response::UnsubAck(7, &[0x11]), &[0xB0, 2, 0, 7]),
        (Response::Disconnect(Reason::ServerShuttingDown), &[]),
    ];
    for (response, expected) in cases {
        assert_eq!(written(response, Version::V311, Some("why")), expected, "{response:?}");
    }
    assert_eq!(written(accept, Version::V31, None), [0x20, 2, 0, 0]);
}
