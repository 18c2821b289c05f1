use amq_protocol::protocol::basic::{AMQPProperties, parse_properties};
use troika_broker::{Address, Envelope, Properties, Value};
use troika_config::Limits;

use super::{samples, seeded_rng};
use crate::convert::{read_properties, write_properties};
use crate::wire::{RawProperties, table};

/// The bytes, what a client reads in them, and whether nothing was left out.
fn express(properties: &Properties) -> (Vec<u8>, AMQPProperties, bool) {
    let mut bytes = Vec::new();
    let complete = write_properties(properties, &Envelope::default(), &mut bytes);
    let ([], read) = parse_properties(&bytes[..]).unwrap() else { panic!("bytes left over") };
    (bytes, read, complete)
}

#[test]
fn slicing_and_joining_changes_no_byte() {
    let mut rng = seeded_rng();
    for _ in 0..2_000 {
        let properties = samples::properties(&mut rng);
        let bytes = samples::encode(&properties);
        let raw = RawProperties::parse(&bytes).unwrap();
        table::check(raw.headers(), &Limits::default()).unwrap();
        let count = properties.headers().as_ref().map_or(0, |headers| headers.inner().len());
        assert_eq!(table::entries(raw.headers()).count(), count);
        assert_eq!(raw.to_bytes(), bytes);
    }
}

#[test]
fn properties_come_back_from_the_shared_form() {
    let mut rng = seeded_rng();
    for _ in 0..2_000 {
        let sent = samples::properties(&mut rng);
        let shared = read_properties(&samples::encode(&sent));
        let (bytes, received, complete) = express(&shared);
        assert!(complete);
        assert_eq!(read_properties(&bytes), shared);
        let bare = |properties: AMQPProperties| properties.with_headers(Default::default());
        assert_eq!(bare(received), bare(sent));
    }
}

#[test]
fn any_correlation_data_survives_an_echo() {
    let lookalikes = ["hex:6162", "hex:zz", "hex:ff", "hex:FF", "hex:6865783a6666", "hex:"];
    let others = [&b""[..], b"plain", b"\xff\0", &[0xff; 200], &[b'a'; 256]];
    for data in lookalikes.map(str::as_bytes).into_iter().chain(others) {
        let sent = Properties { correlation_id: Some(data.into()), ..Properties::default() };
        assert_eq!(read_properties(&express(&sent).0).correlation_id.unwrap(), data);
    }
}

#[test]
fn what_is_too_long_is_left_out_and_reported() {
    let long = "a".repeat(256);
    for properties in [
        Properties { content_type: Some(long.clone()), ..Properties::default() },
        Properties { reply_to: Some(Address::Topic(long[..250].into())), ..Properties::default() },
        Properties { headers: vec![(long.clone(), Value::Null)], ..Properties::default() },
    ] {
        let (_, received, complete) = express(&properties);
        assert_eq!((received, complete), (AMQPProperties::default(), false));
    }
}
