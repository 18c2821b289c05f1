//! What storage keeps: bodies, lanes of entries that name them, and keyed rows.

use std::io::Write;
use std::ops::Range;

/// A message's bytes, which storage never looks into. It is shared like an `Arc<[u8]>`, but can be
/// filled in parts without being zeroed first.
pub type Body = ecow::EcoVec<u8>;

/// One `memcpy`, where the body's own `extend_from_slice` goes byte by byte.
#[inline(always)]
pub fn append_to_body(body: &mut Body, bytes: &[u8]) {
    body.write_all(bytes).expect("a vector takes any write");
}

/// A byte position in the journal's logical stream. It only grows.
pub type Position = u64;

pub type LaneId = u64;

/// Names a body for as long as an entry does, wherever rewriting moves its bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BodyRef {
    /// Never 0 for a stored body.
    pub position: Position,
    pub len: u32,
}

/// One place in a lane. `expiry` and `mark` are opaque, and cheapest when equal to the neighbour's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub offset: u64,
    pub body: BodyRef,
    pub expiry: u64,
    pub mark: u64,
}

/// Names a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub table: u8,
    pub id: u64,
}

/// One durable effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// Offsets strictly increase within a lane, with holes allowed. The body is one that a live
    /// entry names, or that was stored or named in the same batch.
    Append {
        lane: LaneId,
        entry: Entry,
    },
    /// Of any width, and may cover holes, but never passes the lane's next offset.
    Remove {
        lane: LaneId,
        offsets: Range<u64>,
    },
    /// Replaces a live entry's mark.
    Mark {
        lane: LaneId,
        offset: u64,
        mark: u64,
    },
    Put {
        key: Key,
        value: &'a [u8],
    },
    Delete {
        key: Key,
    },
}

/// Asks for the live entries of a lane within `offsets`, with their bodies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Read {
    pub lane: LaneId,
    pub offsets: Range<u64>,
    pub max_entries: usize,
    /// Of bodies. The first entry is returned whatever its size.
    pub max_bytes: usize,
}

/// The answer to a [`Read`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    /// In order, and at least one if any is in range.
    pub entries: Vec<(Entry, Body)>,
    /// Where to go on: `offsets.end` once the range is exhausted.
    pub next: u64,
}

/// A lane that holds entries. Storage forgets a lane that holds none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaneSummary {
    pub lane: LaneId,
    pub entries: u64,
    /// Of bodies.
    pub bytes: u64,
    /// From the first live entry to just past the last. Offsets from there on are free to use.
    pub offsets: Range<u64>,
}
