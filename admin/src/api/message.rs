//! Messages as JSON, with AMQP's names for their properties.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use troika_broker::{Address, Broker, Envelope, Message, Properties, Spelling, TOPIC_EXCHANGE};

use super::json::{bytes_to_json, table_to_json};

const TRANSIENT: u8 = 1;
pub(super) const PERSISTENT: u8 = 2;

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
        "reply_to": properties.reply_to.as_ref().map(Address::to_name),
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
