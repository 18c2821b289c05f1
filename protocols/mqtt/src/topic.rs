//! Topic names and filters, and what their `$` prefixes mean.

use troika_broker::{Envelope, Filter, IfUnroutable, Spelling, SubscriptionTarget};

use crate::codec::{self, MAX_STRING_BYTES};
use crate::fault::{Fault, Reason, Result, quoted};

pub const QUEUE_PREFIX: &str = "$queue/";
pub const STREAM_PREFIX: &str = "$stream/";
const SHARE_PREFIX: &str = "$share/";
const DELAY_PREFIX: &str = "$delayed/";
/// Stands for an empty routing key, since a topic name cannot be empty.
const EMPTY_KEY: &str = "$empty";

/// The bytes at which a name needs a closer look: wildcards, NUL, and all but ASCII.
const UNUSUAL: [bool; 256] = {
    let mut unusual = [true; 256];
    let mut byte = 1;
    while byte < 0x80 {
        unusual[byte as usize] = matches!(byte, b'+' | b'#');
        byte += 1;
    }
    unusual
};

/// Checks a name that a client sent (MQTT-3.3.2-1, MQTT-3.3.2-2, MQTT-4.7.3-1).
#[inline]
pub fn check_name(name: &[u8]) -> Result<()> {
    let unusual = name.iter().fold(name.is_empty(), |any, &byte| any | UNUSUAL[usize::from(byte)]);
    if unusual { check_unusual_name(name) } else { Ok(()) }
}

fn check_unusual_name(name: &[u8]) -> Result<()> {
    if name.is_empty() {
        return Err(Reason::ProtocolError.because("a topic name is empty"));
    }
    if has_wildcard(codec::text(name)?) {
        let cause = format!("the topic name {} has a wildcard", quoted(name));
        return Err(Reason::ProtocolError.because(cause));
    }
    Ok(())
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['+', '#'])
}

#[inline]
fn check_depth(topic: &[u8], max_depth: usize, reason: Reason) -> Result<()> {
    if topic.len() >= max_depth && topic.iter().filter(|&&byte| byte == b'/').count() >= max_depth {
        let topic = quoted(topic);
        return Err(reason.because(format!(
            "the topic {topic} has more than {max_depth} levels (limits.topic_depth)"
        )));
    }
    Ok(())
}

/// Whether Mosquitto's bridge reports its state there, which by default it does with a will and a
/// publish. No client writes `$SYS`, but refusing these would keep such a bridge out altogether.
#[inline]
pub fn is_bridge_state(name: &[u8]) -> bool {
    name.starts_with(b"$SYS/broker/connection/") && name.ends_with(b"/state")
}

/// Where a publish goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route<'a> {
    /// A topic, or a queue's name.
    pub key: &'a [u8],
    /// A queue or a stream is declared at its first use.
    pub if_unroutable: IfUnroutable,
    pub delay_seconds: u32,
}

impl<'a> Route<'a> {
    #[inline]
    pub fn is_queue(&self) -> bool {
        self.if_unroutable != IfUnroutable::Drop
    }

    #[inline]
    pub fn parse(name: &'a [u8], max_depth: usize) -> Result<Self> {
        check_name(name)?;
        let mut route = Self { key: name, if_unroutable: IfUnroutable::Drop, delay_seconds: 0 };
        if name.starts_with(b"$") {
            route = Self::with_prefixes(name).map_err(|form| {
                Reason::TopicNameInvalid
                    .because(format!("the topic name {} is not {form}", quoted(name)))
            })?;
        }
        if !route.is_queue() {
            check_depth(route.key, max_depth, Reason::TopicNameInvalid)?;
        }
        Ok(route)
    }

    /// On failure, says what form the name should have had.
    fn with_prefixes(name: &'a [u8]) -> std::result::Result<Self, &'static str> {
        let (delay_seconds, name) = match name.strip_prefix(DELAY_PREFIX.as_bytes()) {
            Some(rest) => split_delay(rest).ok_or("$delayed/SECONDS/TOPIC")?,
            None => (0, name),
        };
        let after = |prefix: &str| name.strip_prefix(prefix.as_bytes());
        let (key, if_unroutable) = match (after(QUEUE_PREFIX), after(STREAM_PREFIX)) {
            (Some([]), _) => return Err("$queue/NAME"),
            (Some(key), _) => (key, IfUnroutable::DeclareQueue),
            // What follows a `?` in a subscription is no part of the name.
            (_, Some(key)) if key.is_empty() || key.contains(&b'?') => return Err("$stream/NAME"),
            (_, Some(key)) => (key, IfUnroutable::DeclareStream),
            (None, None) => (name, IfUnroutable::Drop),
        };
        Ok(Self { key, if_unroutable, delay_seconds })
    }
}

fn split_delay(rest: &[u8]) -> Option<(u32, &[u8])> {
    let (seconds, name) = str::from_utf8(rest).ok()?.split_once('/')?;
    let is_topic = !name.is_empty() && !name.starts_with(DELAY_PREFIX);
    Some((seconds.parse().ok().filter(|_| is_topic)?, name.as_bytes()))
}

/// What a filter subscribes to. Only a fault that is a violation condemns the whole packet.
pub fn parse_filter(text: &str, max_depth: usize) -> Result<SubscriptionTarget> {
    let fault = |reason: Reason, problem: &str| -> Fault {
        reason.because(format!("the topic filter {} {problem}", quoted(text.as_bytes())))
    };
    let (group, filter) = match text.strip_prefix(SHARE_PREFIX).map(|rest| rest.split_once('/')) {
        None => (None, text),
        Some(Some((group, filter))) if !group.is_empty() && !has_wildcard(group) => {
            (Some(group), filter)
        }
        Some(_) => return Err(fault(Reason::ProtocolError, "is not $share/GROUP/FILTER")),
    };
    if filter.is_empty() {
        return Err(fault(Reason::ProtocolError, "is empty"));
    }
    if !Filter(filter).has_sound_wildcards() {
        return Err(fault(Reason::MalformedPacket, "has a misplaced wildcard"));
    }
    let stream = split_stream(filter).map(|(name, _)| (STREAM_PREFIX, name));
    if let Some((prefix, queue)) =
        stream.or(filter.strip_prefix(QUEUE_PREFIX).map(|name| (QUEUE_PREFIX, name)))
    {
        if group.is_some() || queue.is_empty() || has_wildcard(filter) {
            let problem = format!("is not {prefix}NAME with a literal name");
            return Err(fault(Reason::TopicFilterInvalid, &problem));
        }
        return Ok(SubscriptionTarget::Queue(queue.into()));
    }
    check_depth(filter.as_bytes(), max_depth, Reason::TopicFilterInvalid)?;
    Ok(match group {
        Some(group) => SubscriptionTarget::Shared { group: group.into(), filter: filter.into() },
        None => SubscriptionTarget::Filter(filter.into()),
    })
}

/// The name and the options in `$stream/NAME?OPTIONS`.
pub fn split_stream(filter: &str) -> Option<(&str, &str)> {
    filter.strip_prefix(STREAM_PREFIX).map(|rest| rest.split_once('?').unwrap_or((rest, "")))
}

/// Replaces `name` with the topic name of a message whose key is not one as it stands. Returns
/// whether that says the key exactly.
pub fn name_for(envelope: &Envelope<'_>, is_streamed: bool, name: &mut Vec<u8>) -> bool {
    name.clear();
    if envelope.exchange.is_empty() {
        name.extend_from_slice(if is_streamed { STREAM_PREFIX } else { QUEUE_PREFIX }.as_bytes());
        name.extend_from_slice(envelope.key);
    } else {
        envelope.spelling.respell(envelope.key, Spelling::Slashes, name);
    }
    let is_exact = name.len() <= MAX_STRING_BYTES && check_name(name).is_ok();
    if !is_exact {
        *name = escaped(&String::from_utf8_lossy(name)).into_bytes();
    }
    is_exact
}

fn escaped(name: &str) -> String {
    if name.is_empty() {
        return EMPTY_KEY.into();
    }
    let mut name = name.replace('+', "%2B").replace('#', "%23").replace('\0', "%00");
    name.truncate(name.floor_char_boundary(MAX_STRING_BYTES));
    name
}
