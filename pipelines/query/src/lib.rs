//! The SQL of pipelines: a statement is parsed once, then run over messages and clock ticks.
//!
//! Nothing here does I/O, and a clock is read only to stop work that takes too long. A driver
//! repeats this:
//!
//! 1. [`Running::push`] for each message of a batch, or [`Running::tick`] if there are none;
//! 2. [`Running::close_windows`], with a budget;
//! 3. [`Running::take_changes`], and commits those with the batch's acknowledgements and rows.
//!
//! After a restart, [`Running::restore`] takes every stored entry back.

mod aggregate;
mod codec;
mod interface;
mod plan;
mod query;
mod run;
mod state;
mod syntax;
mod table;

pub use interface::{
    Fault, Host, Message, OnChange, Page, Rejection, Sink, Source, SqlError, StateError, TableError,
};
pub use query::Query;
pub use run::Running;
pub use table::Table;
pub use troika_expressions::{Overwork, Scalar};
