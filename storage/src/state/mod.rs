//! The state as of the last checkpoint: rows, and lanes in pages, kept in sled.

pub mod census;
pub mod changeset;
pub mod page;
pub mod table;
