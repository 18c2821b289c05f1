//! What each crossing between protocols keeps and loses, against the real binary.

mod names;
mod pairs;
mod party;
mod properties;
mod replies;
mod retained;
