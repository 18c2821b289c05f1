//! The shape of `definitions.json`, with what Troika adds to it.

use std::collections::BTreeMap;
use std::ops::Not;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value};
use troika_config::Secret;

use crate::users::Tags;

pub const RABBITMQ_HASHES: [(&str, &str); 2] = [
    ("rabbit_password_hashing_sha256", "$rabbitmq-sha256$"),
    ("rabbit_password_hashing_sha512", "$rabbitmq-sha512$"),
];
/// The algorithm of a hash that names its own.
pub const OWN_HASH: &str = "troika";
const LISTS: [&str; 13] = [
    "users",
    "vhosts",
    "permissions",
    "topic_permissions",
    "tag_permissions",
    "topic_rules",
    "policies",
    "exchanges",
    "queues",
    "bindings",
    "tables",
    "pipelines",
    "parameters",
];

pub type Fields = Map<String, Value>;

#[derive(Default, Deserialize, Serialize)]
#[serde(default, expecting = "an object of definitions")]
pub struct Document {
    /// Only in Troika's own exports, whose rights and policies need no translation.
    pub troika_version: Option<String>,
    /// In an export of one virtual host, whose entries name none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_vhost_name: Option<String>,
    pub users: Vec<User>,
    pub vhosts: Vec<Vhost>,
    pub permissions: Vec<Permission>,
    pub topic_permissions: Vec<TopicPermission>,
    pub tag_permissions: Vec<Permission>,
    pub topic_rules: Vec<TopicRules>,
    pub policies: Vec<Policy>,
    pub exchanges: Vec<Exchange>,
    pub queues: Vec<Queue>,
    pub bindings: Vec<Binding>,
    pub tables: Vec<Table>,
    pub pipelines: Vec<Pipeline>,
    pub parameters: Vec<Parameter>,
    pub global_parameters: Vec<Parameter>,
    /// The keys of lists that are not known here.
    #[serde(skip)]
    pub unknown: Vec<String>,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let explain = |cause| format!("not a file of definitions: {cause}");
        let all: BTreeMap<String, Value> = serde_json::from_str(text).map_err(explain)?;
        let mut document: Self = serde_json::from_str(text).map_err(explain)?;
        let letters = |key: &str| key.to_lowercase().replace(|c: char| !c.is_alphabetic(), "");
        for (key, value) in all.iter().filter(|(key, _)| !LISTS.contains(&key.as_str())) {
            // To pass over a misspelt list of restrictions would widen rights.
            if let Some(known) = LISTS.iter().find(|known| letters(known) == letters(key)) {
                return Err(format!("the key {key:?} must be written {known:?}"));
            }
            if key != "global_parameters" && value[0].is_object() {
                document.unknown.push(key.clone());
            }
        }
        if !LISTS.iter().any(|key| all.contains_key(*key)) {
            return Err("not a file of definitions: it lists no users, queues or the like".into());
        }
        Ok(document)
    }
}

#[derive(Deserialize, Serialize)]
pub struct User {
    pub name: String,
    #[serde(skip_serializing)]
    pub password: Option<Secret>,
    pub password_hash: Option<String>,
    pub hashing_algorithm: Option<String>,
    #[serde(default, deserialize_with = "Tags::read")]
    pub tags: Vec<String>,
    #[serde(default, deserialize_with = "fields")]
    pub limits: Fields,
}

#[derive(Deserialize, Serialize)]
pub struct Vhost {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored_bytes: Option<u64>,
}

#[derive(Deserialize, Serialize)]
pub struct Permission {
    #[serde(flatten)]
    pub grantee: Grantee,
    pub vhost: String,
    pub configure: String,
    pub write: String,
    pub read: String,
    /// Every permission in one of RabbitMQ's files does.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub needs_amq_default: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "a right needs a \"user\" or a \"tag\"")]
pub enum Grantee {
    User { user: String },
    Tag { tag: String },
}

#[derive(Deserialize, Serialize)]
pub struct TopicPermission {
    pub user: String,
    pub vhost: String,
    pub exchange: String,
    pub write: String,
    pub read: String,
}

/// Every list must be there, so that a misspelt denial is noticed.
#[derive(Deserialize, Serialize)]
pub struct TopicRules {
    #[serde(flatten)]
    pub grantee: Grantee,
    pub vhost: String,
    pub publish: Vec<String>,
    pub subscribe: Vec<String>,
    pub deny_publish: Vec<String>,
    pub deny_subscribe: Vec<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub needs_permission: bool,
}

#[derive(Deserialize, Serialize)]
pub struct Policy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vhost: Option<String>,
    pub name: String,
    pub pattern: String,
    #[serde(rename = "apply-to", alias = "apply_to")]
    pub apply_to: Option<String>,
    #[serde(default)]
    pub priority: i32,
    #[serde(deserialize_with = "fields")]
    pub definition: Fields,
}

#[derive(Deserialize, Serialize)]
pub struct Exchange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vhost: Option<String>,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub durable: Option<bool>,
    #[serde(default)]
    pub auto_delete: bool,
    #[serde(default)]
    pub internal: bool,
    #[serde(default, deserialize_with = "fields")]
    pub arguments: Fields,
}

#[derive(Deserialize, Serialize)]
pub struct Queue {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vhost: Option<String>,
    pub name: String,
    pub durable: Option<bool>,
    #[serde(default)]
    pub auto_delete: bool,
    #[serde(default, deserialize_with = "fields")]
    pub arguments: Fields,
}

#[derive(Deserialize, Serialize)]
pub struct Binding {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vhost: Option<String>,
    pub source: String,
    pub destination: String,
    pub destination_type: DestinationType,
    #[serde(default)]
    pub routing_key: String,
    #[serde(default, deserialize_with = "fields")]
    pub arguments: Fields,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// It carries only what this user may read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DestinationType {
    Queue,
    Exchange,
}

#[derive(Deserialize, Serialize)]
pub struct Table {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vhost: Option<String>,
    pub name: String,
    pub csv: String,
}

/// To pass over a misspelt `user` would widen its rights.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Pipeline {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vhost: Option<String>,
    pub name: String,
    pub sql: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_topic: Option<String>,
    /// It has this user's rights, or else all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Parameter {
    pub name: String,
    pub component: Option<String>,
    pub vhost: Option<String>,
}

/// Older versions write an empty object as an empty list.
fn fields<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Fields, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Object(fields) => Ok(fields),
        Value::Null => Ok(Fields::new()),
        Value::Array(items) if items.is_empty() => Ok(Fields::new()),
        _ => Err(de::Error::custom("expected an object")),
    }
}
