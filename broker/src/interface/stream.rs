//! How a stream is read, in the same words on every protocol.

use minicbor::{Decode, Encode};

use super::{Refusal, RefusalKind};
use crate::Value;

/// Where a consumer starts, and on each delivery where that is.
pub const STREAM_OFFSET: &str = "x-stream-offset";
pub const STREAM_NAME: &str = "x-stream-name";

const UNITS: [(char, u64); 6] = [
    ('Y', 365 * 86_400_000),
    ('M', 30 * 86_400_000),
    ('D', 86_400_000),
    ('h', 3_600_000),
    ('m', 60_000),
    ('s', 1_000),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct StreamRead {
    #[n(0)] pub start: StreamStart,
    /// The broker keeps the offset of its user's reader of this name: the first message that is
    /// not settled. `start` counts only until there is one. Of several such readers, one is served.
    #[n(1)] pub name: Option<String>,
}

/// A start before the first message or after the last is the nearer end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub enum StreamStart {
    #[n(0)] First,
    #[n(1)] Last,
    #[default]
    #[n(2)] Next,
    #[n(3)] Offset(#[n(0)] u64),
    /// The first message that arrived then or later, in milliseconds since 1970.
    #[n(4)] Time(#[n(0)] u64),
    /// The same, for this many milliseconds ago.
    #[n(5)] Ago(#[n(0)] u64),
}

/// A session's subscription to a stream. A durable session resumes it even if it has no name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct StreamSubscription {
    #[n(0)] pub read: StreamRead,
    #[n(1)] pub selector: Option<String>,
}

#[derive(Clone, Debug)]
pub struct KeptOffset {
    pub name: String,
    pub offset: u64,
    /// A consumer holds it.
    pub is_active: bool,
}

impl StreamRead {
    /// From the values of `x-stream-offset` and `x-stream-name`. `None` if neither is given.
    pub fn from_options(
        start: Option<&Value>,
        name: Option<&Value>,
    ) -> Result<Option<Self>, Refusal> {
        let start = start.map(StreamStart::from_value).transpose()?;
        let name = name.map(|name| match name {
            Value::Text(name) => Ok(name.clone()),
            other => Err(RefusalKind::PreconditionFailed
                .because(format!("invalid arg '{STREAM_NAME}': expected text, got {other:?}"))),
        });
        let name = name.transpose()?;
        Ok((start.is_some() || name.is_some())
            .then(|| Self { start: start.unwrap_or_default(), name }))
    }
}

impl StreamStart {
    /// Reads the value of `x-stream-offset`.
    pub fn from_value(value: &Value) -> Result<Self, Refusal> {
        let start = match value {
            Value::Integer(offset) => u64::try_from(*offset).ok().map(Self::Offset),
            Value::Timestamp(seconds) => Some(Self::Time(seconds.saturating_mul(1_000))),
            Value::Text(text) => Self::from_text(text.trim()),
            _ => None,
        };
        start.ok_or_else(|| {
            RefusalKind::PreconditionFailed.because(format!(
                "invalid arg 'x-stream-offset': expected first, last, next, an offset, \
                 timestamp=SECONDS or an age such as 15m, got {value:?}"
            ))
        })
    }

    fn from_text(text: &str) -> Option<Self> {
        let lower = text.to_ascii_lowercase();
        match lower.split_once('=').unwrap_or(("", &lower)) {
            ("", "first") => Some(Self::First),
            ("", "last") => Some(Self::Last),
            ("", "next") => Some(Self::Next),
            ("timestamp", seconds) => {
                let seconds = seconds.parse().ok().filter(|seconds: &f64| *seconds >= 0.0)?;
                Some(Self::Time((seconds * 1_000.0).round() as u64))
            }
            ("" | "offset", offset) => {
                offset.parse().ok().map(Self::Offset).or_else(|| parse_age(text).map(Self::Ago))
            }
            _ => None,
        }
    }
}

/// Milliseconds, from RabbitMQ's spelling: `7D`, `90s`.
pub(super) fn parse_age(text: &str) -> Option<u64> {
    let with_unit = |&(unit, ms): &(char, u64)| {
        text.strip_suffix(unit)?.parse::<u64>().ok().filter(|&count| count > 0)?.checked_mul(ms)
    };
    UNITS.iter().find_map(with_unit)
}

/// In the largest unit that divides it.
pub(super) fn spell_age(age_ms: u64) -> String {
    let (unit, ms) = UNITS.iter().find(|(_, ms)| age_ms.is_multiple_of(*ms)).unwrap_or(&UNITS[5]);
    format!("{}{unit}", age_ms / ms)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling_of_a_start() {
        let start = |text: &str| StreamStart::from_value(&text.into()).ok();
        assert_eq!(start(" First"), Some(StreamStart::First));
        assert_eq!([start("7"), start("offset=7")], [Some(StreamStart::Offset(7)); 2]);
        assert_eq!(start("timestamp=1800000000.125"), Some(StreamStart::Time(1_800_000_000_125)));
        assert_eq!(start("2m"), Some(StreamStart::Ago(120_000)));
        assert_eq!(start("1M"), Some(StreamStart::Ago(2_592_000_000)));
        for wrong in ["", "-1", "0s", "5x", "offset=2m", "timestamp=nan", "99999999999999Y"] {
            assert_eq!(start(wrong), None, "{wrong}");
        }
        assert_eq!(parse_age("48h").map(spell_age).as_deref(), Some("2D"));
    }
}
