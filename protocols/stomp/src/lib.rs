//! STOMP 1.0, 1.1 and 1.2, with the destinations and headers of both RabbitMQ and ActiveMQ.
//!
//! `wire` knows the shape of frames, `session` what each one means, and `destination` and
//! `properties` how STOMP's names and headers map to the core's.

mod destination;
mod fault;
mod frontend;
mod percent;
mod properties;
mod session;
mod wire;

pub use frontend::Stomp;
