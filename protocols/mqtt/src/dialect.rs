//! MQTT 5.0 properties, to and from the form in which they cross protocols.

use troika_broker::{Address, Dialect, Properties, Spelling};

use crate::codec::{self, MAX_STRING_BYTES, Property, fits_string};
use crate::topic::{self, QUEUE_PREFIX, STREAM_PREFIX};

pub const DIALECT: Dialect = Dialect { id: 1, read_properties: read };

fn read(block: &[u8]) -> Properties {
    let mut properties = Properties::default();
    for property in codec::Properties::new(block).map_while(Result::ok) {
        match property {
            Property::PayloadFormat(is_text) => properties.body_is_text = Some(is_text),
            Property::ContentType(text) => properties.content_type = Some(text.into()),
            Property::ResponseTopic(name) => properties.reply_to = Some(address_of(name)),
            Property::CorrelationData(data) => properties.correlation_id = Some(data.into()),
            Property::User(name, value) => properties.headers.push((name.into(), value.into())),
            _ => {}
        }
    }
    properties
}

/// Replaces `block` with what MQTT can say of `properties`. Returns whether every value fitted.
pub fn write(properties: &Properties, block: &mut Vec<u8>) -> bool {
    block.clear();
    let mut all_fitted = true;
    let mut put = |property: Property<'_>, fits: bool| {
        if fits {
            property.write(block);
        }
        all_fitted &= fits;
    };
    if let Some(is_text) = properties.body_is_text {
        put(Property::PayloadFormat(is_text), true);
    }
    if let Some(text) = &properties.content_type {
        put(Property::ContentType(text), fits_string(text));
    }
    if let Some(name) = properties.reply_to.as_ref().map(topic_of) {
        let is_name = fits_string(&name) && topic::check_name(name.as_bytes()).is_ok();
        put(Property::ResponseTopic(&name), is_name);
    }
    if let Some(data) = &properties.correlation_id {
        put(Property::CorrelationData(data), data.len() <= MAX_STRING_BYTES);
    }
    for (name, value) in &properties.headers {
        let text = value.to_text();
        let fits = fits_string(name) && text.as_deref().is_some_and(fits_string);
        put(Property::User(name, &text.unwrap_or_default()), fits);
    }
    all_fitted
}

fn address_of(name: &str) -> Address {
    match name.strip_prefix(QUEUE_PREFIX).or(name.strip_prefix(STREAM_PREFIX)) {
        Some(queue) => Address::Queue(queue.into()),
        None => Address::Topic(Spelling::Slashes.respelled(name.as_bytes(), Spelling::Dots)),
    }
}

fn topic_of(address: &Address) -> String {
    match address {
        Address::Queue(queue) => [QUEUE_PREFIX, queue].concat(),
        Address::Topic(key) => Spelling::Dots.respelled(key.as_bytes(), Spelling::Slashes),
    }
}
