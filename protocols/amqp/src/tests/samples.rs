//! Random tables and properties, in amq-protocol's types and encoding.

use amq_protocol::frame::WriteContext;
use amq_protocol::protocol::basic::{AMQPProperties, gen_properties};
use amq_protocol::types::{AMQPValue, DecimalValue, FieldTable, ShortString};
use fastrand::Rng;

fn text(rng: &mut Rng) -> ShortString {
    let length = rng.usize(..12);
    (0..length)
        .map(|_| rng.choice(['a', 'Z', '.', ' ', 'é', '語']).unwrap())
        .collect::<String>()
        .into()
}

fn value(rng: &mut Rng, depth: u8) -> AMQPValue {
    match rng.u8(..if depth == 0 { 15 } else { 19 }) {
        0 => AMQPValue::Void,
        1 => rng.bool().into(),
        2 => rng.i8(..).into(),
        3 => rng.u8(..).into(),
        4 => rng.i16(..).into(),
        5 => rng.u16(..).into(),
        6 => rng.i32(..).into(),
        7 => rng.u32(..).into(),
        8 => rng.i64(..).into(),
        9 => rng.f32().into(),
        10 => rng.f64().into(),
        11 => DecimalValue { scale: rng.u8(..), value: rng.u32(..) }.into(),
        12 => AMQPValue::Timestamp(rng.u64(..)),
        13 => AMQPValue::LongString(text(rng).as_str().into()),
        14 => AMQPValue::ByteArray(rng.u32(..).to_le_bytes()[..].into()),
        15 | 16 => table(rng, depth - 1).into(),
        _ => {
            let values: Vec<_> = (0..rng.u8(..4)).map(|_| value(rng, depth - 1)).collect();
            AMQPValue::FieldArray(values.into())
        }
    }
}

pub fn table(rng: &mut Rng, depth: u8) -> FieldTable {
    let mut table = FieldTable::default();
    for _ in 0..rng.u8(..5) {
        table.insert(text(rng), value(rng, depth));
    }
    table
}

pub fn properties(rng: &mut Rng) -> AMQPProperties {
    let steps: [fn(AMQPProperties, &mut Rng) -> AMQPProperties; 12] = [
        |so_far, rng| so_far.with_content_type(text(rng)),
        |so_far, rng| so_far.with_content_encoding(text(rng)),
        |so_far, rng| so_far.with_headers(table(rng, 3)),
        |so_far, rng| so_far.with_delivery_mode(rng.u8(1..=2)),
        |so_far, rng| so_far.with_priority(rng.u8(..)),
        |so_far, rng| so_far.with_correlation_id(text(rng)),
        |so_far, rng| so_far.with_reply_to(text(rng)),
        |so_far, rng| so_far.with_message_id(text(rng)),
        |so_far, rng| so_far.with_timestamp(rng.u64(..)),
        |so_far, rng| so_far.with_type(text(rng)),
        |so_far, rng| so_far.with_user_id(text(rng)),
        |so_far, rng| so_far.with_app_id(text(rng)),
    ];
    let maybe =
        |so_far, step: &fn(_, &mut Rng) -> _| if rng.bool() { step(so_far, rng) } else { so_far };
    steps.iter().fold(AMQPProperties::default(), maybe)
}

pub fn encode(properties: &AMQPProperties) -> Vec<u8> {
    gen_properties(properties)(WriteContext::from(Vec::new())).unwrap().write
}
