//! Which pipelines feed which, as far as their statements tell.

use std::collections::{BTreeMap, VecDeque};

use troika_broker::Filter;
use troika_query::{Query, Sink, Source};

pub(super) fn feeds(from: &Query, to: &Query) -> bool {
    match (from.sink(), to.source()) {
        (Sink::Topic(written), Source::Topic(read)) => Filter(written).overlaps(Filter(read)),
        // Queues and streams share their names.
        (
            Sink::Queue(written) | Sink::Stream(written),
            Source::Queue(read) | Source::Stream(read),
        ) => written == read,
        _ => false,
    }
}

/// The shortest way from `start` back to it, with `start` at both ends.
pub(super) fn cycle<'a>(all: &BTreeMap<&'a str, &Query>, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut reached_from, mut frontier) = (BTreeMap::new(), VecDeque::from([start]));
    while !reached_from.contains_key(start) {
        let from = frontier.pop_front()?;
        for (&to, query) in all {
            if !reached_from.contains_key(to) && feeds(all[from], query) {
                reached_from.insert(to, from);
                frontier.push_back(to);
            }
        }
    }
    let mut way = vec![start, reached_from[start]];
    while let Some(&last) = way.last().filter(|&&last| last != start) {
        way.push(reached_from[last]);
    }
    way.reverse();
    Some(way)
}
