//! The SQL of pipelines: a statement is parsed once, then run over messages and clock ticks.
//!
//! Nothing here does I/O or reads a clock. A driver repeats this:
//!
//! 1. [`Running::push`] for each message of a batch, or [`Running::tick`] if there are none;
//! 2. [`Running::close_windows`], with a budget;
//! 3. [`Running::take_changes`], and commits those with the batch's acknowledgements and rows.
//!
//! After a restart, [`Running::restore`] takes every stored entry back.
#![allow(unused_variables)]

mod interface;

use std::sync::Arc;

pub use interface::{
    Fault, Host, Message, Page, Rejection, Sink, Source, SqlError, StateError, TableError,
};
pub use troika_expressions::Scalar;

/// A checked statement. Cheap to clone, `Send` and `Sync`.
#[derive(Clone, Debug)]
pub struct Query(Arc<(Source, Sink)>);

impl Query {
    pub fn parse(sql: &str) -> Result<Self, SqlError> {
        Err(SqlError { cause: "not built yet".into(), line: 1, column: 1, excerpt: sql.into() })
    }

    pub fn source(&self) -> &Source {
        &self.0.0
    }

    pub fn sink(&self) -> &Sink {
        &self.0.1
    }

    /// The names of the CSV tables that it looks things up in.
    pub fn tables(&self) -> Vec<&str> {
        Vec::new()
    }

    /// MQTT filters that bound the topics whose retained values it reads.
    pub fn retained_filters(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The names of the columns that its state is kept by, in order.
    pub fn key_names(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Equal for two statements if the state of one fits the other. The same in every version.
    pub fn fingerprint(&self) -> u64 {
        0
    }
}

/// A CSV table. Its first line names the columns, and its first column is the key.
#[derive(Debug)]
pub struct Table(usize);

impl Table {
    pub fn parse(csv: &[u8]) -> Result<Self, TableError> {
        Ok(Self(0))
    }

    pub fn rows(&self) -> usize {
        self.0
    }
}

/// A query with its state. `Send`.
pub struct Running(usize);

impl Running {
    /// Starts with no state. Fails if a table is missing, or lacks what the statement asks of it.
    pub fn new(
        query: &Query,
        state_limit_bytes: usize,
        tables: &dyn Fn(&str) -> Option<Arc<Table>>,
    ) -> Result<Self, SqlError> {
        Ok(Self(0))
    }

    /// Looks things up in newer tables from now on. On failure the old ones stay.
    pub fn replace_tables(
        &mut self,
        tables: &dyn Fn(&str) -> Option<Arc<Table>>,
    ) -> Result<(), SqlError> {
        Ok(())
    }

    /// Takes back all stored entries, in any order, before the first message.
    pub fn restore<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &mut self,
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Result<(), StateError> {
        Ok(())
    }

    /// Takes one message. The rows of windows come from [`Self::close_windows`].
    pub fn push(&mut self, message: &Message<'_>, host: &mut dyn Host) {}

    /// Lets time pass. Call it only when the source has nothing left that arrived before `now_ms`.
    pub fn tick(&mut self, now_ms: i64) {}

    /// When to [`tick`](Self::tick) if no message comes first. It can be in the past.
    pub fn next_tick_ms(&self) -> Option<i64> {
        None
    }

    /// Ends the input, as when trying a statement on samples: every open window becomes due.
    pub fn finish(&mut self) {}

    /// Emits the rows of about `budget` due windows at most, and tells whether more are due.
    /// Messages may be pushed and changes taken between calls.
    pub fn close_windows(&mut self, budget: usize, host: &mut dyn Host) -> bool {
        false
    }

    /// Gives each entry that changed since the last call, once: its key (at most 9 bytes) and its
    /// value, or `None` to delete it.
    pub fn take_changes(&mut self, change: &mut dyn FnMut(&[u8], Option<&[u8]>)) {}

    /// The rows as they stand for one key, given as text in the order of [`Query::key_names`]:
    /// one for running aggregates, and one for each open window. `HAVING` does not apply.
    pub fn current(&self, key: &[&str], host: &dyn Host) -> Vec<Vec<u8>> {
        Vec::new()
    }

    /// The same for up to `keys` keys, starting at 0 or at an earlier [`Page::next`].
    pub fn list(&self, from: u64, keys: usize, host: &dyn Host) -> Page {
        Page::default()
    }

    /// What counts towards the state limit.
    pub fn state_bytes(&self) -> usize {
        self.0
    }

    /// How many keys have state.
    pub fn keys(&self) -> usize {
        0
    }

    /// Windows that end by this time are due.
    pub fn watermark_ms(&self) -> Option<i64> {
        None
    }
}
