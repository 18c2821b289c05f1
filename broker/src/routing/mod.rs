//! Exchanges and bindings: which queues a message reaches.

mod binding;
mod exchange;
mod overlap;
mod selector;
mod subject;
mod trie;

pub(crate) use binding::{Binding, Route, Target};
pub(crate) use exchange::Exchange;
pub(crate) use selector::Selector;
pub(crate) use subject::Subject;
pub(crate) use trie::{Pattern, Trie};
