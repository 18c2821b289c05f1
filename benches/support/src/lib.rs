//! Finds, starts and watches brokers for the benchmarks.

mod brokers;
mod certificate;
mod machine;
mod server;
mod testbed;

pub use brokers::{Broker, Installed, peers_directory};
pub use server::{Memory, Server};
pub use testbed::{Conditions, Testbed};
