//! The files of a data directory.

use std::fmt;

use crate::Position;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    Checkpoint,
    /// Renamed to `Checkpoint` once it is whole and synced.
    NewCheckpoint,
    Reserve,
    /// A segment of the journal, whose first byte is at position `base`.
    Journal {
        base: Position,
        salt: u64,
    },
    /// The bodies that were left in `base..end`. `serial` exceeds that of every file it replaces.
    Packed {
        base: Position,
        end: Position,
        serial: u64,
    },
    /// Renamed to `Packed` once it is whole and synced.
    NewPacked,
    /// A sled database. Each fresh copy is a new generation.
    State {
        generation: u64,
    },
}

impl Name {
    pub fn parse(text: &str) -> Option<Name> {
        let mut parts = text.split('-');
        let kind = parts.next()?;
        let numbers: Option<Vec<u64>> = parts.map(|n| u64::from_str_radix(n, 16).ok()).collect();
        let name = match (kind, numbers?.as_slice()) {
            ("checkpoint", []) => Name::Checkpoint,
            ("checkpoint.new", []) => Name::NewCheckpoint,
            ("reserve", []) => Name::Reserve,
            ("journal", &[base, salt]) => Name::Journal { base, salt },
            ("packed", &[base, end, serial]) => Name::Packed { base, end, serial },
            ("packed.new", []) => Name::NewPacked,
            ("state", &[generation]) => Name::State { generation },
            _ => return None,
        };
        (name.to_string() == text).then_some(name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Name::Checkpoint => write!(out, "checkpoint"),
            Name::NewCheckpoint => write!(out, "checkpoint.new"),
            Name::Reserve => write!(out, "reserve"),
            Name::Journal { base, salt } => write!(out, "journal-{base:016x}-{salt:016x}"),
            Name::Packed { base, end, serial } => {
                write!(out, "packed-{base:016x}-{end:016x}-{serial:x}")
            }
            Name::NewPacked => write!(out, "packed.new"),
            Name::State { generation } => write!(out, "state-{generation:x}"),
        }
    }
}
