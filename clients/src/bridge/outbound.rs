//! From here to the remote broker, through a durable queue bound to the topic exchange.
//!
//! A queue rather than a session, because a session keeps QoS 0 messages in memory only.

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{ConnAckProperties, Packet, PubAck, PubAckReason, Publish};
use tracing::{debug, warn};
use troika_broker::{
    BindOptions, BindingDefinition, Command, Consume, Declaration, Delivery, Destination, Event,
    Notice, Outcome, PrefetchScope, QueueDefinition, QueueName, Settle, Spelling, TOPIC_EXCHANGE,
};

use super::local::Local;
use super::wire::Wire;
use super::{Bridge, packets, properties, routes};

/// Unacknowledged publishes: enough for 5,000 a second over a round trip of 200 ms.
const WINDOW: u16 = 1_000;
/// What MQTT's length field can hold.
const MAX_PACKET_BYTES: u32 = (1 << 28) - 1;

pub struct Outbound<'a> {
    bridge: &'a Bridge,
    pub local: Local,
    /// The delivery that each packet id, less one, is in use for.
    tags: Vec<Option<u64>>,
    free_packet_ids: Vec<u16>,
    max_packet_bytes: u32,
    remote_takes_qos_1: bool,
    remote_retains: bool,
    has_warned: bool,
}

/// Makes the queue's bindings those of the settings, and no others.
pub async fn set_up(bridge: &Bridge) -> Result<()> {
    let mut outbound = Outbound::open(bridge).await?;
    let bindings = bindings(bridge).enumerate().map(|(index, binding)| {
        Command::Bind(binding, BindOptions { replace: index == 0, send_retained: false })
    });
    outbound.local.call(bindings).await
}

impl<'a> Outbound<'a> {
    /// Declares and binds the queue, if that has not been done.
    pub async fn open(bridge: &'a Bridge) -> Result<Self> {
        let mut local = Local::open(bridge).await?;
        if !bridge.routes.outbound.is_empty() {
            let mut queue = QueueDefinition::durable(queue(bridge));
            queue.settings.dead_letter_exchange = Some(String::new());
            queue.settings.dead_letter_key = Some(refused_queue(bridge));
            let refused = QueueDefinition::durable(QueueName::Public(refused_queue(bridge)));
            let declare = |queue| Command::DeclareQueue(Box::new(queue), Declaration::Exact);
            let options = BindOptions { send_retained: true, replace: false };
            let bind = bindings(bridge).map(|binding| Command::Bind(binding, options));
            local.call([refused, queue].map(declare).into_iter().chain(bind)).await?;
        }
        Ok(Self {
            bridge,
            local,
            tags: Vec::new(),
            free_packet_ids: Vec::new(),
            max_packet_bytes: MAX_PACKET_BYTES,
            remote_takes_qos_1: true,
            remote_retains: true,
            has_warned: false,
        })
    }

    /// Starts the deliveries, within the limits that the remote's CONNACK named.
    pub fn start(&mut self, limits: Option<&ConnAckProperties>) {
        if self.bridge.routes.outbound.is_empty() {
            return;
        }
        let mut window = WINDOW;
        if let Some(limits) = limits {
            window = limits.receive_max.unwrap_or(WINDOW).clamp(1, WINDOW);
            self.max_packet_bytes =
                limits.max_packet_size.unwrap_or(u32::MAX).min(MAX_PACKET_BYTES);
            self.remote_takes_qos_1 = limits.max_qos != Some(0);
            self.remote_retains = limits.retain_available != Some(0);
        }
        self.tags = vec![None; window.into()];
        self.free_packet_ids = (1..=window).rev().collect();
        self.local.tell(Command::SetPrefetch(PrefetchScope::NewConsumers, window.into()));
        self.local.tell(Command::Consume(Box::new(Consume {
            exclusive: true,
            ..Consume::new(queue(self.bridge))
        })));
    }

    pub fn on_event(&mut self, event: Event, wire: &mut Wire) -> Result<()> {
        match event {
            Event::Delivery(delivery) => self.forward(&delivery, wire),
            Event::Notice(Notice::Refused { refusal, .. }) => Err(refusal.into()),
            Event::Notice(Notice::Cancelled { .. }) => bail!("its queue was deleted"),
            Event::Done(_) | Event::Reply(_) | Event::Notice(_) => Ok(()),
        }
    }

    fn forward(&mut self, delivery: &Delivery, wire: &mut Wire) -> Result<()> {
        let Bridge { broker, routes, label, .. } = self.bridge;
        let (envelope, body) = delivery.message.parts();
        let properties = broker.dialects().properties(&delivery.message);
        let topic = envelope.spelling.respelled(envelope.key, Spelling::Slashes);
        let came_in = properties::is_marked(&envelope, &properties, label);
        let Some((topic, qos)) = routes::cross(&routes.outbound, &topic).filter(|_| !came_in)
        else {
            self.settle(delivery.tag, Outcome::Ack);
            return Ok(());
        };
        let qos = if self.remote_takes_qos_1 { qos } else { QoS::AtMostOnce };
        let publish = Publish {
            dup: false,
            qos,
            retain: self.remote_retains && (envelope.retain || delivery.retained),
            pkid: *self.free_packet_ids.last().expect("the prefetch is the number of packet ids"),
            topic: topic.clone().into(),
            payload: Bytes::copy_from_slice(body),
            properties: Some(properties::to_mqtt(properties, delivery.remaining_ms)),
        };
        if !packets::is_topic(&topic) {
            self.set_aside(delivery.tag, &format!("{topic:?} is not an MQTT topic"));
        } else if publish.size() > self.max_packet_bytes as usize {
            let limit = self.max_packet_bytes;
            self.set_aside(delivery.tag, &format!("the remote takes at most {limit} bytes"));
        } else {
            if qos == QoS::AtMostOnce {
                self.settle(delivery.tag, Outcome::Ack);
            } else {
                self.free_packet_ids.pop();
                self.tags[usize::from(publish.pkid) - 1] = Some(delivery.tag);
            }
            wire.send(Packet::Publish(publish))?;
        }
        Ok(())
    }

    pub fn on_puback(&mut self, &PubAck { pkid, reason, .. }: &PubAck) -> Result<()> {
        use PubAckReason::*;
        let tag = self.tags.get_mut(usize::from(pkid).wrapping_sub(1)).and_then(Option::take);
        let tag =
            tag.with_context(|| format!("the remote acknowledged {pkid}, which is not in use"))?;
        self.free_packet_ids.push(pkid);
        match reason {
            Success | NoMatchingSubscribers => self.settle(tag, Outcome::Ack),
            NotAuthorized | TopicNameInvalid | PayloadFormatInvalid => {
                self.set_aside(tag, &format!("the remote said {reason:?}"));
            }
            _ => bail!("the remote cannot take a message now: {reason:?}"),
        }
        Ok(())
    }

    /// Submits the last acknowledgements. What is still unacknowledged returns to the queue.
    pub async fn finish(mut self) {
        if let Err(error) = self.local.call([Command::CloseChannel]).await {
            debug!("bridge {} may repeat its last messages: {error}", self.bridge.name());
        }
    }

    /// Dead-letters a message that would otherwise hold up all behind it for good.
    fn set_aside(&mut self, tag: u64, why: &str) {
        let (name, queue) = (self.bridge.name(), refused_queue(self.bridge));
        if std::mem::replace(&mut self.has_warned, true) {
            debug!("bridge {name} moves a message to the queue {queue}: {why}");
        } else {
            warn!("bridge {name} moves what it cannot send to the queue {queue}: {why}");
        }
        self.settle(tag, Outcome::Reject);
    }

    fn settle(&mut self, tag: u64, outcome: Outcome) {
        self.local.tell(Command::Settle(Settle { tag, cumulative: false, outcome }));
    }
}

fn queue(bridge: &Bridge) -> QueueName {
    QueueName::Public(bridge.label.clone())
}

fn refused_queue(bridge: &Bridge) -> String {
    format!("{}.refused", bridge.label)
}

/// A level that is a plain `*` in MQTT binds more than it should, which `forward` then leaves out.
fn bindings(bridge: &Bridge) -> impl Iterator<Item = Box<BindingDefinition>> {
    bridge.routes.outbound.iter().map(|route| {
        Box::new(BindingDefinition {
            exchange: TOPIC_EXCHANGE.into(),
            destination: Destination::Queue(queue(bridge)),
            key: Spelling::Slashes
                .respelled(route.filter().as_bytes(), Spelling::Dots)
                .replace('+', "*"),
            arguments: Vec::new(),
            selector: None,
        })
    })
}
