//! A user's tags and limits as JSON has them, in the API and in definitions alike.

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use troika_broker::UserLimits;

/// Older versions of RabbitMQ, and many tools, join them with commas.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of tags, or tags between commas")]
pub(crate) enum Tags {
    List(Vec<String>),
    Joined(String),
}

impl Tags {
    pub fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
        Self::deserialize(deserializer).map(Self::into_list)
    }

    pub fn into_list(self) -> Vec<String> {
        let mut tags = match self {
            Self::List(tags) => tags,
            Self::Joined(text) => text.split(',').map(|tag| tag.trim().into()).collect(),
        };
        tags.retain(|tag| !tag.is_empty());
        tags
    }
}

/// Each limit with its key.
pub(crate) fn named_limits(limits: &mut UserLimits) -> [(&'static str, &mut Option<u64>); 4] {
    [
        ("max-connections", &mut limits.connections),
        ("max-queues", &mut limits.queues),
        ("max-publishes-per-second", &mut limits.publishes_per_second),
        ("max-stored-bytes", &mut limits.stored_bytes),
    ]
}

/// Those that are set.
pub(crate) fn limits_to_json(mut limits: UserLimits) -> Map<String, Value> {
    let named = named_limits(&mut limits).into_iter();
    named.filter_map(|(key, limit)| Some((key.into(), (*limit)?.into()))).collect()
}
