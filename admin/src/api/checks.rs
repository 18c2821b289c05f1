//! The limits that a caller's names and tables are held to, as on every protocol.

use serde_json::Value as Json;
use troika_broker::Table;

use super::json::{Object, table_from_json};
use super::{Caller, Error};

/// The longest name or key that AMQP can carry, and the longest topic that MQTT can.
const NAME_BYTES: usize = 255;
const TOPIC_BYTES: usize = 65_535;

pub(super) fn check_name(what: &str, name: &str) -> Result<(), Error> {
    if name.len() > NAME_BYTES {
        let bytes = name.len();
        return Err(Error::bad_request(format!(
            "{what} has at most {NAME_BYTES} bytes, not {bytes}"
        )));
    }
    Ok(())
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

pub(super) fn check_topic(topic: &str) -> Result<(), Error> {
    if !(1..=TOPIC_BYTES).contains(&topic.len()) || topic.contains(['+', '#', '\0']) {
        let reason = format!("a topic has 1 to {TOPIC_BYTES} bytes, and no +, # or NUL");
        return Err(Error::bad_request(reason));
    }
    Ok(())
}
