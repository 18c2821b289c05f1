//! What is remembered about a command until the core has answered it.

use amq_protocol::protocol::AMQPClass;
use amq_protocol::types::ShortString;
use troika_broker::{ChannelId, ConsumerId};

use crate::exception::Exception;
use crate::wire::MethodId;

pub enum Reply {
    /// The confirm of the channel's next publish.
    Confirm(ChannelId),
    Channel(ChannelId, MethodId, ChannelReply),
    Connection(ConnectionReply),
}

pub enum ChannelReply {
    /// Only a refusal is written.
    Silent,
    Method(Box<AMQPClass>),
    QueueDeclared(ShortString),
    QueuePurged,
    QueueDeleted,
    /// Whether the requester behind this direct reply-to name is still there.
    RequesterProbed(ShortString),
    Got,
    Cancelled {
        consumer: ConsumerId,
        nowait: bool,
    },
    Failed(Exception),
    /// The core is done with the channel. `close_ok` if the client asked for that.
    Closed {
        close_ok: bool,
    },
}

pub enum ConnectionReply {
    LoggedIn,
    Opened,
    SecretUpdated,
    Failed(MethodId, Exception),
    Closed,
}
