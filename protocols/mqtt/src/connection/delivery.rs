//! Messages to the client.

use troika_broker::{Delivery, Progress, Qos, Spelling};

use super::{Link, Mqtt, report};
use crate::codec::{Outgoing, Version};
use crate::dialect::{self, DIALECT};
use crate::fault::quoted;
use crate::{stream, topic};

impl Mqtt {
    #[inline(always)]
    pub(super) fn write_delivery(&mut self, delivery: &Delivery, link: &mut Link) {
        let (envelope, body) = delivery.message.parts();
        let mut publish = Outgoing {
            version: self.version,
            dup: delivery.redelivered && delivery.qos != Qos::AtMostOnce,
            qos: delivery.qos,
            retain: delivery.retained,
            topic: envelope.key,
            packet_id: delivery.packet_id,
            payload_bytes: body.len(),
            alias: None,
            expiry_seconds: delivery.remaining_ms.map(|ms| whole_seconds(ms.get())),
            subscription_ids: delivery.subscription_ids.as_deref().unwrap_or_default(),
            forwarded: envelope.properties,
        };
        if envelope.spelling != Spelling::Slashes || envelope.exchange.is_empty() {
            let is_streamed = delivery.stream_offset().is_some();
            if !topic::name_for(&envelope, is_streamed, &mut self.topic_buffer) {
                let (key, name) = (quoted(envelope.key), quoted(&self.topic_buffer));
                link.count_inexpressible(format_args!("the key {key} is sent as the topic {name}"));
            }
            publish.topic = &self.topic_buffer;
        }
        if self.version == Version::V5
            && envelope.origin != DIALECT.id
            && !envelope.properties.is_empty()
        {
            if !dialect::write(&link.properties(&delivery.message), &mut self.property_buffer) {
                link.count_inexpressible("a property that MQTT cannot carry is left out");
            }
            publish.forwarded = &self.property_buffer;
        }
        if let (Version::V5, Some(offset)) = (self.version, delivery.stream_offset()) {
            stream::write_with_offset(publish.forwarded, offset, &mut self.offset_buffer);
            publish.forwarded = &self.offset_buffer;
        }

        let packet_bytes = publish.packet_bytes();
        if packet_bytes > self.max_outgoing_bytes {
            return discard(delivery, packet_bytes, self.max_outgoing_bytes, link);
        }
        if self.server_aliases.maximum > 0
            && packet_bytes + Outgoing::ALIAS_BYTES <= self.max_outgoing_bytes
        {
            (publish.alias, publish.topic) = self.server_aliases.abbreviate(publish.topic);
        }
        publish.write(link.output());
        link.write_body(&delivery.message, 0..body.len());
    }
}

/// Rounds up, so that a message that has not waited keeps the interval that it was given.
#[inline]
fn whole_seconds(milliseconds: u64) -> u32 {
    milliseconds.div_ceil(1_000).try_into().unwrap_or(u32::MAX)
}

/// A message that is too large for the client counts as sent (MQTT-3.1.2-25).
#[cold]
fn discard(delivery: &Delivery, packet_bytes: usize, max_bytes: usize, link: &mut Link) {
    link.count_inexpressible(format_args!(
        "a PUBLISH of {packet_bytes} bytes is discarded: the client takes at most {max_bytes}"
    ));
    if delivery.qos != Qos::AtMostOnce {
        report(delivery.packet_id..=delivery.packet_id, Progress::Finished, link);
    }
}
