//! The way that a workload's messages take: what is declared, what is published, and what is consumed.

use crate::bench::plan::{Mode, Plan};
use crate::bench::protocols::{Identity, Request, Role};
use crate::bench::workload::Feature;
use crate::codec::amqp::*;

/// The tag of the consumer that turns messages into dead letters.
pub const REJECTING_CONSUMER: &str = "reject";

const PRIORITIES: u32 = 10;
/// Longer than any message waits.
const TIME_TO_LIVE_MS: i32 = 3_600_000;
const DELAY_MS: i32 = 50;
const HEADER_BINDINGS: i32 = 20;

const HAS_HEADERS: u16 = 0x2000;
const HAS_DELIVERY_MODE: u16 = 0x1000;
const HAS_PRIORITY: u16 = 0x0800;
const HAS_EXPIRATION: u16 = 0x0100;
const PERSISTENT: u8 = 2;

pub struct Route<'a> {
    plan: &'a Plan,
    identity: Identity,
    feature: Option<Feature>,
    /// The name of the subscriber's queue, and the start of any other name.
    name: String,
}

impl<'a> Route<'a> {
    pub fn new(plan: &'a Plan, identity: Identity) -> Self {
        Self { plan, identity, feature: plan.workload.feature, name: identity.queue(plan) }
    }

    pub fn prepare(&self) -> Vec<Request> {
        let mut requests = vec![method(CHANNEL_OPEN, &[&[0]])];
        match self.identity.role {
            Role::Publisher if self.feature == Some(Feature::Transactions) => {
                requests.push(method(TX_SELECT, &[]));
            }
            Role::Publisher => {
                requests.extend(self.is_durable().then(|| method(CONFIRM_SELECT, &[&[0]])));
            }
            Role::Subscriber => {
                requests.extend(self.declarations());
                requests.extend(self.bindings());
                let prefetch = self.plan.shape.prefetch.to_be_bytes();
                requests.extend(
                    self.is_durable().then(|| method(BASIC_QOS, &[&[0; 4], &prefetch, &[0]])),
                );
                if self.plan.mode.is_live() {
                    requests.extend(self.consumers());
                }
            }
            Role::Remover => {
                let delete = |kind, name| method(kind, &[RESERVED, &short_string(name), &[0]]);
                let queues: Vec<_> = self.first_queue().into_iter().chain(self.queues()).collect();
                requests.extend(queues.iter().map(|queue| delete(QUEUE_DELETE, queue)));
                if self.feature == Some(Feature::DelayedExchange) {
                    requests.push(delete(EXCHANGE_DELETE, &self.name));
                }
            }
        }
        requests
    }

    /// Starts the consumers that [`prepare`](Self::prepare) cannot, because messages are already waiting.
    pub fn consume_backlog(&self) -> Vec<u8> {
        if self.plan.mode.is_live() { Vec::new() } else { self.consumers().concat() }
    }

    /// The method and header frames of a publish, for each queue in turn.
    pub fn templates(&self) -> Vec<Vec<u8>> {
        let (exchange, keys) = match self.feature {
            Some(Feature::DelayedExchange) => (self.name.as_str(), self.queues()),
            Some(Feature::HeadersExchange) => ("amq.headers", self.queues()),
            _ if self.plan.uses_topics() => {
                ("amq.topic", vec![self.identity.topic_root(self.plan, '.')])
            }
            _ => ("", self.first_queue().map_or_else(|| self.queues(), |queue| vec![queue])),
        };
        let body_bytes = u64::from(self.plan.shape.body_bytes).to_be_bytes();
        let header =
            [&BASIC_CLASS.to_be_bytes(), RESERVED, &body_bytes, &self.properties()].concat();
        let template = |key: &String| {
            let route = [exchange, key].map(short_string).concat();
            let mut frames = method(BASIC_PUBLISH, &[RESERVED, &route, &[0]]);
            write_frame(HEADER_FRAME, CHANNEL, &mut frames, |out| out.extend(&header));
            frames
        };
        keys.iter().map(template).collect()
    }

    fn properties(&self) -> Vec<u8> {
        let (flags, before, after) = match self.feature {
            _ if !self.is_durable() => return vec![0, 0],
            // One priority for each publisher, so that its messages still keep their order.
            Some(Feature::Priorities) => {
                (HAS_PRIORITY, vec![], vec![(self.identity.index % PRIORITIES) as u8])
            }
            Some(Feature::TimeToLive) => {
                (HAS_EXPIRATION, vec![], short_string(&(TIME_TO_LIVE_MS / 2).to_string()))
            }
            Some(Feature::DelayedExchange) => {
                (HAS_HEADERS, table(&[integer_field("x-delay", DELAY_MS)]), vec![])
            }
            Some(Feature::HeadersExchange) => {
                (HAS_HEADERS, self.headers(text_field("format", "raw"), HEADER_BINDINGS), vec![])
            }
            _ => (0, vec![], vec![]),
        };
        [&(flags | HAS_DELIVERY_MODE).to_be_bytes()[..], &before, &[PERSISTENT], &after].concat()
    }

    fn headers(&self, first: Vec<u8>, region: i32) -> Vec<u8> {
        table(&[first, text_field("queue", &self.name), integer_field("region", region)])
    }

    fn declarations(&self) -> Vec<Request> {
        let flags = if let Mode::Drain(_) = self.plan.mode { PASSIVE } else { DURABLE };
        let declare = |queue: &str, arguments: &[Vec<u8>]| {
            method(QUEUE_DECLARE, &[RESERVED, &short_string(queue), &[flags], &table(arguments)])
        };
        let arguments = match self.feature {
            Some(Feature::Priorities) => {
                vec![integer_field("x-max-priority", PRIORITIES as i32 - 1)]
            }
            Some(Feature::TimeToLive) => vec![integer_field("x-message-ttl", TIME_TO_LIVE_MS)],
            Some(Feature::Stream) => vec![text_field("x-queue-type", "stream")],
            _ => vec![],
        };
        let mut requests: Vec<_> =
            self.queues().iter().map(|queue| declare(queue, &arguments)).collect();
        if let Some(queue) = self.first_queue() {
            let mut arguments = vec![
                text_field("x-dead-letter-exchange", ""),
                text_field("x-dead-letter-routing-key", &self.name),
            ];
            if self.feature == Some(Feature::DelayByExpiry) {
                arguments.push(integer_field("x-message-ttl", DELAY_MS));
            }
            requests.push(declare(&queue, &arguments));
        }
        if self.feature == Some(Feature::DelayedExchange) {
            let names = [&self.name, "x-delayed-message"].map(short_string).concat();
            let arguments = table(&[text_field("x-delayed-type", "direct")]);
            requests.push(method(EXCHANGE_DECLARE, &[RESERVED, &names, &[flags], &arguments]));
        }
        requests
    }

    fn bindings(&self) -> Vec<Request> {
        let bind = |exchange: &str, key: &str, arguments: &[u8]| {
            let names = [&self.name, exchange, key].map(short_string).concat();
            method(QUEUE_BIND, &[RESERVED, &names, &[0], arguments])
        };
        match self.feature {
            Some(Feature::DelayedExchange) => vec![bind(&self.name, &self.name, EMPTY_TABLE)],
            Some(Feature::HeadersExchange) => (1..=HEADER_BINDINGS)
                .map(|region| self.headers(text_field("x-match", "all"), region))
                .map(|arguments| bind("amq.headers", "", &arguments))
                .collect(),
            _ if self.plan.uses_topics() => {
                let pattern = format!("{}.#", self.identity.topic_root(self.plan, '.'));
                vec![bind("amq.topic", &pattern, EMPTY_TABLE)]
            }
            _ => vec![],
        }
    }

    fn consumers(&self) -> Vec<Request> {
        let flags = if self.is_durable() { 0 } else { NO_ACK };
        let is_stream = self.feature == Some(Feature::Stream);
        let arguments = table(is_stream.then(|| text_field("x-stream-offset", "first")).as_slice());
        let consume = |queue: &str, tag: &str| {
            let names = [queue, tag].map(short_string).concat();
            method(BASIC_CONSUME, &[RESERVED, &names, &[flags], &arguments])
        };
        let rejected = self.first_queue().filter(|_| self.feature == Some(Feature::DeadLetters));
        let rejecting = rejected.map(|queue| consume(&queue, REJECTING_CONSUMER));
        self.queues().iter().map(|queue| consume(queue, "")).chain(rejecting).collect()
    }

    /// The queues whose deliveries count.
    fn queues(&self) -> Vec<String> {
        match self.plan.shape.queues {
            1 => vec![self.name.clone()],
            count => (0..count).map(|number| format!("{}-{number}", self.name)).collect(),
        }
    }

    /// The queue that messages enter first, if they leave it as dead letters.
    fn first_queue(&self) -> Option<String> {
        matches!(self.feature, Some(Feature::DeadLetters | Feature::DelayByExpiry))
            .then(|| format!("{}-first", self.name))
    }

    fn is_durable(&self) -> bool {
        self.plan.workload.qos > 0
    }
}
