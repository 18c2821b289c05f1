//! Sources and sinks.

use troika_expressions::Mistake;

use super::Template;
use crate::syntax::Place;
use crate::{Sink, Source};

pub(super) fn source(place: &Place) -> Result<Source, Mistake> {
    let name = name(place)?;
    match kind(place).as_str() {
        "topic" => match check_filter(&name) {
            Ok(()) => Ok(Source::Topic(name)),
            Err(cause) => Err(Mistake::at(place.name.span.start, cause)),
        },
        "queue" => Ok(Source::Queue(name)),
        "stream" => Ok(Source::Stream(name)),
        _ => Err(unknown(place, "a source is a topic, a queue or a stream")),
    }
}

/// `template` makes the template of a sink that is a topic.
pub(super) fn sink(
    place: &Place,
    template: impl FnOnce(&str) -> Result<Template, Mistake>,
) -> Result<(Sink, Option<Template>), Mistake> {
    let name = name(place)?;
    let refuse = |cause| Err(Mistake::at(place.name.span.start, cause));
    match kind(place).as_str() {
        "topic" if name.starts_with('$') => refuse("topics that start with $ are the broker's own"),
        "topic" => template(&name).map(|topic| (Sink::Topic(topic.filter.clone()), Some(topic))),
        _ if name.contains('{') => refuse("only a topic can hold a {name}"),
        "queue" => Ok((Sink::Queue(name), None)),
        "stream" => Ok((Sink::Stream(name), None)),
        "http" => Ok((Sink::Http(name), None)),
        _ => Err(unknown(place, "a sink is a topic, a queue, a stream or http")),
    }
}

fn name(place: &Place) -> Result<String, Mistake> {
    let name = &place.name.value;
    if name.is_empty() || name.contains(char::is_control) {
        let cause = "a name cannot be empty, or hold a control character";
        return Err(Mistake::at(place.name.span.start, cause));
    }
    Ok(name.clone())
}

fn kind(place: &Place) -> String {
    place.kind.as_ref().map_or_else(|| "topic".into(), |kind| kind.value.to_lowercase())
}

fn unknown(place: &Place, cause: &str) -> Mistake {
    Mistake::at(place.kind.as_ref().unwrap_or(&place.name).span.start, cause)
}

fn check_filter(filter: &str) -> Result<(), &'static str> {
    let mut levels = filter.split('/').peekable();
    while let Some(level) = levels.next() {
        if level.len() > 1 && level.contains(['+', '#']) {
            return Err("+ and # must each fill a level of the topic filter");
        }
        if level == "#" && levels.peek().is_some() {
            return Err("# must be the last level of the topic filter");
        }
    }
    Ok(())
}
