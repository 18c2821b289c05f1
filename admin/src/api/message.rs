//! Messages as JSON, with AMQP's names for their properties.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use troika_broker::{
    Address, Broker, Envelope, Message, Properties, Publish, PublishExtras, Qos, Spelling,
    TOPIC_EXCHANGE, Table, Value,
};

use super::json::{Object, bytes_to_json, table_from_json, table_to_json};
use super::{Caller, Error};

/// Starts a reply address that names a topic, as in AMQP.
const TOPIC_PREFIX: &str = "amq.topic.";
/// The longest name or key that AMQP can carry, and the longest topic that MQTT can.
const NAME_BYTES: usize = 255;
const TOPIC_BYTES: usize = 65_535;
/// No dialect has this id, so the properties are still read as the core's. It keeps a caller's
/// message from passing for one that the core wrote, such as a dead letter.
const CALLERS_ORIGIN: u8 = u8::MAX;
const TRANSIENT: u8 = 1;
const PERSISTENT: u8 = 2;

pub(super) fn check_name(what: &str, name: &str) -> Result<(), Error> {
    if name.len() > NAME_BYTES {
        let bytes = name.len();
        return Err(Error::bad_request(format!(
            "{what} has at most {NAME_BYTES} bytes, not {bytes}"
        )));
    }
    Ok(())
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Encoding {
    /// Text, unless it is not UTF-8.
    #[default]
    #[serde(alias = "string")]
    Auto,
    Base64,
}

/// Gives at most `truncate` bytes of the body.
pub(super) fn to_json(
    broker: &Broker,
    message: &Message,
    encoding: Encoding,
    truncate: usize,
) -> Json {
    let (envelope, body) = message.parts();
    let shown = &body[..body.len().min(truncate)];
    let text = match str::from_utf8(shown) {
        _ if encoding == Encoding::Base64 => None,
        // The cut fell within a character.
        Err(error) if error.error_len().is_none() && shown.len() == truncate => {
            str::from_utf8(&shown[..error.valid_up_to()]).ok()
        }
        text => text.ok(),
    };
    let spelled = |spelling| envelope.spelling.respelled(envelope.key, spelling);
    let is_topic = envelope.exchange == TOPIC_EXCHANGE.as_bytes();
    json!({
        "exchange": String::from_utf8_lossy(envelope.exchange),
        "routing_key": spelled(Spelling::Dots),
        "topic": is_topic.then(|| spelled(Spelling::Slashes)),
        "qos": envelope.qos as u8,
        "retain": envelope.retain,
        "properties": properties_to_json(broker.dialects().properties(message), &envelope),
        "payload": text.map_or_else(|| BASE64_STANDARD.encode(shown), String::from),
        "payload_encoding": if text.is_some() { "string" } else { "base64" },
        "payload_bytes": body.len(),
    })
}

fn properties_to_json(properties: Properties, envelope: &Envelope<'_>) -> Json {
    let mut all = json!({
        "headers": (!properties.headers.is_empty()).then(|| table_to_json(&properties.headers)),
        "content_type": properties.content_type,
        "content_encoding": properties.content_encoding,
        "correlation_id": properties.correlation_id.as_deref().map(bytes_to_json),
        "reply_to": properties.reply_to.map(|address| match address {
            Address::Queue(name) => name,
            Address::Topic(key) => format!("{TOPIC_PREFIX}{key}"),
        }),
        "message_id": properties.message_id,
        "timestamp": properties.timestamp,
        "type": properties.kind,
        "user_id": properties.user_id,
        "app_id": properties.app_id,
        "priority": properties.priority,
        "delivery_mode": properties.persistent.map(|is| if is { PERSISTENT } else { TRANSIENT }),
        "expiration": envelope.time_to_live_ms.map(|life_ms| life_ms.to_string()),
    });
    all.as_object_mut().expect("just made").retain(|_, value| !value.is_null());
    all
}

/// A message that a caller wrote.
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
            reply_to: self.reply_to.map(|name| match name.strip_prefix(TOPIC_PREFIX) {
                Some(key) => Address::Topic(key.into()),
                None => Address::Queue(name),
            }),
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

/// Headers or arguments, within the limits.
pub(super) fn checked_table(caller: &Caller, object: &Object) -> Result<Table, Error> {
    fn depth(value: &Json) -> usize {
        match value {
            Json::Array(list) => 1 + list.iter().map(depth).max().unwrap_or(0),
            Json::Object(object) => 1 + object.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    let limits = &caller.broker().settings().limits;
    if object.len() > limits.headers {
        return Err(Error::bad_request(format!(
            "over {} headers (limits.headers)",
            limits.headers
        )));
    }
    if object.values().any(|value| depth(value) >= limits.table_depth) {
        let reason = format!("nested deeper than {} (limits.table_depth)", limits.table_depth);
        return Err(Error::bad_request(reason));
    }
    Ok(table_from_json(object))
}

fn check_topic(topic: &str) -> Result<(), Error> {
    if !(1..=TOPIC_BYTES).contains(&topic.len()) || topic.contains(['+', '#', '\0']) {
        let reason = format!("a topic has 1 to {TOPIC_BYTES} bytes, and no +, # or NUL");
        return Err(Error::bad_request(reason));
    }
    Ok(())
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
