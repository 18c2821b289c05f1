//! What an operator gives, and what an operator sees.

use minicbor::{Decode, Encode};
use troika_broker::{Identity, Table};
use troika_query::{Sink, Source};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Definition {
    #[n(0)] pub sql: String,
    /// Unset, it is `pipelines/NAME/errors`.
    #[n(1)] pub error_topic: Option<String>,
}

/// Who asks.
#[derive(Clone, Debug)]
pub struct Actor {
    pub identity: Identity,
    pub is_administrator: bool,
}

impl Actor {
    /// A pipeline's state and errors come of messages that only its creator is known to be allowed.
    pub fn commands(&self, creator: &Identity) -> bool {
        self.is_administrator || self.identity == *creator
    }
}

pub struct PipelineView {
    pub vhost: String,
    pub name: String,
    pub definition: Definition,
    /// [`Identity::Broker`] if the settings or an import made it, and named no user.
    pub creator: Identity,
    pub is_declared: bool,
    pub source: End,
    pub sink: End,
    pub error_topic: String,
    pub tables: Vec<String>,
    /// The pipelines whose source its sink can reach.
    pub feeds: Vec<String>,
    pub progress: Progress,
    /// Messages that it has yet to commit, and rows that its sink has yet to take.
    pub lag: u64,
}

/// The counts start with the broker.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub status: Status,
    pub messages_in: u64,
    pub messages_out: u64,
    pub errors: u64,
    pub last_error: Option<String>,
    pub state_bytes: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Starting,
    Running,
    /// Its output is held up.
    Waiting(String),
    /// It cannot read, and keeps trying.
    Failing(String),
}

impl Status {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Starting | Self::Waiting(_) => "waiting",
            Self::Failing(_) => "failing",
        }
    }

    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Running => None,
            Self::Starting => Some("it is starting"),
            Self::Waiting(reason) | Self::Failing(reason) => Some(reason),
        }
    }
}

/// A source or a sink.
pub struct End {
    pub kind: &'static str,
    pub name: String,
}

impl From<&Source> for End {
    fn from(source: &Source) -> Self {
        let (kind, name) = match source {
            Source::Topic(filter) => ("topic", filter),
            Source::Queue(name) => ("queue", name),
            Source::Stream(name) => ("stream", name),
        };
        Self { kind, name: name.clone() }
    }
}

impl From<&Sink> for End {
    fn from(sink: &Sink) -> Self {
        let (kind, name) = match sink {
            Sink::Topic(filter) => ("topic", filter),
            Sink::Queue(name) => ("queue", name),
            Sink::Stream(name) => ("stream", name),
            Sink::Http(name) => ("http", name),
        };
        Self { kind, name: name.clone() }
    }
}

pub struct TableView {
    pub vhost: String,
    pub name: String,
    pub rows: usize,
    pub bytes: usize,
    pub is_declared: bool,
}

/// A message to try a statement on.
pub struct Sample {
    pub topic: String,
    pub payload: String,
    pub headers: Table,
}

#[derive(Default)]
pub struct Trial {
    /// Where each would go, and its JSON.
    pub rows: Vec<(String, String)>,
    /// The index of the sample, if it is about one, and the reason.
    pub errors: Vec<(Option<usize>, String)>,
    pub is_truncated: bool,
}
