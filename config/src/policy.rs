//! Queue settings that an operator gives by name, without redeclaring the queues.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What a policy's definition may hold.
pub const DEFINITION_KEYS: [&str; 9] = [
    "dead-letter-exchange",
    "dead-letter-routing-key",
    "delivery-limit",
    "expires",
    "max-length",
    "max-length-bytes",
    "message-ttl",
    "max-age",
    "overflow",
];

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// A regular expression, looked for in the queue's name or the session's client id.
    pub pattern: String,
    /// Unset, it holds in every virtual host.
    pub vhost: Option<String>,
    #[serde(default, deserialize_with = "crate::keyword::any_case")]
    pub apply_to: PolicyTarget,
    /// Of the policies that match a queue, only the one with the highest priority counts.
    #[serde(default)]
    pub priority: i32,
    /// Queue arguments without their `x-`, such as `max-length`.
    pub definition: BTreeMap<String, PolicyValue>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PolicyTarget {
    #[default]
    All,
    /// Queues that clients name.
    Queues,
    /// MQTT sessions and share groups.
    Sessions,
    /// STOMP subscriptions to topics.
    Subscriptions,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a whole number or text")]
pub enum PolicyValue {
    Number(i64),
    Text(String),
}
