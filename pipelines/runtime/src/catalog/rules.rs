//! What can be told to be wrong with a pipeline without the core.

use std::collections::BTreeMap;

use troika_query::{Query, Sink, Source};

use super::graph;
use crate::endpoint::Endpoint;
use crate::{Definition, Error};

/// A pipeline's name is stored with each entry of its state.
const MAX_NAME_BYTES: usize = 64;
/// What every protocol can carry.
const MAX_TOPIC_BYTES: usize = 255;
/// To an MQTT client these mean something other than a topic.
const MQTT_PREFIXES: [&str; 4] = ["$queue/", "$stream/", "$share/", "$delayed/"];

pub(super) fn check_name(kind: &str, name: &str) -> Result<(), Error> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    let rule = format!("the name of a {kind} has 1 to {MAX_NAME_BYTES} letters, digits, - or _");
    Err(Error::Invalid(rule))
}

pub(super) fn parse(name: &str, definition: &Definition) -> Result<Query, Error> {
    check_name("pipeline", name)?;
    let is_topic = |topic: &String| {
        (1..=MAX_TOPIC_BYTES).contains(&topic.len())
            && !topic.starts_with('$')
            && !topic.contains(|it: char| it.is_control() || "+#".contains(it))
    };
    if !definition.error_topic.iter().all(is_topic) {
        return Err(Error::Invalid(format!(
            "error_topic has 1 to {MAX_TOPIC_BYTES} bytes, no wildcard, and no $ at its start"
        )));
    }
    let query = Query::parse(&definition.sql)?;
    let has_prefix = |topic: &str| MQTT_PREFIXES.iter().any(|prefix| topic.starts_with(prefix));
    match (query.source(), query.sink()) {
        (Source::Topic(topic), _) if has_prefix(topic) => Err(no_topic(topic)),
        (_, Sink::Topic(topic)) if has_prefix(topic) => Err(no_topic(topic)),
        _ => Ok(query),
    }
}

fn no_topic(text: &str) -> Error {
    Error::Invalid(format!(
        "{text:?} is no topic; a queue is queue.\"NAME\", and a stream is stream.\"NAME\""
    ))
}

pub(super) fn check_endpoint(
    query: &Query,
    endpoints: &BTreeMap<String, Endpoint>,
) -> Result<(), Error> {
    match query.sink() {
        Sink::Http(name) if !endpoints.contains_key(name) => Err(Error::Invalid(format!(
            "the settings have no [[http_sinks]] named {name:?} for this vhost"
        ))),
        _ => Ok(()),
    }
}

/// `all` holds `name`, and has no cycle without it.
pub(super) fn check_cycle<'a>(all: &BTreeMap<&'a str, &Query>, name: &'a str) -> Result<(), Error> {
    let refuse = |way: Vec<_>| Error::Invalid(format!("that is a cycle: {}", way.join(" -> ")));
    graph::cycle(all, name).map(refuse).map_or(Ok(()), Err)
}
