//! Runs the real `troika` binary, and talks to it as its users do.
//!
//! Every wait here has a deadline, and panics with what it was waiting for.

pub mod amqp;
mod broker;
mod flow;
pub mod http;
mod inbox;
pub mod jwt;
pub mod mqtt;
pub mod mqtt5;
pub mod mqtt_raw;
pub mod mqtt_wire;
mod process;
mod raw;
pub mod stomp;
mod wait;

pub use broker::{Broker, Setup};
pub use flow::{Flow, Via};
pub use process::{Process, troika};
pub use raw::Raw;
pub use wait::{DEADLINE, block_until, eventually, within};

/// A generator for a property test. The seed is printed, and `TEST_SEED` repeats it.
pub fn seeded_rng() -> fastrand::Rng {
    let seed = std::env::var("TEST_SEED")
        .map_or_else(|_| fastrand::u64(..), |seed| seed.parse().expect("TEST_SEED is a number"));
    println!("TEST_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}
