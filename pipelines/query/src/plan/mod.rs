//! A statement with its names resolved and its rules checked. Every value that it computes is a
//! [`Column`], and is referred to by its slot.

mod aggregates;
mod binder;
mod build;
mod calls;
mod literals;
mod places;
mod template;
mod window;

pub(crate) use build::build;
pub(crate) use template::Template;
use troika_expressions::Node;
use troika_expressions::json::Paths;
use troika_expressions::sqlparser::tokenizer::Location;
pub(crate) use window::{Hop, Timing, Window};

use crate::aggregate::Kind;
use crate::{Sink, Source};

/// An index into [`Plan::columns`].
pub(crate) type Slot = usize;

#[derive(Debug)]
pub(crate) struct Plan {
    pub source: Source,
    pub sink: Sink,
    pub columns: Vec<Column>,
    pub fields: Fields,
    pub lookups: Vec<Lookup>,
    /// The fraction of messages to take.
    pub sample: Option<f64>,
    pub unnest: Option<Slot>,
    pub filter: Option<Slot>,
    pub grouping: Option<Grouping>,
    pub star: bool,
    pub outputs: Vec<Output>,
    pub topic: Option<Template>,
    pub fingerprint: u64,
    /// What one row takes at most, apart from the text that it reads and makes.
    pub steps: usize,
}

#[derive(Debug)]
pub(crate) enum Column {
    Topic,
    /// From 0.
    Level(usize),
    Payload,
    ArrivalTime,
    Header(Box<str>),
    /// The body's value at a place of [`Fields`], or else the header of that name.
    Field {
        place: usize,
        header: Option<Box<str>>,
    },
    /// What `UNNEST` gave.
    Element,
    Within(Slot, Paths),
    Computed(Node),
    /// By an index into [`Plan::lookups`].
    Lookup {
        lookup: usize,
        key: Slot,
    },
    Retained {
        topic: Template,
        path: Option<Paths>,
    },
    Key(usize),
    Aggregate(usize),
    WindowStart,
    WindowEnd,
}

/// The parts of a JSON body that are read.
#[derive(Debug, Default)]
pub(crate) struct Fields {
    pub paths: Paths,
    pub count: usize,
}

#[derive(Debug)]
pub(crate) struct Lookup {
    pub table: String,
    pub column: String,
    pub by_prefix: bool,
    pub location: Location,
}

#[derive(Debug)]
pub(crate) struct Output {
    pub name: String,
    /// The name as JSON, with its colon.
    pub label: Vec<u8>,
    pub value: Slot,
}

#[derive(Debug)]
pub(crate) struct Grouping {
    pub keys: Vec<Key>,
    pub window: Window,
    /// The event time, unless the window is on arrival time or counts rows.
    pub time: Option<Slot>,
    pub timing: Timing,
    pub aggregates: Vec<Aggregate>,
    pub having: Option<Slot>,
    pub ranking: Option<Ranking>,
}

#[derive(Debug)]
pub(crate) struct Key {
    pub name: String,
    pub value: Slot,
}

#[derive(Debug)]
pub(crate) struct Aggregate {
    /// As in the statement, but in one spelling.
    pub text: String,
    pub kind: Kind,
    /// `None` for `count(*)`.
    pub argument: Option<Slot>,
    pub filter: Option<Slot>,
}

#[derive(Debug)]
pub(crate) struct Ranking {
    /// Each with whether it is descending.
    pub order: Vec<(Slot, bool)>,
    pub limit: usize,
}
