//! Commands. Each is answered with [`Answer::Done`](crate::Answer) unless it says otherwise.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{
    Attach, BindingDefinition, ExchangeDefinition, Identity, Progress, QueueDefinition, QueueName,
    StreamRead, Subscription, SubscriptionTarget,
};
use crate::Message;

/// A scope for delivery tags, prefetch and errors, numbered by the front-end. It exists from its
/// first use until [`Command::CloseChannel`].
pub type ChannelId = u32;

/// Numbered by the front-end, and unique on its channel.
pub type ConsumerId = u32;

#[derive(Debug)]
pub struct Request {
    pub channel: ChannelId,
    /// Without a reply, only a refusal is reported, as [`Event::Refused`](crate::Event).
    pub wants_reply: bool,
    pub command: Command,
}

#[derive(Debug)]
pub enum Command {
    /// Does nothing. Its reply keeps its place in line and follows a sync of all that came before.
    Barrier,
    /// Sent by the connection driver once a login has been checked, and again to renew a token.
    Identify(Box<Identity>),
    /// Enters a virtual host. Only `Barrier` and `Close` work before it.
    Open(Box<Open>),
    /// Ends all that the connection holds. Replies already earned still arrive; later commands are
    /// skipped. The driver sends it for any connection that has not.
    Close,
    /// Cancels the channel's consumers and requeues what they hold. The id may then be used again.
    CloseChannel,

    /// Answers `Done`, `Unrouted` or `Rejected`.
    Publish(Publish),
    Settle(Settle),
    /// Applies every step or none, in one commit batch. Refused if a queue rejects a publish.
    Commit(Box<[TransactionStep]>),

    DeclareExchange(Box<ExchangeDefinition>),
    /// Refused unless the exchange exists.
    InspectExchange(Box<str>),
    /// Succeeds if the exchange is already gone.
    DeleteExchange {
        name: Box<str>,
        if_unused: bool,
    },
    /// Answers `Queue`.
    DeclareQueue(Box<QueueDefinition>, Declaration),
    /// Declares the queue for a `Consume` that follows. If a command is refused before that has
    /// succeeded, a queue that this one made goes again, unless it has come into use.
    DeclareForConsumer(Box<QueueDefinition>, Declaration),
    /// Answers `Queue`.
    InspectQueue(Box<QueueName>),
    /// Answers `Count`, of 0 if the queue is already gone.
    DeleteQueue {
        name: Box<QueueName>,
        if_unused: bool,
        if_empty: bool,
    },
    /// Answers `Count`.
    PurgeQueue(Box<QueueName>),
    Bind(Box<BindingDefinition>, BindOptions),
    Unbind(Box<BindingDefinition>),

    Consume(Box<Consume>),
    /// Its unacknowledged deliveries stay on the channel. Succeeds if there is no such consumer.
    Cancel(ConsumerId),
    /// Forgets the offset that a stream keeps for the user's reader of this name, if it keeps one.
    ForgetOffset {
        stream: Box<QueueName>,
        name: Box<str>,
    },
    /// Answers `Got` or `Empty`.
    Get {
        queue: Box<QueueName>,
        auto_ack: bool,
    },
    /// Answers `Peeked`, with at most `count` messages, and leaves them where they are.
    Peek {
        queue: Box<QueueName>,
        count: u32,
    },
    /// 0 means no limit.
    SetPrefetch(PrefetchScope, u32),
    /// Pauses (`false`) or resumes deliveries on the channel.
    SetFlow(bool),

    /// Starts or resumes a session, once any connection that holds it has ended. Answers
    /// `Session`. The commands below need it, and deliveries then carry packet ids. A refusal
    /// closes the connection.
    Attach(Box<Attach>),
    /// Answers `Subscribed`.
    Subscribe(Box<[Subscription]>),
    /// Answers `Unsubscribed`.
    Unsubscribe(Box<[SubscriptionTarget]>),
    /// The client's word on a run of deliveries. An unknown packet id is ignored.
    Progress {
        packet_ids: RangeInclusive<u16>,
        progress: Progress,
    },
    /// Frees the packet id of a QoS 2 publish. Answers `Done`, or `Empty` if it was not in use.
    Release {
        packet_id: u16,
    },
    /// What an orderly goodbye changes about the `Close` that follows.
    Disconnect {
        discard_will: bool,
        expiry_seconds: Option<u32>,
    },
}

#[derive(Debug)]
pub struct Open {
    pub vhost: VhostChoice,
    pub on_refusal: OnRefusal,
    /// That of the session that it will attach, for the rules that name it.
    pub client_id: Option<String>,
}

#[derive(Debug)]
pub enum VhostChoice {
    Default,
    Named(String),
    /// The default one, unless there is one of this name.
    NamedOrDefault(String),
}

/// What becomes of commands that were sent behind a refused one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnRefusal {
    Continue,
    /// The channel is closed, and its commands are skipped up to its `CloseChannel`.
    StopChannel,
    /// The connection is closed. A publish that a full queue rejects counts as refused.
    StopConnection,
}

#[derive(Debug)]
pub struct Publish {
    pub message: Message,
    pub if_unroutable: IfUnroutable,
    /// The packet id of a session's QoS 2 publish: a repeat before its `Release` is not routed.
    pub packet_id: Option<u16>,
    pub extras: Option<Box<PublishExtras>>,
}

impl Publish {
    pub fn new(message: Message) -> Self {
        Self { message, if_unroutable: IfUnroutable::Drop, packet_id: None, extras: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfUnroutable {
    Drop,
    /// Give it back as [`Event::Returned`](crate::Event), ahead of the reply.
    Return,
    /// On the default exchange: declare a durable queue of that name.
    DeclareQueue,
    /// The same, for a stream.
    DeclareStream,
}

/// What few publishes need.
#[derive(Debug, Default)]
pub struct PublishExtras {
    /// Further routing keys, spelled with dots. A queue gets one copy however many keys reach it.
    pub more_keys: Vec<String>,
    /// Keep the message, durably, and route it this much later.
    pub delay_ms: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Settle {
    /// Refused unless it is unacknowledged on the channel. A cumulative 0 means all of them.
    pub tag: u64,
    pub cumulative: bool,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ack,
    /// A message that keeps coming back rests first, and lets others pass meanwhile.
    Requeue,
    /// Back to its place at once, however often it came back, so that nothing overtakes it.
    RequeueInOrder,
    /// Back to its place as if it had never left. Only for one that no client has seen.
    Untouched,
    /// Dead-letter it if the queue says where, otherwise drop it.
    Reject,
}

#[derive(Debug)]
pub enum TransactionStep {
    Publish(Publish),
    /// If it is cumulative, its tag need only have been delivered.
    Settle(ChannelId, Settle),
    /// For clients within the process: no right guards it.
    Store(Box<StateChanges>),
}

/// Changes to durable keyed state. Its virtual host has it until it is cleared, in memory as well
/// as on disk, and [`Broker::state`](crate::Broker::state) reads it.
#[derive(Debug)]
pub struct StateChanges {
    /// Names a set of keys. It is stored with each, so keep it short.
    pub space: Arc<str>,
    /// Remove all of its keys first.
    pub clear: bool,
    /// `None` removes a key.
    pub values: Vec<(StateKey, Option<StateValue>)>,
}

pub type StateKey = Box<[u8]>;
pub type StateValue = Arc<[u8]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Declaration {
    /// An existing queue must be equivalent.
    Exact,
    /// Any existing queue of that name will do.
    IfMissing,
    /// The front-end made the name up, so it may start with `amq.`.
    Generated,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct BindOptions {
    /// If the binding is new, and on the topic exchange, give the queue the retained set.
    pub send_retained: bool,
    /// Remove the queue's other bindings.
    pub replace: bool,
}

#[derive(Debug)]
pub struct Consume {
    pub consumer: ConsumerId,
    /// What its client calls it, for an operator to see.
    pub tag: Option<Box<str>>,
    pub queue: QueueName,
    pub auto_ack: bool,
    pub exclusive: bool,
    /// Consumers of a lower priority are served only while these have no room.
    pub priority: i32,
    /// An SQL condition on properties: other messages stay in the queue, for other consumers.
    pub selector: Option<String>,
    /// Refused unless the queue is a stream. Without it, a stream is read from its next message.
    pub stream: Option<StreamRead>,
}

impl Consume {
    /// A channel's only consumer, which takes any message, shares the queue and acknowledges.
    pub fn new(queue: QueueName) -> Self {
        Self {
            consumer: 0,
            tag: None,
            queue,
            auto_ack: false,
            exclusive: false,
            priority: 0,
            selector: None,
            stream: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrefetchScope {
    /// Each consumer that starts on the channel from now on.
    NewConsumers,
    /// Those, and each that it has already.
    EveryConsumer,
    /// All of the channel's consumers together.
    Channel,
}
