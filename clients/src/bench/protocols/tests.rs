//! Each client against a broker's bytes, written out from the specifications and cut at random into reads.

use std::io::{self, Read, Write};

use anyhow::Result;

use super::{Event, Identity, Role, client};
use crate::bench::connection::{Connection, Input};
use crate::bench::plan::Plan;

/// A socket that yields its input in pieces of any size, and takes output likewise.
struct Choppy {
    input: io::Cursor<Vec<u8>>,
    output: Vec<u8>,
    random: fastrand::Rng,
}

impl Choppy {
    fn piece(&mut self, at_most: usize) -> usize {
        let scale = 1 << self.random.u32(..20);
        self.random.usize(1..=scale).min(at_most)
    }
}

impl Read for Choppy {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.piece(buffer.len());
        self.input.read(&mut buffer[..bytes])
    }
}

impl Write for Choppy {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let bytes = self.piece(buffer.len());
        self.output.write(&buffer[..bytes])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Debug, Default, PartialEq)]
struct Seen {
    bodies: Vec<Vec<u8>>,
    confirmed: u64,
    replies: usize,
    answers: Vec<u8>,
}

fn feed(command_line: &str, role: Role, input: &[u8], seed: u64) -> Result<Seen> {
    let plan = Plan::parse(command_line).unwrap();
    let client = client(plan.workload.consume_over, &plan, Identity { role, group: 0, index: 0 });
    let random = fastrand::Rng::with_seed(seed);
    let socket = Choppy { input: io::Cursor::new(input.into()), output: Vec::new(), random };
    let (mut connection, mut seen) = (Connection::new(socket, client), Seen::default());
    while connection.read()? != Input::Closed {
        while let Some(event) = connection.next_event()? {
            match event {
                Event::Delivery(body) => seen.bodies.push(body.into()),
                Event::Confirmed(count) => seen.confirmed = seen.confirmed.saturating_add(count),
                Event::Reply => seen.replies += 1,
                Event::Nothing => {}
            }
        }
    }
    connection.client.end_batch(&mut connection.output);
    connection.flush()?;
    Ok(Seen { answers: connection.stream.output, ..seen })
}

/// What a broker sends, and what the client should make of it.
type Exchange = (Vec<u8>, Seen);

fn random_bodies(random: &mut fastrand::Rng) -> Vec<Vec<u8>> {
    let body = |_| {
        let scale = 1 << random.u32(..20);
        let mut body = vec![0; random.usize(..scale)];
        random.fill(&mut body);
        body
    };
    (0..8).map(body).collect()
}

fn check_under_any_split(command_line: &str, exchange: impl Fn(&[Vec<u8>]) -> Exchange) {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let bodies = random_bodies(&mut random);
        let (input, expected) = exchange(&bodies);
        let seen = feed(command_line, Role::Subscriber, &input, seed);
        assert!(
            seen.as_ref().is_ok_and(|seen| *seen == Seen { bodies, ..expected }),
            "seed {seed}: {:?}",
            seen.err()
        );

        // Damage may give an error or other events, but no panic and no more body bytes than came.
        let (input, _) = exchange(&[b"one".into(), b"two".into()]);
        for _ in 0..20 {
            let mut damaged = input.clone();
            damaged[random.usize(..input.len())] = random.u8(..);
            let seen = feed(command_line, Role::Subscriber, &damaged, seed).unwrap_or_default();
            assert!(seen.bodies.concat().len() < damaged.len(), "seed {seed}");
        }
    }
}

fn mqtt_packet(first_byte: u8, parts: &[&[u8]]) -> Vec<u8> {
    let rest = parts.concat();
    let length = match rest.len() {
        n @ ..128 => vec![n as u8],
        n @ ..16_384 => vec![(n % 128 + 128) as u8, (n / 128) as u8],
        n => vec![(n % 128 + 128) as u8, (n / 128 % 128 + 128) as u8, (n / 16_384) as u8],
    };
    [vec![first_byte], length, rest].concat()
}

fn amqp_frame(kind: u8, parts: &[&[u8]]) -> Vec<u8> {
    let payload = parts.concat();
    [&[kind, 0, 1][..], &(payload.len() as u32).to_be_bytes(), &payload, &[0xce]].concat()
}

fn amqp_ack(tag: u64, multiple: bool) -> Vec<u8> {
    amqp_frame(1, &[&[0, 60, 0, 80], &tag.to_be_bytes(), &[multiple.into()]])
}

#[test]
fn mqtt_3_at_qos_2_survives_split_reads() {
    check_under_any_split("mqtt-q2", |bodies| {
        let (mut input, mut seen) =
            (vec![0x20, 2, 0, 0, 0x90, 3, 0, 1, 2], Seen { replies: 2, ..Seen::default() });
        for (body, id) in bodies.iter().zip(1..) {
            input.extend(mqtt_packet(0x34, &[b"\0\x03a/b", &[7, id], body]));
            input.extend([0x62, 2, 7, id, 0x50, 2, 9, id, 0x70, 2, 9, id]);
            seen.answers.extend([0x50, 2, 7, id, 0x70, 2, 7, id, 0x62, 2, 9, id]);
            seen.confirmed += 1;
        }
        (input, seen)
    });
}

#[test]
fn mqtt_5_properties_are_stepped_over_under_split_reads() {
    check_under_any_split("mqtt-q1 --mqtt-version 5", |bodies| {
        let mut input =
            mqtt_packet(0x20, &[&[0, 0, 13], b"\x26\0\x01k\0\x01v", &[0x22, 0, 9, 0x21, 0, 20]]);
        let mut seen = Seen { replies: 1, ..Seen::default() };
        for (body, id) in bodies.iter().zip(1..) {
            input.extend(mqtt_packet(0x32, &[b"\0\x01a", &[0, id], &[2, 0x01, 1], body]));
            input.extend([0x40, 3, 0, id, 0x10]);
            seen.answers.extend([0x40, 2, 0, id]);
            seen.confirmed += 1;
        }
        (input, seen)
    });
}

#[test]
fn amqp_bodies_are_joined_and_acknowledged_at_once_under_split_reads() {
    check_under_any_split("amqp-durable", |bodies| {
        let mut input = amqp_frame(1, &[&[0, 60, 0, 21], b"\x01c"]);
        for (body, tag) in bodies.iter().zip(1u64..) {
            input.extend(amqp_frame(
                1,
                &[&[0, 60, 0, 60], b"\x01c", &tag.to_be_bytes(), b"\0\0\x01q"],
            ));
            input.extend(amqp_frame(
                2,
                &[&[0, 60, 0, 0], &(body.len() as u64).to_be_bytes(), &[0, 0]],
            ));
            for part in body.chunks(4088) {
                input.extend([amqp_frame(8, &[]), amqp_frame(3, &[part])].concat());
            }
        }
        (
            input,
            Seen { replies: 1, answers: amqp_ack(bodies.len() as u64, true), ..Seen::default() },
        )
    });
}

#[test]
fn stomp_survives_split_reads_with_either_line_ending() {
    for eol in ["\n", "\r\n"] {
        check_under_any_split("stomp-durable", |bodies| {
            let text = |text: String| text.replace('\n', eol).into_bytes();
            let mut input = text("CONNECTED\nversion:1.2\n\n\0\n".into());
            let mut seen = Seen { replies: 1, ..Seen::default() };
            for (id, body) in bodies.iter().enumerate() {
                input.extend(text(format!(
                    "MESSAGE\nack:a\\c{id}\nack:later\ncontent-length:{}\n\n",
                    body.len()
                )));
                input.extend(body);
                input.extend(text(format!("\0RECEIPT\nreceipt-id:{id}\n\n\0\n\n")));
                seen.answers.extend(format!("ACK\nid:a\\c{id}\n\n\0").bytes());
                seen.confirmed += 1;
            }
            (input, seen)
        });
    }
}

#[test]
fn amqp_confirms_count_each_publish_once_in_any_order() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut waiting, mut input) = ((1..=20).collect::<Vec<u64>>(), Vec::new());
        while let Some(&tag) = random.choice(&waiting) {
            let multiple = random.u8(..4) == 0;
            waiting.retain(|&other| if multiple { other > tag } else { other != tag });
            input.extend(amqp_ack(tag, multiple));
            let confirmed = feed("amqp-durable", Role::Publisher, &input, seed).unwrap().confirmed;
            assert_eq!(confirmed, 20 - waiting.len() as u64, "seed {seed}");
        }
    }
}

#[test]
fn refusals_and_bad_input_name_their_cause() {
    let amqp_close =
        amqp_frame(1, &[&[0, 20, 0, 40], &404u16.to_be_bytes(), b"\x09NOT_FOUND", &[0; 4]]);
    let cases: &[(&str, &[u8], &str)] = &[
        ("mqtt-q1", &[0x20, 2, 0, 5], "refused the login"),
        ("mqtt-q1", &[0x90, 3, 0, 1, 0], "did not grant a subscription at QoS 1"),
        ("mqtt-q1", b"\x30\x03\0\x01a", "at QoS 0 instead of 1"),
        ("mqtt-q1", &[0x32, 2, 0, 9], "too short"),
        ("mqtt-q1", &[0x32, 0xff, 0xff, 0xff, 0xff], "more than four bytes"),
        ("mqtt-q1 --mqtt-version 5", &[0x40, 3, 0, 1, 0x97], "refused a message (code 0x97)"),
        ("mqtt-q1 --mqtt-version 5", &[0x20, 6, 0, 0, 3, 0x21, 0, 20], "allows only 20"),
        ("amqp-durable", &amqp_close, "404 \"NOT_FOUND\""),
        (
            "amqp-durable",
            &[amqp_ack(3, false), amqp_ack(3, false)].concat(),
            "confirmed message 3 twice",
        ),
        (
            "amqp-durable",
            &amqp_frame(1, &[&[0, 60, 0, 120], &7u64.to_be_bytes(), &[0]]),
            "refused message 7",
        ),
        ("amqp-durable", b"HTTP/1.1 400 Bad Request", "other than an AMQP"),
        (
            "stomp-durable",
            b"ERROR\nmessage:Bad CONNECT\n\nno such user\0",
            "\"Bad CONNECT\" \"no such user\"",
        ),
        ("stomp-durable", b"MESSAGE\ncontent-length:1\n\nab\0", "longer than its content-length"),
        ("stomp-durable", &[b'x'; 100_000], "no end in sight"),
    ];
    for (command_line, input, cause) in cases {
        let error = feed(command_line, Role::Publisher, input, 0).expect_err(cause).to_string();
        assert!(error.contains(cause), "{error}");
    }
}
