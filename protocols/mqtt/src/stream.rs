//! How a subscription to `$stream/NAME` says where to start.

use troika_broker::{STREAM_NAME, STREAM_OFFSET, StreamRead, StreamSubscription, Value};

use crate::codec::{Properties, Property};
use crate::fault::{Reason, Result, quoted};
use crate::topic::split_stream;

/// Each as it is spelled after the `?` of a filter, which every version has, and as a user property.
const OPTIONS: [(&str, &str); 3] =
    [("offset", STREAM_OFFSET), ("reader", STREAM_NAME), ("selector", "x-selector")];

/// What one SUBSCRIBE's user properties say, for each of its streams.
#[derive(Clone, Copy, Debug, Default)]
pub struct StreamOptions<'a>([Option<&'a str>; OPTIONS.len()]);

impl<'a> StreamOptions<'a> {
    /// Of a repeated property the first counts.
    pub fn note(&mut self, name: &str, value: &'a str) {
        if let Some(index) = OPTIONS.iter().position(|(_, property)| *property == name) {
            self.0[index].get_or_insert(value);
        }
    }

    /// `None` unless `filter` names a stream. Its own options beat the packet's.
    pub fn apply_to(mut self, filter: &'a str) -> Result<Option<Box<StreamSubscription>>> {
        let Some((_, options)) = split_stream(filter) else { return Ok(None) };
        for option in options.split_terminator('&') {
            let known = option.split_once('=').and_then(|(name, value)| {
                Some((OPTIONS.iter().position(|(short, _)| *short == name)?, value))
            });
            let (index, value) = known.ok_or_else(|| {
                let option = quoted(option.as_bytes());
                Reason::TopicFilterInvalid.because(format!(
                    "a stream's option {option} is none of offset=, reader= and selector="
                ))
            })?;
            self.0[index] = Some(value);
        }
        let [start, name, selector] = self.0;
        let [start, name] = [start, name].map(|text| text.map(Value::from));
        let read = StreamRead::from_options(start.as_ref(), name.as_ref())?.unwrap_or_default();
        let selector = selector.filter(|text| !text.trim().is_empty()).map(String::from);
        Ok(Some(Box::new(StreamSubscription { read, selector })))
    }
}

/// Replaces `block` with a delivery's properties, and its offset in place of any that they claim.
pub fn write_with_offset(properties: &[u8], offset: u64, block: &mut Vec<u8>) {
    block.clear();
    Property::User(STREAM_OFFSET, itoa::Buffer::new().format(offset)).write(block);
    for property in Properties::new(properties).map_while(Result::ok) {
        if !matches!(property, Property::User(STREAM_OFFSET, _)) {
            property.write(block);
        }
    }
}
