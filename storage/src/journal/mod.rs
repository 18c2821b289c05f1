//! The write-ahead journal: one logical stream of commit batches, cut into segment files.

pub mod batch;
pub mod pending;
pub mod record;
pub mod replay;
pub mod syncs;
pub mod writer;
