//! Finds, starts and watches brokers for the benchmarks.

mod brokers;
mod certificate;
mod machine;
mod mqtt;
mod server;
mod testbed;

pub use brokers::{Broker, Installed, peers_directory};
pub use mqtt::{Mqtt, Session};
pub use server::{Memory, Server};
pub use testbed::{Conditions, Testbed};
