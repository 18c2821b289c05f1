//! Where Troika is the client.

pub mod bench;
pub mod bridge;
