//! rumqttc's two codecs as one: a client thinks in MQTT 5 packets, of which 3.1.1 has a subset.

use anyhow::{Result, bail};
use bytes::BytesMut;
use rumqttc::mqttbytes::{self as v3_common, v4 as v3};
use rumqttc::v5::mqttbytes::{self as v5_common, QoS, v5};
use troika_config::BridgeProtocol;
use v5::Packet;

/// Added to the protocol level, it asks a 3.1.1 broker not to send a client its own messages.
/// Mosquitto began it, and a broker that does not know it has to refuse the level (MQTT-3.1.2-2).
const BRIDGE_FLAG: u8 = 0x80;

/// Whether MQTT can carry this text. rumqttc would write a wrong length for a longer one.
pub fn is_string(text: &str) -> bool {
    text.len() <= u16::MAX.into() && !text.contains('\0')
}

pub fn is_topic(text: &str) -> bool {
    !text.is_empty() && is_string(text) && v5_common::valid_topic(text)
}

/// Takes the first packet off `input`, if it is whole.
pub fn decode(
    protocol: BridgeProtocol,
    input: &mut BytesMut,
    max_bytes: u32,
) -> Result<Option<Packet>> {
    let bytes_before = input.len();
    match protocol {
        BridgeProtocol::V5 => match Packet::read(input, Some(max_bytes)) {
            Err(v5_common::Error::InsufficientBytes(_)) => {}
            packet => return Ok(Some(packet?)),
        },
        BridgeProtocol::V3 => match v3::Packet::read(input, max_bytes as usize) {
            Err(v3_common::Error::InsufficientBytes(_)) => {}
            packet => return upgrade(packet?).map(Some),
        },
    }
    // rumqttc gives the same error for a whole packet that is too short for its fields.
    if input.len() < bytes_before {
        bail!("a packet is too short for its fields");
    }
    Ok(None)
}

pub fn encode(protocol: BridgeProtocol, packet: Packet, output: &mut BytesMut) -> Result<()> {
    match protocol {
        BridgeProtocol::V5 => packet.write(output, None)?,
        BridgeProtocol::V3 => downgrade(packet)?.write(output, usize::MAX)?,
    };
    Ok(())
}

/// Sets the bridge flag in an encoded CONNECT.
pub fn flag_as_bridge(connect: &mut [u8]) {
    const NAME: &[u8] = b"MQTT";
    let name_start = memchr::memmem::find(connect, NAME).expect("a CONNECT names its protocol");
    connect[name_start + NAME.len()] |= BRIDGE_FLAG;
}

fn upgrade(packet: v3::Packet) -> Result<Packet> {
    let qos = |qos: v3_common::QoS| v5_common::qos(qos as u8).unwrap_or_default();
    Ok(match packet {
        v3::Packet::ConnAck(v3::ConnAck { session_present, code }) => {
            use {v3::ConnectReturnCode as Old, v5::ConnectReturnCode as New};
            let code = match code {
                Old::Success => New::Success,
                Old::RefusedProtocolVersion => New::UnsupportedProtocolVersion,
                Old::BadClientId => New::ClientIdentifierNotValid,
                Old::ServiceUnavailable => New::ServerUnavailable,
                Old::BadUserNamePassword => New::BadUserNamePassword,
                Old::NotAuthorized => New::NotAuthorized,
            };
            Packet::ConnAck(v5::ConnAck { session_present, code, properties: None })
        }
        v3::Packet::Publish(publish) => Packet::Publish(v5::Publish {
            dup: publish.dup,
            qos: qos(publish.qos),
            retain: publish.retain,
            topic: publish.topic.into(),
            pkid: publish.pkid,
            payload: publish.payload,
            properties: None,
        }),
        v3::Packet::PubAck(puback) => Packet::PubAck(v5::PubAck::new(puback.pkid, None)),
        v3::Packet::PubRec(pubrec) => Packet::PubRec(v5::PubRec::new(pubrec.pkid, None)),
        v3::Packet::PubRel(pubrel) => Packet::PubRel(v5::PubRel::new(pubrel.pkid, None)),
        v3::Packet::PubComp(pubcomp) => Packet::PubComp(v5::PubComp::new(pubcomp.pkid, None)),
        v3::Packet::SubAck(v3::SubAck { pkid, return_codes }) => {
            let codes = return_codes.into_iter().map(|code| match code {
                v3::SubscribeReasonCode::Success(granted) => {
                    v5::SubscribeReasonCode::Success(qos(granted))
                }
                v3::SubscribeReasonCode::Failure => v5::SubscribeReasonCode::Failure,
            });
            Packet::SubAck(v5::SubAck { pkid, return_codes: codes.collect(), properties: None })
        }
        v3::Packet::PingResp => Packet::PingResp(v5::PingResp),
        _ => bail!("a packet is of a kind that was not due"),
    })
}

fn downgrade(packet: Packet) -> Result<v3::Packet> {
    let qos = |qos: QoS| v3_common::qos(qos as u8);
    Ok(match packet {
        Packet::Connect(connect, _, login) => v3::Packet::Connect(v3::Connect {
            keep_alive: connect.keep_alive,
            clean_session: connect.clean_start,
            login: login.map(|login| v3::Login::new(login.username, login.password)),
            ..v3::Connect::new(connect.client_id)
        }),
        Packet::Publish(publish) => v3::Packet::Publish(v3::Publish {
            dup: publish.dup,
            qos: qos(publish.qos)?,
            retain: publish.retain,
            topic: String::from_utf8(publish.topic.into())?,
            pkid: publish.pkid,
            payload: publish.payload,
        }),
        Packet::PubAck(puback) => v3::Packet::PubAck(v3::PubAck::new(puback.pkid)),
        Packet::PubRec(pubrec) => v3::Packet::PubRec(v3::PubRec::new(pubrec.pkid)),
        Packet::PubRel(pubrel) => v3::Packet::PubRel(v3::PubRel::new(pubrel.pkid)),
        Packet::PubComp(pubcomp) => v3::Packet::PubComp(v3::PubComp::new(pubcomp.pkid)),
        Packet::Subscribe(v5::Subscribe { pkid, filters, .. }) => {
            let filter =
                |filter: v5::Filter| Ok(v3::SubscribeFilter::new(filter.path, qos(filter.qos)?));
            let filters = filters.into_iter().map(filter).collect::<Result<_>>()?;
            v3::Packet::Subscribe(v3::Subscribe { pkid, filters })
        }
        Packet::PingReq(_) => v3::Packet::PingReq,
        Packet::Disconnect(_) => v3::Packet::Disconnect,
        _ => unreachable!("a client sends no other packet"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode_all(protocol: BridgeProtocol, bytes: &[u8]) -> Result<usize> {
        let (mut input, mut packets) = (BytesMut::from(bytes), 0);
        while decode(protocol, &mut input, 1_000)?.is_some() {
            packets += 1;
        }
        Ok(packets)
    }

    #[test]
    fn a_whole_packet_that_lacks_a_field_is_an_error_and_a_part_is_not() {
        assert!(decode_all(BridgeProtocol::V5, &[0x20, 2, 0, 1]).is_err());
        assert_eq!(decode_all(BridgeProtocol::V5, &[0x20, 3, 0, 0]).unwrap(), 0);
    }

    #[test]
    fn damaged_input_never_panics() {
        let v5: &[u8] = b"\x20\x09\0\0\x06\x21\0\x09\x22\0\x01\x90\x04\0\x01\0\x01\x40\x08\0\x01\x87\x04\x1f\0\x01x\
            \x32\x10\0\x01t\0\x01\x09\x26\0\x01k\0\x01v\x0b\x01b\xd0\0\xe0\x06\x8b\x04\x1f\0\x01x";
        let v3: &[u8] = b"\x20\x02\0\0\x90\x03\0\x01\x01\x40\x02\0\x01\x32\x06\0\x01t\0\x01b\xd0\0";
        let mut random = fastrand::Rng::with_seed(1);
        for (protocol, clean, packets) in [(BridgeProtocol::V5, v5, 6), (BridgeProtocol::V3, v3, 5)]
        {
            assert_eq!(decode_all(protocol, clean).unwrap(), packets);
            for _ in 0..20_000 {
                let mut damaged = clean.to_vec();
                for _ in 0..random.usize(1..4) {
                    damaged[random.usize(..clean.len())] = random.u8(..);
                }
                assert!(decode_all(protocol, &damaged).unwrap_or(0) <= clean.len() / 2);
            }
        }
    }
}
