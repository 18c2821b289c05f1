//! What passes between a running query and whoever runs it.

use troika_expressions::Scalar;

/// Where a query reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A valid topic filter, in MQTT spelling.
    Topic(String),
    Queue(String),
    Stream(String),
}

/// Where a query writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sink {
    /// The MQTT filter that every row's topic matches: the template, with `+` for each level that
    /// holds a `{name}`.
    Topic(String),
    Queue(String),
    Stream(String),
    /// The name that an administrator gave the endpoint.
    Http(String),
}

/// One message from the source.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    /// In MQTT spelling.
    pub topic: &'a str,
    pub payload: &'a [u8],
    /// A header or property by name, or NULL. Only asked for names that the statement uses.
    pub header: &'a dyn Fn(&str) -> Scalar<'a>,
    /// When the broker took it, in milliseconds since the epoch.
    pub arrival_ms: i64,
    /// Any number that differs between messages and survives a restart. Sampling hashes it.
    pub position: u64,
}

/// Takes a query's output, and answers its questions.
pub trait Host {
    /// A row, as a JSON object. `topic` is empty unless the sink is a [`Sink::Topic`].
    fn emit(&mut self, topic: &str, row: &[u8]);

    /// Something for the error topic. During [`push`](crate::Running::push) it is about that
    /// message, unless it carries a row.
    fn reject(&mut self, rejection: Rejection<'_>);

    /// The payload retained at `topic`.
    fn retained(&self, topic: &str) -> Option<Vec<u8>>;
}

/// A message that could not be used, or a row that could not be sent.
#[derive(Clone, Copy, Debug)]
pub struct Rejection<'a> {
    pub fault: Fault,
    /// One line, for people.
    pub reason: &'a str,
    /// With [`Fault::Destination`], the row as a JSON object.
    pub row: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Not the JSON that the statement needs, no usable event time, or past a size limit.
    Malformed,
    /// Its window has closed.
    Late,
    /// Counting it would take the state past its limit.
    StateLimit,
    /// A value of the row cannot be part of a topic.
    Destination,
}

impl Fault {
    pub fn name(self) -> &'static str {
        match self {
            Self::Malformed => "malformed",
            Self::Late => "late",
            Self::StateLimit => "state_limit",
            Self::Destination => "destination",
        }
    }
}

/// Takes the key of a stored entry, and its new value or `None` to delete it.
pub type OnChange<'a> = dyn FnMut(&[u8], Option<&[u8]>) + 'a;

/// Part of a listing of current values.
#[derive(Debug, Default)]
pub struct Page {
    /// JSON objects.
    pub rows: Vec<Vec<u8>>,
    /// Where the next page starts, if there is one.
    pub next: Option<u64>,
}

/// Why a statement was refused, and where. Shown with its excerpt below.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}, at line {line}, column {column}\n{excerpt}")]
pub struct SqlError {
    pub cause: String,
    /// From 1.
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    /// Two lines: the statement around the place, and a caret under it.
    pub excerpt: String,
}

/// Why a CSV table was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct TableError {
    pub cause: String,
    pub line: u64,
}

/// A stored entry that this version, or this statement, did not write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the stored state is damaged, or from a newer version or another statement")]
pub struct StateError;
