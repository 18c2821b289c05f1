use troika_test_support::seeded_rng;

use super::*;

const LIMITS: FrameLimits = FrameLimits { headers: 8, body_bytes: 64, bytes_before_login: None };

type Owned = (Verb, Vec<(String, String)>, Vec<u8>);

/// The frames of a stream that arrives `piece()` bytes at a time, and the fault that ended it.
fn read(
    stream: &[u8],
    version: Version,
    mut piece: impl FnMut() -> usize,
) -> (Vec<Owned>, Option<String>) {
    let (mut parser, mut frames) = (Parser::default(), Vec::new());
    let (mut start, mut end) = (0, 0);
    while end < stream.len() {
        end = stream.len().min(end.saturating_add(piece()));
        while start < end {
            start += match parser.parse(&stream[start..end], version, LIMITS) {
                Ok(Parsed::Incomplete) => break,
                Ok(Parsed::Gap(length)) => length,
                Ok(Parsed::Frame(frame, length)) => {
                    let headers = frame.headers().map(|(name, value)| (name.into(), value.into()));
                    frames.push((frame.verb, headers.collect(), frame.body.into()));
                    length
                }
                Err(fault) => return (frames, Some(fault.0.into())),
            };
        }
    }
    (frames, None)
}

fn whole(stream: &[u8], version: Version) -> (Vec<Owned>, Option<String>) {
    read(stream, version, || usize::MAX)
}

#[test]
fn each_version_reads_header_text_by_its_own_rules() {
    for (version, frame, value) in [
        (Version::V1_0, "SEND\na:b\\n:c\n\n\0", "b\\n:c"),
        (Version::V1_1, "SEND\na:\\n\\c\\\\n\r\n\n\0", "\n:\\n\r"),
        (Version::V1_1, "SEND\r\na:b\r\n\r\n\0", "b"),
        (Version::V1_2, "SEND\na: b\\r \r\n\n\0", " b\r "),
        (Version::V1_0, "CONNECT\na:b\\t\n\n\0", "b\\t"),
        (Version::V1_0, "STOMP\na:b\\c\n\n\0", "b:"),
    ] {
        let (frames, fault) = whole(frame.as_bytes(), version);
        assert_eq!(fault, None);
        assert_eq!(frames[0].1, [("a".into(), value.into())], "{frame:?}");
    }
}

#[test]
fn a_fault_is_named_as_soon_as_it_shows() {
    let long_head = format!("SEND\na:{}", "x".repeat(256 << 10));
    let long_body = format!("SEND\n\n{}", "x".repeat(65));
    let many_headers = format!("SEND\n{}", "a:b\n".repeat(9));
    for (stream, cause) in [
        (&b"send\n"[..], "in capitals"),
        (b"GET / HTTP/1.1\r\n", "not a STOMP command"),
        (b"SEND\nhello\n", "line 2 is not a header"),
        (b"SEND\n:a\n", "not a header"),
        (b"SEND\na:b\0", "blank line"),
        (b"DISCONNECT\n\0", "blank line"),
        (b"SEND\na:\\t\n\n\0", "escape"),
        (b"SEND\na:\\r\n\n\0", "escape"),
        (b"SEND\na\\:b\n\n\0", "escape"),
        (b"SEND\na:b\\\n\n\0", "escape"),
        (b"SEND\na:\xff\n\n\0", "UTF-8"),
        (b"SEND\ncontent-length:-1\n", "length in bytes"),
        (b"SEND\ncontent-length:1\n\nab", "no NUL follows"),
        (b"SEND\ncontent-length:18446744073709551615\n\n", "limits.message_bytes"),
        (long_body.as_bytes(), "limits.message_bytes"),
        (long_head.as_bytes(), "262144 bytes"),
        (many_headers.as_bytes(), "limits.headers"),
    ] {
        let fault = read(stream, Version::V1_1, || 1).1.unwrap_or_default();
        assert!(fault.contains(cause), "{}: {fault}", stream.escape_ascii());
    }
}

/// The bytes already seen are overwritten with terminators, which a second search would find.
#[test]
fn no_byte_is_searched_twice() {
    for start in [&b"SEND\nname:valu"[..], b"SEND\n\nbod"] {
        let mut parser = Parser::default();
        for input in [start.to_vec(), [vec![0; start.len()], vec![b'x']].concat()] {
            assert!(matches!(parser.parse(&input, Version::V1_2, LIMITS), Ok(Parsed::Incomplete)));
        }
    }
}

fn random_frame(rng: &mut fastrand::Rng, version: Version, out: &mut Vec<u8>) -> Owned {
    let letters: &[char] = match version {
        Version::V1_0 => &['a', 'é', '\\', ' '],
        _ => &['a', 'é', '\\', ' ', ':', '\n', '\r', 'n', 'c'],
    };
    let text = |rng: &mut fastrand::Rng, least| -> String {
        (0..rng.usize(least..5)).map(|_| letters[rng.usize(..letters.len())]).collect()
    };
    let mut headers: Vec<_> = (0..rng.usize(..5)).map(|_| (text(rng, 1), text(rng, 0))).collect();
    let body: Vec<u8> = (0..rng.usize(..9)).map(|_| b"\0\n\xffa"[rng.usize(..4)]).collect();
    if body.contains(&0) || rng.bool() {
        headers.push(("content-length".into(), body.len().to_string()));
    }
    let verb = [Verb::Send, Verb::Ack, Verb::Unsubscribe, Verb::Disconnect][rng.usize(..4)];
    out.extend([verb.name(), "\n"].concat().into_bytes());
    for (name, value) in &headers {
        version.write_header(name, value, out);
    }
    out.extend([b"\n", &body[..], b"\0", &b"\r\n\n"[rng.usize(..4)..]].concat());
    (verb, headers, body)
}

/// `FUZZ_ROUNDS` makes it run for longer.
#[test]
fn a_stream_reads_the_same_however_it_is_split_or_damaged() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(5_000, |rounds| rounds.parse().unwrap());
    let mut rng = seeded_rng();
    for _ in 0..rounds {
        let version = Version::ALL[rng.usize(..3)];
        let mut stream = Vec::new();
        let frames: Vec<_> = (0..3).map(|_| random_frame(&mut rng, version, &mut stream)).collect();
        assert_eq!(read(&stream, version, || rng.usize(1..9)), (frames, None));

        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..stream.len());
            match rng.u8(..4) {
                0 => stream[at] = rng.u8(..),
                1 => stream.insert(at, b"\0\n\r:\\9"[rng.usize(..6)]),
                2 => drop(stream.remove(at)),
                _ => drop(stream.splice(at..at, stream[rng.usize(..at + 1)..at].to_vec())),
            }
        }
        let outcome = whole(&stream, version);
        assert_eq!(
            read(&stream, version, || rng.usize(1..9)),
            outcome,
            "{}",
            stream.escape_ascii()
        );
        assert!(!outcome.1.is_some_and(|fault| fault.contains(['\n', '\0'])));
        assert!(!find_receipt(&stream).is_some_and(|id| id.contains(['\n', '\0'])));
    }
}
