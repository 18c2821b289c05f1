//! Durable storage for a broker: bodies, ordered lanes of entries that name them, and keyed rows.
//!
//! Effects gather in [`Pending`], go to disk through [`Journal`], and are then given to [`Index`],
//! which answers reads and folds them into sled. The crate starts no thread and reads no clock, so
//! a simulation can drive all of it from a seed. `docs/durability.md` describes the files.

mod disk;
mod encoding;
mod entry_coding;
mod error;
mod index;
mod journal;
mod model;
mod options;
mod recovery;
mod segments;
#[cfg(feature = "simulation")]
pub mod simulated;
mod state;
mod tools;

pub use disk::directory::Directory;
pub use disk::{Disk, DiskFile, Scan, Store};
pub use error::{Error, Result};
pub use index::Index;
pub use journal::batch::Batch;
pub use journal::pending::Pending;
pub use journal::syncs::PreparedSync;
pub use journal::writer::{Journal, Written};
pub use model::{
    Body, BodyRef, Entry, Key, LaneId, LaneSummary, Page, Position, Read, Record, append_to_body,
};
pub use options::Options;
pub use recovery::{Opened, open};
pub use tools::backup::Backup;
pub use tools::check::{CheckReport, check};
pub use tools::findings::{Findings, LostEntries, NameOwner, Rows};
pub use tools::repair::{RepairReport, repair};
pub use tools::survey::Totals;
