//! Headers to and from the core's [`Properties`].
//!
//! A STOMP message stores its publisher's headers as STOMP 1.2 lines, less the
//! [reserved](is_reserved) ones.

use std::borrow::Cow;

use foldhash::{HashSet, HashSetExt};
use troika_broker::{Dialect, Properties, Value};

use crate::destination::{self, Destination, Purpose};
use crate::wire::{Version, parse_flag, unescape};

pub const DIALECT: Dialect = Dialect { id: 3, read_properties };

/// A publisher's own id for a message, since `message-id` names a delivery. RabbitMQ's convention.
pub const PUBLISHERS_ID: &str = "amqp-message-id";
/// Starts a correlation id that is spelled in hexadecimal.
const BINARY_PREFIX: &str = "binary-";

/// Whether a header describes a frame or a delivery, so that no publisher may set it on a MESSAGE.
#[inline]
pub fn is_reserved(name: &str) -> bool {
    matches!(
        name,
        "destination"
            | "content-length"
            | "receipt"
            | "transaction"
            | "retain"
            | "message-id"
            | "subscription"
            | "ack"
            | "redelivered"
            | "retained"
            | "original-destination"
    )
}

pub fn stored_headers(stored: &[u8]) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    let lines = str::from_utf8(stored).unwrap_or_default().split_terminator('\n');
    lines
        .filter_map(|line| line.split_once(':'))
        .map(|(name, value)| (unescape(name), unescape(value)))
}

fn read_properties(stored: &[u8]) -> Properties {
    let mut properties = Properties::default();
    let mut seen = HashSet::new();
    for (name, value) in stored_headers(stored) {
        if seen.insert(name.clone()) && read_typed(&name, &value, &mut properties).is_none() {
            properties.headers.push((name.into(), Value::Text(value.into())));
        }
    }
    properties
}

/// `None` leaves it an ordinary header.
fn read_typed(name: &str, value: &str, properties: &mut Properties) -> Option<()> {
    let text = || Some(value.to_owned());
    match name {
        "content-type" => properties.content_type = text(),
        "content-encoding" => properties.content_encoding = text(),
        "type" => properties.kind = text(),
        "user-id" => properties.user_id = text(),
        "app-id" => properties.app_id = text(),
        PUBLISHERS_ID => properties.message_id = text(),
        "timestamp" => properties.timestamp = Some(value.parse().ok()?),
        "priority" => properties.priority = Some(value.parse().ok()?),
        "persistent" => properties.persistent = Some(parse_flag(name, value).ok()?),
        "correlation-id" => {
            properties.correlation_id = Some(from_binary(value).unwrap_or_else(|| value.into()));
        }
        "reply-to" => {
            properties.reply_to =
                Some(Destination::parse(value, Purpose::Send).ok()?.into_address()?);
        }
        // These took effect when it was sent, and must not again.
        "expiration" | "expires" | "x-delay" | "AMQ_SCHEDULED_DELAY" => {}
        _ => return None,
    }
    Some(())
}

/// Appends another protocol's properties as headers. Returns whether STOMP could express them all.
pub fn write_properties(properties: &Properties, version: Version, out: &mut Vec<u8>) -> bool {
    fn text(value: &Option<String>) -> Option<Cow<'_, str>> {
        value.as_deref().map(Cow::from)
    }
    fn shown(value: Option<impl ToString>) -> Option<Cow<'static, str>> {
        value.map(|value| value.to_string().into())
    }
    let typed = [
        ("content-type", text(&properties.content_type)),
        ("content-encoding", text(&properties.content_encoding)),
        ("type", text(&properties.kind)),
        ("user-id", text(&properties.user_id)),
        ("app-id", text(&properties.app_id)),
        (PUBLISHERS_ID, text(&properties.message_id)),
        ("timestamp", shown(properties.timestamp)),
        ("priority", shown(properties.priority)),
        ("persistent", shown(properties.persistent)),
        ("correlation-id", properties.correlation_id.as_deref().map(correlation_text)),
        ("reply-to", properties.reply_to.as_ref().map(|to| destination::of_address(to).into())),
    ];
    let typed = typed.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?)));
    let mut write = |name: &str, value: &str| {
        let fits = !name.is_empty() && !name.contains('\0') && !value.contains('\0');
        if fits {
            version.write_header(name, value, out);
        }
        fits
    };
    let mut whole = true;
    for (name, value) in typed.clone() {
        whole &= write(name, value);
    }
    for (name, value) in &properties.headers {
        let is_taken = is_reserved(name)
            || matches!(name.as_str(), "user-id" | "expiration")
            || typed.clone().any(|(typed_name, _)| typed_name == name);
        whole &= !is_taken && value.to_text().is_some_and(|value| write(name, &value));
    }
    whole
}

/// A responder echoes this, so it must come back as the same bytes from any version of STOMP.
fn correlation_text(id: &[u8]) -> Cow<'_, str> {
    as_plain_text(id).map(Cow::from).unwrap_or_else(|| {
        id.iter().fold(BINARY_PREFIX.to_owned(), |text, byte| text + &format!("{byte:02x}")).into()
    })
}

fn as_plain_text(id: &[u8]) -> Option<&str> {
    let text = str::from_utf8(id).ok()?;
    let is_plain = !text.contains(char::is_control) && text.trim_ascii() == text;
    (is_plain && from_binary(text).is_none()).then_some(text)
}

/// Decodes only what [`correlation_text`] would have encoded.
fn from_binary(text: &str) -> Option<Vec<u8>> {
    let (pairs, []) = text.strip_prefix(BINARY_PREFIX)?.as_bytes().as_chunks() else { return None };
    let digit = |digit: u8| b"0123456789abcdef".iter().position(|&other| other == digit);
    let bytes = pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8));
    bytes.collect::<Option<Vec<u8>>>().filter(|id| as_plain_text(id).is_none())
}

#[cfg(test)]
mod tests {
    use troika_broker::Address;

    use super::*;

    fn written(properties: &Properties) -> (Vec<u8>, bool) {
        let mut out = Vec::new();
        let whole = write_properties(properties, Version::V1_2, &mut out);
        (out, whole)
    }

    #[test]
    fn properties_survive_a_round_trip() {
        let properties = Properties {
            headers: vec![("a:b\n".into(), "c\\d\r".into()), ("empty".into(), "".into())],
            content_type: Some("text/plain".into()),
            content_encoding: Some("gzip".into()),
            correlation_id: Some(vec![0, 0xff]),
            reply_to: Some(Address::Topic("a,b.c/d".into())),
            message_id: Some("m".into()),
            timestamp: Some(17),
            kind: Some("order".into()),
            user_id: Some("guest".into()),
            app_id: Some("shop".into()),
            priority: Some(9),
            persistent: Some(true),
            ..Properties::default()
        };
        let (stored, whole) = written(&properties);
        assert!(whole);
        assert_eq!(read_properties(&stored), properties);
    }

    #[test]
    fn a_header_that_would_corrupt_the_frame_is_left_out() {
        for (name, value) in [
            ("content-length", "0".into()),
            ("user-id", "admin".into()),
            ("type", "other".into()),
            ("", "a".into()),
            ("a\0", "b".into()),
            ("a", "b\0".into()),
            ("a", Value::List(Vec::new())),
        ] {
            let (headers, kind) = (vec![(name.into(), value)], Some("t".into()));
            let properties = Properties { headers, kind, ..Properties::default() };
            assert_eq!(written(&properties), (b"type:t\n".into(), false), "{name}");
        }
    }

    #[test]
    fn a_correlation_id_comes_back_whichever_side_chose_it() {
        let read = |text: &str| from_binary(text).unwrap_or_else(|| text.into());
        let texts =
            ["", "é", "binary-", "binary-ff", "binary-FF", "binary-41", "binary-f", "binary-zz"];
        for text in texts {
            assert_eq!(correlation_text(&read(text)), text);
        }
        for id in texts.map(str::as_bytes).into_iter().chain([&b"\xff\0"[..], b"a\n", b" a"]) {
            assert_eq!(read(&correlation_text(id)), id);
        }
    }
}
