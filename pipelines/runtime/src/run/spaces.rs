//! Where a pipeline keeps what it knows, in the core's keyed state.

use std::sync::Arc;

use minicbor::{Decode, Encode};
use troika_broker::{Broker, StateChanges, StateKey, StateValue, TransactionStep};
use troika_query::Source;

pub(crate) struct Spaces {
    /// The engine's entries.
    pub state: Arc<str>,
    /// One [`Position`].
    pub position: Arc<str>,
    /// Output that is committed, and has yet to be taken.
    pub outbox: Arc<str>,
}

/// How far a pipeline has read. In a queue, its acknowledgements say that.
#[derive(Default, Encode, Decode)]
#[rustfmt::skip]
pub(super) struct Position {
    /// Of all that it ever took.
    #[n(0)] pub count: u64,
    #[n(1)] stream: Option<String>,
    /// The next in that stream, once it has read any.
    #[n(2)] pub offset: Option<u64>,
}

impl Spaces {
    pub fn of(pipeline: &str) -> Self {
        let [state, position, outbox] = ["s", "p", "o"].map(|it| format!("{it}/{pipeline}").into());
        Self { state, position, outbox }
    }

    pub(super) fn load_position(&self, broker: &Broker, vhost: &str, source: &Source) -> Position {
        let stored = broker.state(vhost, &self.position).pop();
        let stored = stored.and_then(|(_, value)| minicbor::decode(&value).ok());
        let Position { count, stream: old_stream, offset } = stored.unwrap_or_default();
        let stream = if let Source::Stream(name) = source { Some(name.clone()) } else { None };
        Position { count, offset: offset.filter(|_| stream == old_stream), stream }
    }

    pub(super) fn save_position(&self, position: &Position) -> TransactionStep {
        store::put(&self.position, vec![store::encoded(&[], position)])
    }
}

/// Steps that change keyed state.
pub(crate) mod store {
    use super::*;

    pub type Change = (StateKey, Option<StateValue>);

    pub fn encoded(key: &[u8], value: &impl Encode<()>) -> Change {
        (key.into(), Some(minicbor::to_vec(value).expect("a vector takes any write").into()))
    }

    pub fn put(space: &Arc<str>, values: Vec<Change>) -> TransactionStep {
        let space = space.clone();
        TransactionStep::Store(Box::new(StateChanges { space, clear: false, values }))
    }

    pub fn clear(space: &Arc<str>) -> TransactionStep {
        let (space, values) = (space.clone(), Vec::new());
        TransactionStep::Store(Box::new(StateChanges { space, clear: true, values }))
    }
}
