//! A message that a caller wrote as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use troika_broker::{
    Address, Envelope, Message, Properties, Publish, PublishExtras, Qos, Spelling, TOPIC_EXCHANGE,
    Table, Value,
};

use super::checks::{check_name, check_topic, checked_table};
use super::json::Object;
use super::message::{Encoding, PERSISTENT};
use super::{Caller, Error};

/// No dialect has this id, so the properties are still read as the core's. It keeps a caller's
/// message from passing for one that the core wrote, such as a dead letter.
const CALLERS_ORIGIN: u8 = u8::MAX;

#[derive(Deserialize)]
pub(super) struct Draft {
    routing_key: Option<String>,
    topic: Option<String>,
    pub payload: Option<String>,
    #[serde(default)]
    payload_encoding: Encoding,
    #[serde(default)]
    properties: DraftProperties,
    #[serde(default)]
    retain: bool,
    qos: Option<u8>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DraftProperties {
    headers: Object,
    content_type: Option<String>,
    content_encoding: Option<String>,
    correlation_id: Option<String>,
    reply_to: Option<String>,
    message_id: Option<String>,
    timestamp: Option<u64>,
    #[serde(rename = "type")]
    kind: Option<String>,
    user_id: Option<String>,
    app_id: Option<String>,
    priority: Option<u8>,
    delivery_mode: Option<u8>,
    expiration: Option<String>,
}

impl Draft {
    /// Holds it to the limits that every front-end does.
    pub fn into_publish(self, caller: &Caller, exchange: &str) -> Result<Publish, Error> {
        check_name("an exchange's name", exchange)?;
        let (key, spelling) = match (&self.routing_key, &self.topic) {
            (Some(key), None) => {
                check_name("a routing key", key).map(|()| (key, Spelling::Dots))?
            }
            (None, Some(topic)) => check_topic(topic).map(|()| (topic, Spelling::Slashes))?,
            _ => return Err(Error::bad_request("give either routing_key or topic")),
        };
        if (self.retain || self.topic.is_some()) && exchange != TOPIC_EXCHANGE {
            return Err(Error::bad_request(format!("topic and retain need {TOPIC_EXCHANGE}")));
        }
        let payload = self.payload.unwrap_or_default();
        let body = match self.payload_encoding {
            Encoding::Auto => payload.into_bytes(),
            Encoding::Base64 => BASE64_STANDARD
                .decode(payload)
                .map_err(|cause| Error::bad_request(format!("payload is not Base64: {cause}")))?,
        };
        let limit = caller.broker().settings().limits.message_bytes;
        if body.len() > limit {
            let reason = format!("payload has more than {limit} bytes (limits.message_bytes)");
            return Err(Error::bad_request(reason));
        }
        let time_to_live_ms = self.properties.expiration.as_deref().map(str::parse).transpose();
        let mut properties = self.properties.checked(caller)?;
        let envelope = Envelope {
            exchange: exchange.as_bytes(),
            key: key.as_bytes(),
            spelling,
            qos: Qos::from_level(self.qos.unwrap_or(1))
                .ok_or_else(|| Error::bad_request("qos is 0, 1 or 2"))?,
            retain: self.retain,
            priority: properties.priority.unwrap_or(0),
            time_to_live_ms: time_to_live_ms
                .map_err(|_| Error::bad_request("expiration is a number of milliseconds"))?,
            ..Envelope::default()
        };
        let more_keys = take_more_keys(&mut properties.headers);
        let head = Message::with_properties(&envelope, &properties, b"");
        let message = Message::new(&Envelope { origin: CALLERS_ORIGIN, ..head.envelope() }, &body);
        Ok(Publish {
            extras: (!more_keys.is_empty())
                .then(|| Box::new(PublishExtras { more_keys, delay_ms: 0 })),
            ..Publish::new(message)
        })
    }
}

impl DraftProperties {
    fn checked(self, caller: &Caller) -> Result<Properties, Error> {
        if self.user_id.as_ref().is_some_and(|user| user != caller.user()) {
            return Err(Error::forbidden("user_id must be the name of the user who logged in"));
        }
        Ok(Properties {
            headers: checked_table(caller, &self.headers)?,
            content_type: self.content_type,
            content_encoding: self.content_encoding,
            correlation_id: self.correlation_id.map(String::into_bytes),
            reply_to: self.reply_to.map(Address::from_name),
            message_id: self.message_id,
            timestamp: self.timestamp,
            kind: self.kind,
            user_id: self.user_id,
            app_id: self.app_id,
            priority: self.priority,
            persistent: self.delivery_mode.map(|mode| mode == PERSISTENT),
            ..Properties::default()
        })
    }
}

/// The keys in `CC` and `BCC`. Consumers do not see the latter.
fn take_more_keys(headers: &mut Table) -> Vec<String> {
    let lists = ["CC", "BCC"].into_iter().filter_map(|name| match Value::find(headers, name)? {
        Value::List(keys) => Some(keys),
        _ => None,
    });
    let keys = lists.flatten().filter_map(|key| Some(key.to_text()?.into_owned())).collect();
    headers.retain(|(name, _)| name != "BCC");
    keys
}
