//! A client's frame, read where it lies in the input.

use std::borrow::Cow;
use std::ops::Range;
use std::str::FromStr;

use super::unescape;
use crate::fault::{Fault, Quoted, fault};

/// A frame's command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Send,
    Ack,
    Nack,
    Subscribe,
    Unsubscribe,
    Begin,
    Commit,
    Abort,
    Connect,
    /// CONNECT under its newer name, whose headers are escaped.
    Stomp,
    Disconnect,
}

const VERBS: [(&str, Verb); 11] = [
    ("SEND", Verb::Send),
    ("ACK", Verb::Ack),
    ("NACK", Verb::Nack),
    ("SUBSCRIBE", Verb::Subscribe),
    ("UNSUBSCRIBE", Verb::Unsubscribe),
    ("BEGIN", Verb::Begin),
    ("COMMIT", Verb::Commit),
    ("ABORT", Verb::Abort),
    ("CONNECT", Verb::Connect),
    ("STOMP", Verb::Stomp),
    ("DISCONNECT", Verb::Disconnect),
];

impl Verb {
    #[inline]
    pub(super) fn parse(line: &[u8]) -> Result<Self, Fault> {
        let known = VERBS.iter().find(|(name, _)| name.as_bytes() == line);
        known.map(|&(_, verb)| verb).ok_or_else(|| {
            // The rest of the line may hold a passcode.
            let letters = line.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
            let rest = if letters < line.len() { "..." } else { "" };
            fault!(
                "{} is not a STOMP command. A frame starts with one of these, in capitals and \
                 alone on its line: {}",
                Quoted(&(String::from_utf8_lossy(&line[..letters]) + rest)),
                VERBS.map(|(name, _)| name).join(", ")
            )
        })
    }

    pub fn name(self) -> &'static str {
        VERBS[self as usize].0
    }
}

/// Where a header lies in its frame.
#[derive(Debug)]
pub(super) struct HeaderSpan {
    pub name: Range<usize>,
    pub value: Range<usize>,
}

/// Of a repeated header, the first counts.
#[derive(Debug)]
pub struct Frame<'a> {
    pub verb: Verb,
    pub body: &'a [u8],
    /// Values may have spaces around them that mean nothing, as in STOMP 1.0.
    pub padded: bool,
    pub(super) has_escapes: bool,
    pub(super) head: &'a str,
    pub(super) spans: &'a [HeaderSpan],
}

impl<'a> Frame<'a> {
    /// Every header in order, with any padding.
    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)> {
        let text = |range: &Range<usize>| self.decoded(&self.head[range.clone()]);
        self.spans.iter().map(move |span| (text(&span.name), text(&span.value)))
    }

    /// A header's value as it was written, still escaped.
    #[inline]
    pub fn raw(&self, name: &str) -> Option<&'a str> {
        let is_named =
            |span: &&HeaderSpan| self.head.as_bytes()[span.name.clone()] == *name.as_bytes();
        let value = &self.head[self.spans.iter().find(is_named)?.value.clone()];
        Some(if self.padded { value.trim_ascii() } else { value })
    }

    #[inline]
    pub fn get(&self, name: &str) -> Option<Cow<'a, str>> {
        self.raw(name).map(|value| self.decoded(value))
    }

    /// `purpose` completes "... needs the header `name`, which".
    #[inline]
    pub fn require(&self, name: &str, purpose: &str) -> Result<Cow<'a, str>, Fault> {
        self.get(name).ok_or_else(|| {
            fault!("{} needs the header '{name}', which {purpose}", self.verb.name())
        })
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>, Fault> {
        self.raw(name).map(|value| parse_flag(name, value)).transpose()
    }

    pub fn number<N: FromStr>(&self, name: &str, expected: &str) -> Result<Option<N>, Fault> {
        self.raw(name).map(|value| parse_number(name, value, expected)).transpose()
    }

    #[inline]
    fn decoded(&self, text: &'a str) -> Cow<'a, str> {
        if self.has_escapes { unescape(text) } else { text.into() }
    }
}

/// Takes any letter case, since Python writes `True`.
pub fn parse_flag(name: &str, value: &str) -> Result<bool, Fault> {
    match value.trim_ascii() {
        word if word.eq_ignore_ascii_case("true") => Ok(true),
        word if word.eq_ignore_ascii_case("false") => Ok(false),
        _ => Err(invalid(name, value, "true or false")),
    }
}

#[inline]
fn parse_number<N: FromStr>(name: &str, value: &str, expected: &str) -> Result<N, Fault> {
    value.trim_ascii().parse().map_err(|_| invalid(name, value, expected))
}

#[cold]
fn invalid(name: &str, value: &str, expected: &str) -> Fault {
    fault!("the header '{name}' is {}, but must be {expected}", Quoted(value))
}
