//! MQTT 3.1, 3.1.1 and 5.0.
//!
//! `codec` knows the bytes, `connection` the conversation, and `topic` and `dialect` how topics
//! and properties map to the core's. Sessions, wills and retained messages live in the core.
//! A clause such as `MQTT-3.1.0-2` is numbered as in 5.0.

mod aliases;
mod codec;
mod connection;
mod dialect;
mod fault;
mod stream;
#[cfg(test)]
mod tests;
mod topic;

pub use connection::Mqtt;
