//! The wire format: reads what clients send, and writes what servers send.
//!
//! A decoded packet borrows from the read buffer. Topics are left as bytes for `topic` to check,
//! because one pass over a topic can check all its rules at once.

mod connect;
mod packet;
mod property;
mod publish;
mod response;
mod subscribe;
mod wire;

pub use connect::{Connect, LastWill, Protocol};
pub use packet::{FixedHeader, MAX_PACKET_BYTES, Packet};
pub use property::{Properties, Property};
pub use publish::{Content, Incoming, Outgoing};
pub use response::{Ack, Response};
pub use subscribe::{Subscribe, Unsubscribe};
pub use wire::{MAX_STRING_BYTES, fits_string, text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Version {
    V31,
    #[default]
    V311,
    V5,
}
