//! The core of Troika: routing, queues and sessions, with no knowledge of any wire format.
//!
//! [`machine`] is a state machine that touches no socket, clock or file. [`service`] gives it a
//! lock, a clock and the threads that feed storage.

mod access;
mod connection;
mod interface;
mod keys;
mod machine;
mod message;
mod queue;
mod retained;
mod routing;
mod service;
mod store;

pub use interface::*;
pub use message::*;
pub use routing::Filter;
pub use service::{Broker, Connection, LocalConnection, SAMPLE_INTERVAL_MS, StartError, TokenKeys};
pub use store::owners::name_lane_owner;
