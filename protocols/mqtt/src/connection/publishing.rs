//! Messages from the client, and their acknowledgements.

use troika_broker::{
    Answer, Command, Envelope, Message, Publish, PublishExtras, Qos, Spelling, TOPIC_EXCHANGE,
};
use troika_config::Limits;

use super::{Awaited, CHANNEL, Link, Mqtt, ask};
use crate::codec::{Ack, Content, Incoming, Response, Version};
use crate::dialect::DIALECT;
use crate::fault::{Fault, Reason, Result};
use crate::topic::{self, Route};

impl Mqtt {
    #[inline(always)]
    pub(super) fn publish(&mut self, incoming: &Incoming<'_>, link: &mut Link) -> Result<()> {
        let (settings, packet_id) = (link.settings(), incoming.packet_id);
        let ack = match incoming.content.qos {
            Qos::AtMostOnce => None,
            Qos::AtLeastOnce => Some(Ack::Publish),
            Qos::ExactlyOnce => Some(Ack::Received),
        };
        if let (Version::V5, Some(ack)) = (self.version, ack) {
            self.take_quota(ack, packet_id, settings.mqtt.receive_maximum)?;
        }
        let name = match incoming.alias {
            None => incoming.topic,
            Some(alias) => self.client_aliases.resolve(
                alias,
                incoming.topic,
                settings.mqtt.max_topic_aliases,
            )?,
        };
        match (command(name, incoming, &settings.limits), ack) {
            (Ok(publish), None) => link.send(CHANNEL, Command::Publish(publish)),
            (Ok(_), Some(ack)) if topic::is_bridge_state(name) && self.version != Version::V5 => {
                ask(link, Command::Barrier, Awaited::Publish(ack, packet_id));
            }
            (Ok(publish), Some(ack)) => {
                ask(link, Command::Publish(publish), Awaited::Publish(ack, packet_id));
            }
            (Err(fault), Some(ack))
                if self.version == Version::V5 && !fault.reason().is_violation() =>
            {
                ask(link, Command::Barrier, Awaited::RefusedPublish(ack, packet_id, fault));
            }
            (Err(fault), _) => return Err(fault),
        }
        Ok(())
    }

    /// Enforces the broker's Receive Maximum. A QoS 1 publish counts as answered when it comes, so
    /// that whether a client is cut off never depends on how fast the disk is.
    #[inline]
    fn take_quota(&mut self, ack: Ack, packet_id: u16, maximum: u16) -> Result<()> {
        if self.unreleased.len() >= maximum.into() && !self.unreleased.contains(&packet_id) {
            return Err(Reason::ReceiveMaximumExceeded.because(format!(
                "more than {maximum} publishes are unfinished (mqtt.receive_maximum)"
            )));
        }
        if ack == Ack::Received {
            self.unreleased.insert(packet_id);
        }
        Ok(())
    }

    /// Before 5.0 an acknowledgement can only mean success, so a refusal ends the connection.
    #[inline(always)]
    pub(super) fn acknowledge(
        &mut self,
        ack: Ack,
        packet_id: u16,
        result: Result<Answer>,
        link: &mut Link,
    ) -> Result<()> {
        let fault = match result {
            Err(fault) => fault,
            Ok(Answer::Rejected) => Reason::QuotaExceeded.because("a full queue refused a publish"),
            Ok(Answer::Unrouted) if self.version == Version::V5 => {
                let reason = Reason::NoMatchingSubscribers;
                self.respond(Response::Ack(ack, packet_id, reason), None, link);
                return Ok(());
            }
            Ok(_) => {
                ack.write(packet_id, link.output());
                return Ok(());
            }
        };
        if self.version != Version::V5 {
            return Err(fault);
        }
        if ack == Ack::Received {
            self.unreleased.remove(&packet_id);
        }
        self.log_refused_publish(&fault, link);
        self.respond(Response::Ack(ack, packet_id, fault.reason()), Some(&fault), link);
        Ok(())
    }

    /// A client that stays connected can be refused at full speed, so the log thins out.
    #[cold]
    pub(super) fn log_refused_publish(&mut self, fault: &Fault, link: &Link) {
        self.refused_publishes += 1;
        let count = self.refused_publishes;
        if count.is_power_of_two() {
            link.warn(format_args!("{fault} (refused publishes so far: {count})"));
        }
    }

    #[inline]
    pub(super) fn release(&mut self, packet_id: u16, link: &mut Link) {
        if self.version == Version::V5 {
            self.unreleased.remove(&packet_id);
        }
        ask(link, Command::Release { packet_id }, Awaited::Release(packet_id));
    }

    #[inline]
    pub(super) fn complete(&mut self, packet_id: u16, answer: &Answer, link: &mut Link) {
        if let Answer::Empty = answer {
            let reason = Reason::PacketIdNotFound;
            self.respond(Response::Ack(Ack::Complete, packet_id, reason), None, link);
        } else {
            Ack::Complete.write(packet_id, link.output());
        }
    }
}

#[inline(always)]
fn command(name: &[u8], incoming: &Incoming<'_>, limits: &Limits) -> Result<Publish> {
    let route = Route::parse(name, limits.topic_depth)?;
    let delay_ms = u64::from(route.delay_seconds) * 1_000;
    Ok(Publish {
        message: message(route, &incoming.content, limits)?,
        if_unroutable: route.if_unroutable,
        packet_id: (incoming.content.qos == Qos::ExactlyOnce).then_some(incoming.packet_id),
        extras: (delay_ms > 0).then(|| Box::new(PublishExtras { delay_ms, ..Default::default() })),
    })
}

#[inline(always)]
pub(super) fn message(route: Route<'_>, content: &Content<'_>, limits: &Limits) -> Result<Message> {
    if content.payload.len() > limits.message_bytes {
        return Err(Reason::PacketTooLarge.because(format!(
            "a payload of {} bytes is over the limit of {} (limits.message_bytes)",
            content.payload.len(),
            limits.message_bytes
        )));
    }
    if content.user_properties > limits.headers {
        return Err(Reason::QuotaExceeded.because(format!(
            "{} user properties are over the limit of {} (limits.headers)",
            content.user_properties, limits.headers
        )));
    }
    let (exchange, spelling) =
        if route.is_queue() { ("", Spelling::Dots) } else { (TOPIC_EXCHANGE, Spelling::Slashes) };
    let envelope = Envelope {
        origin: DIALECT.id,
        exchange: exchange.as_bytes(),
        key: route.key,
        spelling,
        qos: content.qos,
        retain: content.retain && !route.is_queue(),
        priority: 0,
        time_to_live_ms: content.expiry_seconds.map(|seconds| u64::from(seconds) * 1_000),
        properties: &content.forwarded,
    };
    Ok(Message::new(&envelope, content.payload))
}
