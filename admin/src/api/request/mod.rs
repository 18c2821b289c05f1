//! What every endpoint starts from: who asks, for which part of a list, and their way into the core.

mod caller;
mod channel;
mod listing;
mod origin;
mod tokens;
mod turns;

pub(crate) use caller::Caller;
pub(super) use channel::Channel;
pub(super) use listing::{Item, Listing};
pub(super) use tokens::Tokens;
pub(super) use turns::{Turn, Turns};
