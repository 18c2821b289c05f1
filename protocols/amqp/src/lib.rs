//! AMQP 0-9-1, as RabbitMQ speaks it.
//!
//! A frame changes the state that later frames are checked against at once, while what it causes
//! to be written waits for the core's [`Reply`](reply::Reply). So a client may send ahead without
//! reading, and still gets every answer and error in order.

mod channel;
mod connection;
mod content;
mod convert;
mod exception;
mod reply;
#[cfg(test)]
mod tests;
mod wire;

pub use connection::Amqp;

type Link = troika_transport::Link<reply::Reply>;

/// Marks the messages whose property bytes are those of a content header.
const DIALECT_ID: u8 = 2;
