//! Just enough of each protocol's client side to carry a workload, with no I/O.
//!
//! A client encodes the constant part of its publishes once. It answers by itself whatever needs no decision:
//! handshake steps and acknowledgements. Any refusal by the broker is an error.

mod amqp;
pub mod mqtt;
mod stomp;
#[cfg(test)]
mod tests;

use std::fmt;

use anyhow::Result;

use super::body::{Bodies, Stamp};
use super::plan::Plan;
use super::workload::Protocol;

/// Bytes to which the broker gives one [`Event::Reply`].
pub type Request = Vec<u8>;

/// The length and meaning of the first frame in some input, or `None` if it is not yet whole.
pub type Decoded<'a> = Option<(usize, Event<'a>)>;

#[derive(Debug, PartialEq, Eq)]
pub enum Event<'a> {
    Reply,
    /// The broker has taken charge of this many more messages.
    Confirmed(u64),
    /// The body of a message.
    Delivery(&'a [u8]),
    Nothing,
}

pub trait Client {
    fn login(&self) -> Request;

    /// What its [`Role`] calls for after the login.
    fn prepare(&self) -> Vec<Request>;

    /// Starts the deliveries from a queue, if `prepare` has not. They may overtake any reply, so none is awaited.
    fn consume(&self, _out: &mut Vec<u8>) {}

    fn publish(&mut self, stamp: Stamp, bodies: &Bodies, out: &mut Vec<u8>);

    fn decode<'a>(&'a mut self, input: &'a [u8], out: &mut Vec<u8>) -> Result<Decoded<'a>>;

    /// Called after a subscriber has decoded all that was read, and after a publisher's run of messages.
    fn end_batch(&mut self, _out: &mut Vec<u8>) {}

    /// Whether it may publish no more until the broker has answered.
    fn is_committing(&self) -> bool {
        false
    }

    /// The broker answers this with a reply or by closing the connection.
    fn logout(&self) -> Request;
}

pub fn client(protocol: Protocol, plan: &Plan, identity: Identity) -> Box<dyn Client> {
    match protocol {
        Protocol::Mqtt => Box::new(mqtt::Mqtt::new(plan, identity)),
        Protocol::Amqp => Box::new(amqp::Amqp::new(plan, identity)),
        Protocol::Stomp => Box::new(stomp::Stomp::new(plan, identity)),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Publisher,
    Subscriber,
    /// Deletes the session or queue of the subscriber with the same group and index.
    Remover,
}

#[derive(Clone, Copy, Debug)]
pub struct Identity {
    pub role: Role,
    pub group: u32,
    pub index: u32,
}

impl Identity {
    /// Its MQTT client id.
    fn name(self, plan: &Plan) -> String {
        let role = if self.role == Role::Publisher { 'p' } else { 's' };
        format!("{}-{}-{role}{}", plan.name, self.group, self.index)
    }

    /// A subscriber's own queue. For a publisher or a competitor, that of its group's first subscriber.
    fn queue(self, plan: &Plan) -> String {
        let index = if self.role == Role::Publisher || plan.competing { 0 } else { self.index };
        Self { role: Role::Subscriber, index, ..self }.name(plan)
    }

    /// The levels that all of its group's topics begin with.
    fn topic_root(self, plan: &Plan, separator: char) -> String {
        format!("{}{separator}{}", plan.name, self.group)
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let role = if self.role == Role::Publisher { "publisher" } else { "subscriber" };
        write!(formatter, "{role} {} of group {}", self.index, self.group)
    }
}

/// Overwrites `digits` with the last decimal digits of `number`.
fn write_digits(digits: &mut [u8], mut number: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}
