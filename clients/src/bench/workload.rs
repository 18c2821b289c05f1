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

/// Something more than a plain queue, which every message of an AMQP workload passes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Priorities,
    TimeToLive,
    DeadLetters,
    DelayedExchange,
    /// The way to delay where there is no delayed exchange: expire from one queue into another.
    DelayByExpiry,
    HeadersExchange,
    Transactions,
    Stream,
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
    pub feature: Option<Feature>,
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
    pub queues: u32,
    pub body_bytes: u32,
}

impl Workload {
    pub(super) fn named(name: &str) -> Option<Self> {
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
            queues: 1,
            body_bytes: 100,
        };
        Self {
            name,
            summary,
            kind: Kind::Throughput,
            publish_over: protocol,
            consume_over: protocol,
            qos,
            feature: None,
            shape,
        }
    }

    /// In the shape of `amqp-durable`.
    const fn amqp(name: &'static str, feature: Option<Feature>, summary: &'static str) -> Self {
        Self { feature, ..Self::new(name, Protocol::Amqp, 1, summary) }
            .publishers(1, 1_000)
            .ahead(2_000)
    }

    const fn prefetch(mut self, messages: u16) -> Self {
        self.shape.prefetch = messages;
        self
    }

    const fn queues(mut self, count: u32) -> Self {
        self.shape.queues = count;
        self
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

/// Messages spend their delay inside the loop, so this allows 2 M a second.
const DELAYED_AHEAD: u32 = 100_000;

pub const WORKLOADS: &[Workload] = {
    use Feature::*;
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
        Workload::amqp("amqp-durable", None, "Persistent messages, confirms and cumulative acks"),
        Workload::amqp("amqp-durable-16k", None, "As amqp-durable, with 16 KiB bodies")
            .publishers(1, 200)
            .ahead(400)
            .body_bytes(16 * 1024),
        Workload::amqp(
            "amqp-priorities",
            Some(Priorities),
            "A priority queue, and a publisher for each of ten priorities",
        )
        .publishers(10, 100)
        .prefetch(500),
        Workload::amqp(
            "amqp-ttl",
            Some(TimeToLive),
            "A time to live on the queue and on each message, which none reaches",
        ),
        Workload::amqp(
            "amqp-dead-letter",
            Some(DeadLetters),
            "Each message is rejected, then consumed from a dead-letter queue",
        ),
        Workload::amqp(
            "amqp-delayed",
            Some(DelayedExchange),
            "A delay of 50 ms in an x-delayed-message exchange",
        )
        .ahead(DELAYED_AHEAD),
        Workload::amqp(
            "amqp-delayed-by-ttl",
            Some(DelayByExpiry),
            "A delay of 50 ms in a queue that dead-letters what expires",
        )
        .ahead(DELAYED_AHEAD),
        Workload::amqp(
            "amqp-headers",
            Some(HeadersExchange),
            "A headers exchange with 20 bindings, of which one matches",
        ),
        Workload::amqp(
            "amqp-transactions",
            Some(Transactions),
            "Each publisher commits --window messages at a time",
        )
        .publishers(10, 100),
        Workload::amqp(
            "amqp-stream",
            Some(Stream),
            "As amqp-durable, through a stream; --drain replays it",
        ),
        Workload::amqp("amqp-many-queues", None, "As amqp-durable, over 10,000 queues in turn")
            .queues(10_000),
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
