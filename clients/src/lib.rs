//! Where Troika is the client.

pub mod bench;
pub mod bridge;
mod codec;
pub mod remote;
mod socket;
mod trust;
mod websocket;
