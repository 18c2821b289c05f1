//! Damaged packets never panic the decoder, and what it lets through is safe to pass on.
//!
//! `MUTATION_ROUNDS` makes the run longer.

use bytes::BytesMut;
use fastrand::Rng;
use rumqttc::v5::mqttbytes::v5::Packet as Theirs;

use super::{samples, seeded_rng};
use crate::codec::{Connect, Content, FixedHeader, Outgoing, Packet, Protocol, Version};
use crate::dialect::{self, DIALECT};
use crate::fault::Result;
use crate::topic::{Route, parse_filter};

const MAX_DEPTH: usize = 6;
const MUTATIONS_OF_EACH_SAMPLE: usize = 20;

#[test]
fn damaged_packets_are_refused_or_are_harmless() {
    let rounds = std::env::var("MUTATION_ROUNDS").map_or(40_000, |text| text.parse().unwrap());
    let mut rng = seeded_rng();
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..rounds / MUTATIONS_OF_EACH_SAMPLE {
        let version = samples::version(&mut rng);
        let sample = samples::encode(&samples::packet(&mut rng, version), version);
        let header = FixedHeader::read(&sample).unwrap().unwrap();
        for _ in 0..MUTATIONS_OF_EACH_SAMPLE {
            // The body is damaged apart from its frame, or most damage would end at the length.
            let mut body = header.body(&sample).unwrap().to_vec();
            for _ in 0..rng.usize(1..4) {
                mutate(&mut body, &mut rng);
            }
            if let Ok(Some(header)) = FixedHeader::read(&body) {
                assert!(header.header_bytes <= body.len().min(header.packet_bytes));
            }
            let first_byte = if rng.u8(..8) == 0 { rng.u8(..) } else { header.first_byte };
            let version = rng.choice([version, version, Version::V31, Version::V5]).unwrap();
            match decode(first_byte, &body, version) {
                Ok(()) => accepted += 1,
                Err(fault) => {
                    assert!(!fault.cause().contains(char::is_control), "{fault:?}");
                    refused += 1;
                }
            }
        }
    }
    assert!(accepted > rounds / 20 && refused > rounds / 20, "{accepted} to {refused}");
}

fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let telling = [0, 1, 2, 0x0B, 0x23, 0x26, 0x7F, 0x80, 0xED, 0xFF, b'+', b'#', b'/', b'\n'];
    let byte = if rng.bool() { rng.choice(telling).unwrap() } else { rng.u8(..) };
    // Structure is at the start, and payload at the end.
    let reach = if rng.bool() { bytes.len().min(48) } else { bytes.len() };
    let start = rng.usize(..=reach);
    let end = bytes.len().min(start + rng.usize(1..8));
    match rng.u8(..8) {
        0 => bytes.truncate(start),
        1 => bytes.insert(start, byte),
        2 => drop(bytes.drain(start..end)),
        3 => drop(bytes.splice(start..start, bytes[start..end].to_vec())),
        4 => bytes.iter_mut().skip(start).take(1).for_each(|old| *old ^= 1 << rng.u8(..8)),
        _ => bytes.iter_mut().skip(start).take(1).for_each(|old| *old = byte),
    }
}

fn decode(first_byte: u8, body: &[u8], version: Version) -> Result<()> {
    if first_byte == Connect::FIRST_BYTE {
        let (protocol, rest) = Protocol::read(body)?;
        let will = Connect::read(rest, protocol.version)?.will;
        return will.map_or(Ok(()), |will| pass_on(will.topic, &will.content));
    }
    match Packet::read(first_byte, body, version)? {
        Packet::Publish(publish) => pass_on(publish.topic, &publish.content),
        Packet::Subscribe(mut filters) => {
            filters.try_for_each(|filter| parse_filter(filter?.0, MAX_DEPTH).map(drop))
        }
        Packet::Unsubscribe(mut filters) => {
            filters.try_for_each(|filter| parse_filter(filter?, MAX_DEPTH).map(drop))
        }
        _ => Ok(()),
    }
}

/// One client's packet must never make another's unreadable.
fn pass_on(name: &[u8], content: &Content<'_>) -> Result<()> {
    let route = Route::parse(name, MAX_DEPTH)?;
    let mut converted = Vec::new();
    assert!(dialect::write(&(DIALECT.read_properties)(&content.forwarded), &mut converted));
    assert_eq!(converted.len(), content.forwarded.len());

    let mut bytes = Vec::new();
    let outgoing = Outgoing {
        version: Version::V5,
        dup: false,
        qos: content.qos,
        retain: content.retain,
        topic: route.key,
        packet_id: 1,
        payload_bytes: content.payload.len(),
        alias: None,
        expiry_seconds: content.expiry_seconds,
        subscription_ids: &[],
        forwarded: &content.forwarded,
    };
    outgoing.write(&mut bytes);
    bytes.extend_from_slice(content.payload);
    let read = Theirs::read(&mut BytesMut::from(&bytes[..]), None);
    let Ok(Theirs::Publish(publish)) = read else { panic!("{read:?} from {bytes:?}") };
    assert_eq!(publish.payload, content.payload);
    let topic = str::from_utf8(&publish.topic).unwrap();
    assert!(!topic.is_empty() && !topic.contains(['+', '#', '\0']), "{topic:?}");
    let properties = publish.properties.unwrap_or_default();
    assert!(properties.topic_alias.is_none() && properties.subscription_identifiers.is_empty());
    Ok(())
}
