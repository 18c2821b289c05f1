//! Finds, starts and watches brokers for the benchmarks.

mod brokers;
mod certificate;
mod machine;
mod mqtt;
mod numbers;
mod ports;
mod process;
mod sampling;
mod server;
mod testbed;

pub use brokers::{Broker, Installed, peers_directory};
pub use mqtt::{Mqtt, Session};
pub use numbers::{positive, scaled, spell_rate};
pub use process::{Memory, Process};
pub use sampling::sample_during;
pub use server::Server;
pub use testbed::{Conditions, Testbed};
