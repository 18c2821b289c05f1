//! What one client, or all of them together, may ask of the broker.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The largest body.
    pub message_bytes: usize,
    /// The largest frame from a client that has not logged in.
    pub bytes_before_login: usize,
    pub login_seconds: u64,
    /// Headers or user properties on one message.
    pub headers: usize,
    /// How deeply tables and arrays may nest in AMQP headers and arguments. Above 64 it means 64.
    pub table_depth: usize,
    /// Levels in a topic or a pattern.
    pub topic_depth: usize,
    /// Subscriptions and consumers on one connection or session, and bindings to one destination.
    pub subscriptions: usize,
    /// The arguments of one binding or exchange.
    pub argument_bytes: usize,
    /// AMQP channels on one connection.
    pub channels: u16,
    /// What the open transactions of one connection may hold.
    pub transaction_bytes: usize,
    pub connections: usize,
    /// Pipelines in one virtual host, and also its tables.
    pub pipelines: usize,
    /// The windows and aggregates of one pipeline.
    pub pipeline_state_bytes: usize,
    /// The CSV text of all the tables in one virtual host.
    pub table_bytes: usize,
    /// These four are for each user who is no administrator and has no limit of its own.
    pub user_connections: Option<u64>,
    pub user_queues: Option<u64>,
    pub user_publishes_per_second: Option<u64>,
    pub user_stored_bytes: Option<u64>,
    pub vhost_stored_bytes: Option<u64>,
    /// Publishers are held back above this. Unset, it follows the machine or the container.
    pub memory_bytes: Option<u64>,
    /// As free space nears this, publishers are held back, those of the largest backlogs first.
    pub free_disk_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 128 << 20,
            bytes_before_login: 256 << 10,
            login_seconds: 10,
            headers: 1_000,
            table_depth: 32,
            topic_depth: 128,
            subscriptions: 100_000,
            argument_bytes: 4 << 10,
            channels: 2_047,
            transaction_bytes: 256 << 20,
            connections: 1_000_000,
            pipelines: 256,
            pipeline_state_bytes: 512 << 20,
            table_bytes: 64 << 20,
            user_connections: None,
            user_queues: None,
            user_publishes_per_second: None,
            user_stored_bytes: None,
            vhost_stored_bytes: None,
            memory_bytes: None,
            free_disk_bytes: 128 << 20,
        }
    }
}
