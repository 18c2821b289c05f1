//! Shuffled and damaged conversations never harm the broker, and all that it says stays well framed.
//!
//! `MUTATION_ROUNDS` makes the run longer.

use std::net::Shutdown;

use fastrand::Rng;
use troika_test_support::seeded_rng;

use crate::client::wire::*;
use crate::client::*;
use crate::differential::operations::{self, Operation};

#[test]
fn damaged_conversations_leave_the_broker_serving() {
    let rounds = std::env::var("MUTATION_ROUNDS").map_or(200, |text| text.parse().unwrap());
    let (mut broker, mut bystander) = start();
    let mut rng = seeded_rng();
    bystander.queue("bystander");
    bystander.fill("bystander", "untouched");
    let mut frames_read = 0;
    for _ in 0..rounds {
        let mut wire = Wire::connect(broker.amqp());
        wire.write([PROTOCOL_HEADER, &conversation(&mut rng)].concat());
        // The broker may have hung up already.
        let _ = wire.socket().shutdown(Shutdown::Write);
        frames_read += std::iter::from_fn(|| wire.frame_bytes()).count();
    }
    assert!(frames_read > rounds * 10, "most conversations should get past the handshake");
    bystander.sync();
    assert_eq!(crash(&mut broker).drain("bystander"), ["untouched"]);
}

fn conversation(rng: &mut Rng) -> Vec<u8> {
    let open = method!(connection::Open { virtual_host: "/" });
    let mut frames = Vec::from([start_ok(), tune_ok(4_096, 0), open].map(|it| method_frame(0, it)));
    for _ in 0..10 {
        let channel = rng.u16(1..=3);
        frames.push(method_frame(channel, method!(channel::Open)));
        for _ in 0..rng.usize(..20) {
            let tag = rng.u64(..3);
            let Operation { method, content } = operations::random(rng, tag);
            frames.push(method_frame(channel, method));
            if let Some((properties, body)) = content {
                frames.push(header_frame(channel, body.len() as u64, &property_bytes(&properties)));
                frames.push(frame(BODY, channel, &body));
            }
        }
        frames.push(method_frame(channel, method!(channel::Close)));
    }
    for _ in 0..rng.usize(..6) {
        let (index, other) = (rng.usize(..frames.len()), rng.usize(..frames.len()));
        match rng.u8(..10) {
            0 => drop(frames.remove(index)),
            1 => frames.insert(index, frames[other].clone()),
            2 => *rng.choice(&mut frames[index]).unwrap() = rng.u8(..),
            _ => frames[index] = with_damaged_payload(&frames[index], rng),
        }
    }
    frames.concat()
}

/// The frame itself stays whole, or most damage would end at its length.
fn with_damaged_payload(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut payload = bytes[7..bytes.len() - 1].to_vec();
    let (index, any) = (rng.usize(..=payload.len()), rng.u8(..));
    let byte = rng.choice([0, 1, b'\n', b'#', b'.', b'F', b'A', 0x7f, 0xff, any]).unwrap();
    match (rng.u8(..8), payload.get_mut(index)) {
        (0, _) => payload.truncate(index),
        (1, _) | (_, None) => payload.insert(index, byte),
        (2..5, Some(old)) => *old ^= 1 << rng.u8(..8),
        (_, Some(old)) => *old = byte,
    }
    frame(bytes[0], u16::from_be_bytes([bytes[1], bytes[2]]), &payload)
}
