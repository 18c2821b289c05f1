//! MESSAGE.

use memchr::{memchr, memmem};
use troika_broker::{ChannelId, Delivery, Envelope};

use super::subscriptions::{AckMode, Subscription};
use super::{Link, Session};
use crate::destination::write_origin;
use crate::properties::{DIALECT, stored_headers, write_properties};
use crate::wire::Version;

impl Session {
    /// Prepares what all of a subscription's messages have in common.
    pub(super) fn write_opening(&self, channel: ChannelId, subscription: &mut Subscription) {
        let mut opening = b"MESSAGE\n".to_vec();
        if let Some(id) = &subscription.id {
            self.version.write_header("subscription", id, &mut opening);
        }
        if subscription.shows_own_destination {
            self.version.write_header("destination", &subscription.destination, &mut opening);
        }
        opening.extend_from_slice(b"message-id:");
        subscription.message_id_at = opening.len();
        opening.extend(format!("{}-{channel}-", self.id).into_bytes());
        subscription.opening = opening.into();
    }

    #[inline]
    pub fn deliver(&self, delivery: &Delivery, link: &mut Link) {
        let Some(subscription) = self.subscriptions.get(delivery.channel) else { return };
        let needs_ack = subscription.ack != AckMode::Auto;
        // After UNSUBSCRIBE, one that needs an ACK goes back to its queue. Any other has left it.
        if self.failed || (subscription.has_ended && needs_ack) {
            return;
        }
        let (envelope, body) = delivery.message.parts();
        let out = link.output();
        let message_id_at = out.len() + subscription.message_id_at;
        out.extend_from_slice(&subscription.opening);
        write_number(delivery.tag, out);
        if needs_ack && self.version == Version::V1_2 {
            let message_id = message_id_at..out.len();
            out.extend_from_slice(b"\nack:");
            out.extend_from_within(message_id);
        }
        if !subscription.shows_own_destination {
            out.extend_from_slice(b"\ndestination:");
            write_origin(&envelope, self.version, out);
        } else if !envelope.exchange.is_empty() {
            out.extend_from_slice(b"\noriginal-destination:");
            write_origin(&envelope, self.version, out);
        }
        if delivery.retained {
            out.extend_from_slice(b"\nretained:true");
        }
        match delivery.redelivered {
            true => out.extend_from_slice(b"\nredelivered:true\ncontent-length:"),
            false => out.extend_from_slice(b"\nredelivered:false\ncontent-length:"),
        }
        write_number(body.len() as u64, out);
        let passed_on_at = out.len();
        out.push(b'\n');
        if envelope.origin == DIALECT.id {
            self.write_own_headers(envelope.properties, out);
        } else {
            self.write_foreign_headers(delivery, &envelope, link);
        }
        if let Some(offset) = delivery.stream_offset() {
            write_offset(offset, passed_on_at, link.output());
        }
        link.output().push(b'\n');
        link.write_body(&delivery.message, 0..body.len());
        link.output().push(0);
    }

    #[inline]
    fn write_own_headers(&self, stored: &[u8], out: &mut Vec<u8>) {
        if self.version == Version::V1_2 || memchr(b'\\', stored).is_none() {
            return out.extend_from_slice(stored);
        }
        for (name, value) in stored_headers(stored) {
            self.version.write_header(&name, &value, out);
        }
    }

    fn write_foreign_headers(&self, delivery: &Delivery, envelope: &Envelope<'_>, link: &mut Link) {
        if let Some(whole_ms) = envelope.time_to_live_ms {
            let out = link.output();
            out.extend_from_slice(b"expiration:");
            write_number(delivery.remaining_ms.map_or(whole_ms, u64::from), out);
            out.push(b'\n');
        }
        if !envelope.properties.is_empty() {
            let properties = link.properties(&delivery.message);
            if !write_properties(&properties, self.version, link.output()) {
                link.count_inexpressible("left out a header that STOMP cannot carry");
            }
        }
    }
}

#[inline]
fn write_number(number: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Takes the place of any such header among the publisher's, which follow `start`.
fn write_offset(offset: u64, mut start: usize, out: &mut Vec<u8>) {
    const LINE_START: &[u8] = b"\nx-stream-offset:";
    while let Some(at) = memmem::find(&out[start..], LINE_START) {
        start += at;
        let line_bytes = memchr(b'\n', &out[start + 1..]).expect("each header ends its line");
        out.drain(start..=start + line_bytes);
    }
    out.extend_from_slice(&LINE_START[1..]);
    write_number(offset, out);
    out.push(b'\n');
}
