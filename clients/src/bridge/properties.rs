//! A message's properties on either side of a bridge.

use std::num::NonZeroU64;

use rumqttc::v5::mqttbytes::v5::PublishProperties;
use troika_broker::{Address, Envelope, Properties, Spelling};

use super::packets::{is_string, is_topic};

const QUEUE_PREFIX: &str = "$queue/";

/// Marks a message as one that came in over this bridge, in a property that MQTT does not show.
pub fn mark(properties: &mut Properties, label: &str) {
    properties.app_id = Some(label.into());
}

/// Only the broker writes the core's dialect, so a client that copies the mark does not bear it.
pub fn is_marked(envelope: &Envelope, properties: &Properties, label: &str) -> bool {
    envelope.origin == Envelope::default().origin && properties.app_id.as_deref() == Some(label)
}

pub fn from_mqtt(given: PublishProperties) -> Properties {
    let headers =
        given.user_properties.into_iter().map(|(name, text)| (name, text.as_str().into()));
    Properties {
        headers: headers.collect(),
        content_type: given.content_type,
        correlation_id: given.correlation_data.map(Vec::from),
        reply_to: given.response_topic.map(|topic| match topic.strip_prefix(QUEUE_PREFIX) {
            Some(queue) => Address::Queue(queue.into()),
            None => Address::Topic(Spelling::Slashes.respelled(topic.as_bytes(), Spelling::Dots)),
        }),
        body_is_text: given.payload_format_indicator.map(|format| format == 1),
        ..Properties::default()
    }
}

/// Leaves out what MQTT cannot express.
pub fn to_mqtt(properties: Properties, remaining_ms: Option<NonZeroU64>) -> PublishProperties {
    let user_properties = properties.headers.into_iter().filter_map(|(name, value)| {
        let text = value.to_text()?.into_owned();
        (is_string(&name) && is_string(&text)).then_some((name, text))
    });
    let response_topic = properties.reply_to.map(|address| match address {
        Address::Queue(queue) => format!("{QUEUE_PREFIX}{queue}"),
        Address::Topic(key) => Spelling::Dots.respelled(key.as_bytes(), Spelling::Slashes),
    });
    let correlation_id = properties.correlation_id.filter(|id| id.len() <= u16::MAX.into());
    PublishProperties {
        payload_format_indicator: properties.body_is_text.map(u8::from),
        message_expiry_interval: remaining_ms
            .map(|ms| ms.get().div_ceil(1_000).try_into().unwrap_or(u32::MAX)),
        response_topic: response_topic.filter(|topic| is_topic(topic)),
        correlation_data: correlation_id.map(Into::into),
        user_properties: user_properties.collect(),
        content_type: properties.content_type.filter(|text| is_string(text)),
        ..PublishProperties::default()
    }
}
