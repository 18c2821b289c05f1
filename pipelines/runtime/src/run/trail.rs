//! The pipelines that a message came through, by which one that goes round is stopped.
//!
//! Statements cannot form a cycle, but bindings and dead-lettering can close one at any time. A
//! row's trail is that of its message, and then its pipeline's name. On an error report that name
//! has a `!` after it.

use std::collections::BTreeSet;

use troika_broker::{Dialects, Message, Properties, Table};

/// The [`Dialect::id`](troika_broker::Dialect::id) of what the broker writes, which alone has trails.
pub(super) const BROKERS_ORIGIN: u8 = 0;
/// Otherwise each of n pipelines that read errors would report on the reports of all the others.
const MAX_REPORTS_IN_TRAIL: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Passage {
    First,
    /// It comes of this pipeline's own output.
    Loop,
    /// It is this pipeline's own error report.
    Echo,
}

pub(super) struct Trails {
    name: String,
    mark: String,
    /// The property bytes that `trail` was read from. Most messages have those of the one before.
    source: Vec<u8>,
    trail: Vec<String>,
    passage: Passage,
    row_properties: Vec<u8>,
    /// The names in the trails since the last window closed.
    seen: BTreeSet<String>,
    is_seen: bool,
    window_properties: Vec<u8>,
}

impl Trails {
    pub fn new(pipeline: &str) -> Self {
        let properties = encode(vec![pipeline.into()], Table::new());
        Self {
            name: pipeline.into(),
            mark: format!("{pipeline}!"),
            source: Vec::new(),
            trail: Vec::new(),
            passage: Passage::First,
            row_properties: properties.clone(),
            seen: BTreeSet::new(),
            is_seen: false,
            window_properties: properties,
        }
    }

    /// What follows is about this message.
    #[inline]
    pub fn follow(&mut self, message: &Message, dialects: &Dialects) -> Passage {
        let envelope = message.envelope();
        let source = if envelope.origin == BROKERS_ORIGIN { envelope.properties } else { &[] };
        if source.len() != self.source.len() || !source.is_empty() && source != self.source {
            source.clone_into(&mut self.source);
            let trail = (!source.is_empty()).then(|| dialects.properties(message).pipelines);
            self.read(trail.flatten().unwrap_or_default());
        }
        if !self.is_seen && self.passage == Passage::First {
            self.seen.extend(self.trail.iter().cloned().chain([self.name.clone()]));
            self.is_seen = true;
        }
        self.passage
    }

    fn read(&mut self, trail: Vec<String>) {
        self.passage = match trail.last() {
            Some(last) if *last == self.mark => Passage::Echo,
            _ if trail.contains(&self.name) || trail.contains(&self.mark) => Passage::Loop,
            _ => Passage::First,
        };
        self.row_properties = encode(extended(&trail, &self.name), Table::new());
        (self.trail, self.is_seen) = (trail, false);
    }

    pub fn row_properties(&self) -> &[u8] {
        &self.row_properties
    }

    /// A window's row comes of many messages, and has the trails of all the recent ones.
    pub fn window_properties(&mut self) -> &[u8] {
        if self.seen.remove(&self.name) {
            let trail = std::mem::take(&mut self.seen).into_iter().chain([self.name.clone()]);
            (self.window_properties, self.is_seen) = (encode(trail.collect(), Table::new()), false);
        }
        &self.window_properties
    }

    /// For a report on the message. `None` if reports on reports have gone far enough.
    pub fn report_properties(&self, headers: Table) -> Option<Vec<u8>> {
        let reports = self.trail.iter().filter(|name| name.ends_with('!')).count();
        let is_due = reports < MAX_REPORTS_IN_TRAIL && !self.trail.contains(&self.mark);
        is_due.then(|| encode(extended(&self.trail, &self.mark), headers))
    }

    /// For a report on a row that has these properties.
    pub fn row_report_properties(&self, row_properties: &[u8]) -> Vec<u8> {
        let properties: Properties = minicbor::decode(row_properties).unwrap_or_default();
        let mut trail = properties.pipelines.unwrap_or_default();
        trail.pop();
        encode(extended(&trail, &self.mark), Table::new())
    }
}

fn extended(trail: &[String], last: &str) -> Vec<String> {
    trail.iter().cloned().chain([last.into()]).collect()
}

fn encode(trail: Vec<String>, headers: Table) -> Vec<u8> {
    let properties = Properties {
        headers,
        content_type: Some("application/json".into()),
        persistent: Some(true),
        pipelines: Some(trail),
        ..Properties::default()
    };
    minicbor::to_vec(properties).expect("a vector takes any write")
}
