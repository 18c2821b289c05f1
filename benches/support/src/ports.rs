//! The loopback ports that a broker may use.

use troika_clients::bench::Protocol;

#[derive(Clone, Copy)]
pub struct Ports {
    pub mqtt: u16,
    pub amqp: u16,
    pub stomp: u16,
    pub http: u16,
    /// For a listener that the broker cannot do without: NATS's own protocol, Erlang's distribution.
    pub native: u16,
    pub epmd: u16,
}

impl Ports {
    pub fn starting_at(base: u16) -> Self {
        Self {
            mqtt: base,
            amqp: base + 1,
            stomp: base + 2,
            http: base + 3,
            native: base + 4,
            epmd: base + 5,
        }
    }

    pub fn of(self, protocol: Protocol) -> u16 {
        match protocol {
            Protocol::Mqtt => self.mqtt,
            Protocol::Amqp => self.amqp,
            Protocol::Stomp => self.stomp,
        }
    }
}

pub fn loopback(port: u16) -> String {
    format!("127.0.0.1:{port}")
}
