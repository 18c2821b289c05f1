//! Copies of what the core holds, for an operator to look at. Times are milliseconds since 1970.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;

use troika_config::Policy;

use super::{
    BindingDefinition, ChannelId, Counters, ExchangeDefinition, Parting, QueueName, QueueSettings,
    Steps, SubscriptionTarget,
};
use crate::{Message, Qos};

/// What can be read without walking anything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    pub time: u64,
    pub uptime_ms: u64,
    pub counters: Counters,
    /// Read from and written to clients' sockets.
    pub traffic_bytes: (u64, u64),
    /// Deliveries that lost something to their consumer's protocol.
    pub inexpressible: u64,
    pub memory_bytes: u64,
    pub memory_limit_bytes: u64,
    pub free_disk_bytes: u64,
    pub is_short_of_memory: bool,
    pub is_short_of_disk: bool,
    pub is_shutting_down: bool,
}

/// What a virtual host holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub connections: u64,
    pub blocked_connections: u64,
    pub channels: u64,
    pub consumers: u64,
    pub exchanges: u64,
    /// Those with public names. Messages are counted in queues of every kind.
    pub queues: u64,
    pub sessions: u64,
    pub retained: u64,
    pub ready: u64,
    pub unacked: u64,
    pub body_bytes: u64,
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            connections: a.connections + b.connections,
            blocked_connections: a.blocked_connections + b.blocked_connections,
            channels: a.channels + b.channels,
            consumers: a.consumers + b.consumers,
            exchanges: a.exchanges + b.exchanges,
            queues: a.queues + b.queues,
            sessions: a.sessions + b.sessions,
            retained: a.retained + b.retained,
            ready: a.ready + b.ready,
            unacked: a.unacked + b.unacked,
            body_bytes: a.body_bytes + b.body_bytes,
        })
    }
}

/// The whole broker at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub status: Status,
    pub totals: Totals,
}

/// Counts, and how fast each grew between the last two samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Meter {
    pub counts: Steps,
    pub rates: Steps<f64>,
}

#[derive(Clone, Debug)]
pub struct QueueView {
    pub vhost: String,
    pub name: QueueName,
    pub durable: bool,
    pub auto_delete: bool,
    pub is_exclusive: bool,
    pub declared: Arc<QueueSettings>,
    pub policy: Option<Arc<PolicyView>>,
    pub consumers: usize,
    /// Some consumer has room for more.
    pub has_ready_consumer: bool,
    pub ready: u64,
    pub unacked: u64,
    pub ready_bytes: u64,
    pub unacked_bytes: u64,
    pub memory_bytes: usize,
    /// About how much of its messages is in memory.
    pub resident_bytes: u64,
    /// Those that a stream holds.
    pub offsets: Option<Range<u64>>,
    /// The `timestamp` of its oldest message, in seconds. [`Broker::date_heads`] fills it in.
    ///
    /// [`Broker::date_heads`]: crate::Broker::date_heads
    pub head_timestamp: Option<u64>,
    pub meter: Meter,
}

#[derive(Clone, Debug)]
pub struct ExchangeView {
    pub vhost: String,
    pub definition: ExchangeDefinition,
    pub meter: Meter,
}

#[derive(Clone, Debug)]
pub struct BindingView {
    pub vhost: String,
    pub definition: BindingDefinition,
    pub is_durable: bool,
}

#[derive(Clone, Debug)]
pub struct PolicyView {
    pub name: String,
    pub policy: Policy,
    /// Otherwise it comes from the settings.
    pub is_stored: bool,
}

/// Who is, or was, on the other end of a socket.
#[derive(Clone, Debug)]
pub struct ClientView {
    /// No other connection of this run has it.
    pub serial: u64,
    pub protocol: &'static str,
    pub address: SocketAddr,
    pub user: Option<String>,
    /// Unset if it never got in.
    pub vhost: Option<String>,
    /// Its client id, or the name that it gave its connection.
    pub name: Option<String>,
    pub connected_at: u64,
}

#[derive(Clone, Debug)]
pub struct ConnectionView {
    pub client: ClientView,
    pub is_blocked: bool,
    pub channels: usize,
    pub consumers: usize,
}

#[derive(Clone, Debug)]
pub struct ChannelView {
    pub client: ClientView,
    pub id: ChannelId,
    pub consumers: usize,
    pub unacked: usize,
    pub prefetch: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct ConsumerView {
    pub client: ClientView,
    pub channel: ChannelId,
    pub tag: String,
    pub queue: QueueName,
    pub must_ack: bool,
    pub is_exclusive: bool,
    /// Otherwise it stands by for a single active consumer.
    pub is_active: bool,
    pub prefetch: Option<u32>,
    pub unacked: u32,
}

/// When and why a connection ended.
#[derive(Clone, Debug)]
pub struct Departure {
    pub time: u64,
    pub parting: Parting,
    pub reason: Cow<'static, str>,
}

#[derive(Clone, Debug)]
pub struct SessionView {
    pub queue: QueueView,
    pub client: Option<ClientView>,
    pub expiry_seconds: u32,
    pub subscriptions: usize,
    pub departure: Option<Departure>,
}

#[derive(Clone, Debug)]
pub struct SubscriptionView {
    pub vhost: String,
    /// A session, or the queue behind a subscription to a topic.
    pub owner: QueueName,
    pub target: SubscriptionTarget,
    pub max_qos: Qos,
}

/// Where a message would go.
#[derive(Clone, Debug)]
pub struct Routing {
    /// The first of the queues.
    pub queues: Vec<QueueView>,
    pub total: usize,
    pub is_delayed: bool,
}

/// One level of the tree of topics.
#[derive(Clone, Debug, Default)]
pub struct TopicLevel {
    pub watching_since: u64,
    /// Some live topics were not kept.
    pub is_full: bool,
    pub has_more: bool,
    pub children: Vec<TopicView>,
}

#[derive(Clone, Debug, Default)]
pub struct TopicView {
    /// Spelled with slashes.
    pub topic: String,
    pub has_children: bool,
    pub retained: Option<Message>,
    pub live: Option<LiveValue>,
}

/// The last message that was published to a topic while someone watched.
#[derive(Clone, Debug)]
pub struct LiveValue {
    /// A long body is cut short.
    pub message: Message,
    pub body_bytes: usize,
    pub time: u64,
    /// How many there were.
    pub count: u64,
}
