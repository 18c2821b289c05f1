//! Exchanges and bindings: which queues a message reaches.

mod binding;
mod exchange;
mod filter;
mod pattern;
mod selector;
mod subject;
mod trie;

pub(crate) use binding::{Binding, Route, Target};
pub(crate) use exchange::Exchange;
pub use filter::Filter;
pub(crate) use pattern::Pattern;
pub(crate) use selector::Selector;
pub(crate) use subject::Subject;
pub(crate) use trie::Trie;
