//! From the remote broker to here. Its session there is the buffer while the link is down.

use std::collections::VecDeque;

use anyhow::{Result, bail, ensure};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    Filter, Packet, PubAck, Publish, RetainForwardRule, SubAck, Subscribe, SubscribeReasonCode,
};
use tracing::{debug, warn};
use troika_broker::{
    Answer, Command, Envelope, Event, Message, Notice, Qos, Spelling, TOPIC_EXCHANGE,
};

use super::local::Local;
use super::wire::Wire;
use super::{Bridge, packets, properties, routes};

pub const RECEIVE_MAXIMUM: u16 = 1_000;
/// Reading stops at either. They are well above a remote's window, so that its PUBACKs for the
/// other direction still get through while publishes are held back here.
const MAX_WAITING: usize = 8_192;
const MAX_WAITING_BYTES: usize = 32 << 20;

pub struct Inbound<'a> {
    bridge: &'a Bridge,
    pub local: Local,
    /// Publishes that the core has yet to answer, oldest first.
    waiting: VecDeque<Waiting>,
    waiting_bytes: usize,
    is_held_back: bool,
    has_warned: bool,
}

struct Waiting {
    /// `None` at QoS 0.
    packet_id: Option<u16>,
    bytes: usize,
}

impl<'a> Inbound<'a> {
    pub async fn open(bridge: &'a Bridge) -> Result<Self> {
        let (local, waiting) = (Local::open(bridge).await?, VecDeque::new());
        Ok(Self {
            bridge,
            local,
            waiting,
            waiting_bytes: 0,
            is_held_back: false,
            has_warned: false,
        })
    }

    pub fn subscribe(&self, wire: &mut Wire) -> Result<()> {
        let filters = self.bridge.routes.inbound.iter().map(|route| Filter {
            path: route.filter().into(),
            qos: route.qos,
            nolocal: true,
            preserve_retain: true,
            retain_forward_rule: RetainForwardRule::OnNewSubscribe,
        });
        // No publish gets this packet id.
        let subscribe = Subscribe { pkid: u16::MAX, filters: filters.collect(), properties: None };
        if subscribe.filters.is_empty() { Ok(()) } else { wire.send(Packet::Subscribe(subscribe)) }
    }

    pub fn on_suback(&self, suback: &SubAck) {
        for (route, code) in self.bridge.routes.inbound.iter().zip(&suback.return_codes) {
            if !matches!(code, SubscribeReasonCode::Success(_)) {
                let (name, filter) = (self.bridge.name(), route.filter());
                warn!("bridge {name} may not subscribe to {filter:?}: the remote said {code:?}");
            }
        }
    }

    pub fn has_room(&self) -> bool {
        self.waiting.len() < MAX_WAITING && self.waiting_bytes < MAX_WAITING_BYTES
    }

    pub fn on_publish(&mut self, publish: Publish) -> Result<()> {
        ensure!(publish.qos != QoS::ExactlyOnce, "the remote sent QoS 2, which was not asked for");
        let packet_id = (publish.qos == QoS::AtLeastOnce).then_some(publish.pkid);
        // Nothing limits QoS 0, so it would stop the reading that lets the backlog here drain.
        if packet_id.is_none() && self.is_held_back && self.waiting.len() >= RECEIVE_MAXIMUM.into()
        {
            self.report_drop("publishers are held back, and it came at QoS 0");
            return Ok(());
        }
        let bytes = publish.size();
        self.waiting.push_back(Waiting { packet_id, bytes });
        self.waiting_bytes += bytes;
        match self.message(publish) {
            Ok(message) => self.local.ask(Command::Publish(troika_broker::Publish::new(message))),
            Err(error) => {
                self.report_drop(&error.to_string());
                // Its PUBACK must keep its place (MQTT-4.6.0-2).
                self.local.ask(Command::Barrier);
            }
        }
        Ok(())
    }

    fn message(&self, publish: Publish) -> Result<Message> {
        let Bridge { broker, routes, label, .. } = self.bridge;
        let remote_topic = str::from_utf8(&publish.topic)?;
        let Some((topic, _)) = routes::cross(&routes.inbound, remote_topic) else {
            bail!("none of its topics takes {remote_topic:?}");
        };
        let (limits, given) = (&broker.settings().limits, publish.properties.unwrap_or_default());
        ensure!(packets::is_topic(&topic), "{topic:?} is not a topic");
        ensure!(topic.split('/').count() <= limits.topic_depth, "it is past limits.topic_depth");
        ensure!(publish.payload.len() <= limits.message_bytes, "it is past limits.message_bytes");
        ensure!(given.user_properties.len() <= limits.headers, "it is past limits.headers");
        let envelope = Envelope {
            exchange: TOPIC_EXCHANGE.as_bytes(),
            key: topic.as_bytes(),
            spelling: Spelling::Slashes,
            qos: if publish.qos == QoS::AtMostOnce { Qos::AtMostOnce } else { Qos::AtLeastOnce },
            retain: publish.retain,
            time_to_live_ms: given
                .message_expiry_interval
                .map(|seconds| u64::from(seconds) * 1_000),
            ..Envelope::default()
        };
        let mut properties = properties::from_mqtt(given);
        if routes::cross(&routes.outbound, &topic).is_some() {
            properties::mark(&mut properties, label);
        }
        Ok(Message::with_properties(&envelope, &properties, &publish.payload))
    }

    pub fn on_event(&mut self, event: Event, wire: &mut Wire) -> Result<()> {
        let answered = match event {
            Event::Done(count) => count as usize,
            // Left unacknowledged, it comes again on the next link.
            Event::Reply(Ok(Answer::Rejected)) => bail!("a full queue here refused a message"),
            Event::Reply(Ok(_)) => 1,
            Event::Reply(Err(refusal)) => {
                self.report_drop(&refusal.text);
                1
            }
            Event::Notice(notice @ (Notice::Blocked(_) | Notice::Unblocked)) => {
                self.is_held_back = matches!(notice, Notice::Blocked(_));
                0
            }
            Event::Delivery(_) | Event::Notice(_) => 0,
        };
        for Waiting { packet_id, bytes } in self.waiting.drain(..answered) {
            self.waiting_bytes -= bytes;
            if let Some(packet_id) = packet_id {
                wire.send(Packet::PubAck(PubAck::new(packet_id, None)))?;
            }
        }
        Ok(())
    }

    fn report_drop(&mut self, why: &str) {
        if std::mem::replace(&mut self.has_warned, true) {
            debug!("bridge {} drops a message from the remote: {why}", self.bridge.name());
        } else {
            warn!("bridge {} drops a message from the remote: {why}", self.bridge.name());
        }
    }
}
