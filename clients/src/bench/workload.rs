//! The named workloads.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Mqtt,
    Amqp,
    Stomp,
}

impl fmt::Display for Protocol {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Mqtt => "MQTT",
            Self::Amqp => "AMQP",
            Self::Stomp => "STOMP",
        })
    }
}

/// What a workload measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Deliveries a second.
    Throughput,
    /// The time that one message takes when it is alone.
    Latency,
    /// Connections opened and closed a second.
    Connects,
    /// What it costs the broker to hold connections.
    Idle,
}

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub name: &'static str,
    pub summary: &'static str,
    pub kind: Kind,
    pub publish_over: Protocol,
    pub consume_over: Protocol,
    /// As in MQTT. Above 0, on any protocol, messages are stored, confirmed to the publisher and acknowledged.
    pub qos: u8,
    pub shape: Shape,
}

/// The sizes of a workload. [`Overrides`](super::Overrides) describes each.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Shape {
    pub groups: u32,
    pub publishers: u32,
    pub subscribers: u32,
    pub window: u16,
    pub ahead: u32,
    pub prefetch: u16,
    pub topics: u32,
    pub body_bytes: u32,
}

impl Workload {
    pub fn named(name: &str) -> Option<Self> {
        WORKLOADS.iter().find(|workload| workload.name == name).copied()
    }

    const fn new(name: &'static str, protocol: Protocol, qos: u8, summary: &'static str) -> Self {
        let shape = Shape {
            groups: 1,
            publishers: 1,
            subscribers: 1,
            window: 0,
            ahead: 10_000,
            prefetch: 1_000,
            topics: 1_000,
            body_bytes: 100,
        };
        Self {
            name,
            summary,
            kind: Kind::Throughput,
            publish_over: protocol,
            consume_over: protocol,
            qos,
            shape,
        }
    }

    const fn kind(mut self, kind: Kind) -> Self {
        self.kind = kind;
        self
    }

    const fn consume_over(mut self, protocol: Protocol) -> Self {
        self.consume_over = protocol;
        self
    }

    const fn publishers(mut self, count: u32, window: u16) -> Self {
        self.shape.publishers = count;
        self.shape.window = window;
        self
    }

    const fn subscribers(mut self, count: u32) -> Self {
        self.shape.subscribers = count;
        self
    }

    const fn ahead(mut self, messages: u32) -> Self {
        self.shape.ahead = messages;
        self
    }

    const fn body_bytes(mut self, bytes: u32) -> Self {
        self.shape.body_bytes = bytes;
        self
    }
}

pub const WORKLOADS: &[Workload] = {
    use Protocol::{Amqp, Mqtt, Stomp};
    &[
        Workload::new("mqtt-q0", Mqtt, 0, "QoS 0 to one wildcard subscriber"),
        Workload::new("mqtt-q0-fanout", Mqtt, 0, "QoS 0 to many subscribers")
            .subscribers(100)
            .ahead(500),
        Workload::new("mqtt-q1", Mqtt, 1, "QoS 1 into a persistent session")
            .publishers(10, 100)
            .ahead(2_000),
        Workload::new("mqtt-q1-fanout", Mqtt, 1, "QoS 1 into many persistent sessions")
            .publishers(1, 100)
            .subscribers(100)
            .ahead(500),
        Workload::new("mqtt-q2", Mqtt, 2, "QoS 2 into a persistent session")
            .publishers(50, 20)
            .ahead(1_000),
        Workload::new(
            "mqtt-q1-sensors",
            Mqtt,
            1,
            "QoS 1 from many publishers that each wait for every PUBACK",
        )
        .publishers(500, 1)
        .ahead(1_000),
        Workload::new("amqp-transient", Amqp, 0, "A durable queue with neither confirms nor acks"),
        Workload::new("amqp-durable", Amqp, 1, "Persistent messages, confirms and cumulative acks")
            .publishers(1, 1_000)
            .ahead(2_000),
        Workload::new("amqp-durable-16k", Amqp, 1, "As amqp-durable, with 16 KiB bodies")
            .publishers(1, 200)
            .ahead(400)
            .body_bytes(16 * 1024),
        Workload::new("stomp-transient", Stomp, 0, "A queue with neither receipts nor acks"),
        Workload::new(
            "stomp-durable",
            Stomp,
            1,
            "Persistent messages, receipts and individual acks",
        )
        .publishers(1, 1_000)
        .ahead(2_000),
        Workload::new(
            "mqtt-to-amqp",
            Mqtt,
            1,
            "As mqtt-q1, into a durable queue bound to amq.topic",
        )
        .consume_over(Amqp)
        .publishers(10, 100)
        .ahead(2_000),
        Workload::new("latency-mqtt-q0", Mqtt, 0, "One QoS 0 message at a time")
            .kind(Kind::Latency)
            .ahead(1),
        Workload::new("latency-amqp-durable", Amqp, 1, "One confirmed message at a time")
            .kind(Kind::Latency)
            .publishers(1, 1)
            .ahead(1),
        Workload::new(
            "mqtt-connects",
            Mqtt,
            0,
            "Connect and disconnect, --publishers clients at a time",
        )
        .kind(Kind::Connects)
        .publishers(32, 0),
        Workload::new(
            "mqtt-idle",
            Mqtt,
            0,
            "Hold --subscribers idle connections, each subscribed to its own topic",
        )
        .kind(Kind::Idle)
        .subscribers(10_000),
    ]
};
