use amq_protocol::protocol::{AMQPClass, queue};
use fastrand::Rng;
use troika_broker::Envelope;
use troika_config::Limits;

use super::{samples, seeded_rng};
use crate::convert::{read_arguments, read_properties, write_properties};
use crate::wire::frame::Frames;
use crate::wire::{RawProperties, parse_method, table, write_method};

/// Damages each sample in several ways. `accepts` must not panic, and must say both yes and no.
fn mutate(sample: impl Fn(&mut Rng) -> Vec<u8>, accepts: impl Fn(&[u8]) -> bool) {
    let rounds = std::env::var("MUTATION_ROUNDS").map_or(20_000, |text| text.parse().unwrap());
    let (mut rng, mut accepted, mut original) = (seeded_rng(), 0, Vec::new());
    for round in 0..rounds {
        if round % 20 == 0 {
            original = sample(&mut rng);
        }
        let mut bytes = original.clone();
        for _ in 0..rng.u8(1..3) {
            let (index, any) = (rng.usize(..=bytes.len()), rng.u8(..));
            let byte = rng.choice([0, 1, 0x7f, 0xff, b'F', b'A', b'S', b'U', b'L', any]).unwrap();
            match (rng.u8(..10), bytes.get_mut(index)) {
                (0, _) => bytes.truncate(index),
                (1, _) | (_, None) => bytes.insert(index, byte),
                (_, Some(old)) => *old = byte,
            }
        }
        accepted += usize::from(accepts(&bytes));
    }
    assert!((rounds / 50..rounds - rounds / 50).contains(&accepted), "{accepted} of {rounds}");
}

fn is_acceptable(properties: &[u8]) -> bool {
    let raw = RawProperties::parse(properties);
    raw.is_some_and(|raw| table::check(raw.headers(), &Limits::default()).is_ok())
}

#[test]
fn damaged_properties_are_refused_or_can_be_passed_on() {
    mutate(
        |rng| samples::encode(&samples::properties(rng)),
        |bytes| {
            is_acceptable(bytes) && {
                let mut converted = Vec::new();
                write_properties(&read_properties(bytes), &Envelope::default(), &mut converted);
                assert!(is_acceptable(&converted), "{bytes:?}");
                true
            }
        },
    );
}

#[test]
fn damaged_methods_are_refused_or_can_be_read() {
    let sample = |rng: &mut Rng| {
        let declare = queue::Declare { arguments: samples::table(rng, 3), ..Default::default() };
        let mut bytes = Vec::new();
        write_method(&mut bytes, 1, &AMQPClass::Queue(queue::AMQPMethod::Declare(declare)));
        bytes
    };
    mutate(sample, |rest| {
        let Ok(Some(frame)) = (Frames { rest, max_payload_bytes: 4_096 }).take() else {
            return false;
        };
        match parse_method(frame.payload) {
            Ok(AMQPClass::Queue(queue::AMQPMethod::Declare(declare))) => {
                read_arguments(&declare.arguments, &Limits::default()).is_ok()
            }
            _ => false,
        }
    });
}
