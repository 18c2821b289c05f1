//! MQTT 5 and 3.1.1, in a session that ends with its connection.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytes::BytesMut;
use rumqttc::v5::mqttbytes::v5::{self, Packet, Publish};
use rumqttc::v5::mqttbytes::{QoS, qos, valid_filter};
use troika_config::BridgeProtocol;

use super::link::Link;
use super::{Message, Options, Session, Url};
use crate::bench::MqttVersion;
use crate::codec::mqtt::{decode, encode, is_string, is_topic};

const KEEP_ALIVE_SECONDS: u16 = 60;
const WINDOW: u16 = 256;
/// A 3.1.1 broker cannot name its limit. This is Mosquitto's.
const V3_WINDOW: u16 = 20;

pub struct Mqtt {
    link: Link,
    protocol: BridgeProtocol,
    qos: QoS,
    window: u16,
    unconfirmed: u16,
    last_packet_id: u16,
    ping_interval: Duration,
    last_sent: Instant,
    deliveries: VecDeque<Publish>,
    /// What settles the message that was last received.
    acknowledgement: Option<Packet>,
}

impl Mqtt {
    pub fn connect(url: &Url, options: &Options, level: u8) -> Result<Self> {
        let (protocol, window, hint) = match options.mqtt_version {
            MqttVersion::V3 => (BridgeProtocol::V3, V3_WINDOW, ""),
            MqttVersion::V5 => {
                (BridgeProtocol::V5, WINDOW, "; if it has no MQTT 5, give --mqtt-version 3.1.1")
            }
        };
        let mut client = Self {
            link: Link::open(url, options)?,
            protocol,
            qos: qos(level).context("a QoS is 0, 1 or 2")?,
            window,
            unconfirmed: 0,
            last_packet_id: 0,
            ping_interval: Duration::ZERO,
            last_sent: Instant::now(),
            deliveries: VecDeque::new(),
            acknowledgement: None,
        };
        let connect = v5::Connect {
            keep_alive: KEEP_ALIVE_SECONDS,
            client_id: format!("troika{:016x}", fastrand::u64(..)),
            clean_start: true,
            // Mosquitto drops what fits neither this nor its short queue, retained messages too.
            properties: Some(v5::ConnectProperties {
                receive_maximum: Some(u16::MAX),
                ..v5::ConnectProperties::new()
            }),
        };
        client.send(Packet::Connect(connect, None, login(url)?))?;
        let reply = client.await_packet().with_context(|| format!("no CONNACK from {url}{hint}"));
        let Packet::ConnAck(v5::ConnAck { code, properties, .. }) = reply? else {
            bail!("{url} sent another packet before CONNACK");
        };
        ensure!(code == v5::ConnectReturnCode::Success, "{url} refused the connection: {code:?}");
        let (limit, keep_alive) = properties
            .map(|given| (given.receive_max, given.server_keep_alive))
            .unwrap_or_default();
        client.window = limit.unwrap_or(window).clamp(1, window);
        let seconds = keep_alive.filter(|&seconds| seconds > 0).unwrap_or(KEEP_ALIVE_SECONDS);
        client.ping_interval = Duration::from_secs(seconds.into()) / 2;
        Ok(client)
    }

    pub fn forward(&mut self, mut publish: Publish) -> Result<()> {
        self.await_fewer_than(self.window)?;
        publish.dup = false;
        publish.pkid = self.next_packet_id();
        self.unconfirmed += u16::from(publish.qos != QoS::AtMostOnce);
        self.send(Packet::Publish(publish))
    }

    pub fn next_publish(&mut self, deadline: Option<Instant>) -> Result<Option<Publish>> {
        loop {
            self.keep_alive()?;
            if let Some(publish) = self.deliveries.pop_front() {
                self.acknowledgement = match publish.qos {
                    QoS::AtMostOnce => None,
                    QoS::AtLeastOnce => Some(Packet::PubAck(v5::PubAck::new(publish.pkid, None))),
                    QoS::ExactlyOnce => Some(Packet::PubRec(v5::PubRec::new(publish.pkid, None))),
                };
                return Ok(Some(publish));
            }
            if let Some(packet) = self.take_packet()? {
                self.handle(packet)?;
                continue;
            }
            let ping_at = self.last_sent + self.ping_interval;
            let is_last_wait = deadline.is_some_and(|deadline| deadline <= ping_at);
            let until = if is_last_wait { deadline } else { Some(ping_at) };
            if !self.link.read_until(until)? && is_last_wait {
                return Ok(None);
            }
        }
    }

    fn next_packet_id(&mut self) -> u16 {
        self.last_packet_id = self.last_packet_id % u16::MAX + 1;
        self.last_packet_id
    }

    fn send(&mut self, packet: Packet) -> Result<()> {
        let mut bytes = BytesMut::new();
        encode(self.protocol, packet, &mut bytes)?;
        self.link.output.extend_from_slice(&bytes);
        self.last_sent = Instant::now();
        Ok(())
    }

    fn take_packet(&mut self) -> Result<Option<Packet>> {
        decode(self.protocol, &mut self.link.input, u32::MAX)
            .context("the broker sent something other than MQTT")
    }

    fn await_packet(&mut self) -> Result<Packet> {
        loop {
            match self.take_packet()? {
                Some(packet) => return Ok(packet),
                None => self.link.read_answer()?,
            }
        }
    }

    fn await_fewer_than(&mut self, unconfirmed: u16) -> Result<()> {
        while self.unconfirmed >= unconfirmed {
            let packet = self.await_packet()?;
            self.handle(packet)?;
        }
        Ok(())
    }

    fn handle(&mut self, packet: Packet) -> Result<()> {
        use v5::{PubAckReason as Ack, PubRecReason as Rec};
        match packet {
            Packet::Publish(publish) => self.deliveries.push_back(publish),
            Packet::PubAck(v5::PubAck {
                reason: Ack::Success | Ack::NoMatchingSubscribers,
                ..
            })
            | Packet::PubComp(_) => self.unconfirmed = self.unconfirmed.saturating_sub(1),
            Packet::PubAck(v5::PubAck { reason, .. }) => {
                bail!("the broker refused a message: {reason:?}")
            }
            Packet::PubRec(v5::PubRec { pkid, reason, .. }) => {
                let is_taken = matches!(reason, Rec::Success | Rec::NoMatchingSubscribers);
                ensure!(is_taken, "the broker refused a message: {reason:?}");
                self.send(Packet::PubRel(v5::PubRel::new(pkid, None)))?;
            }
            Packet::PubRel(v5::PubRel { pkid, .. }) => {
                self.send(Packet::PubComp(v5::PubComp::new(pkid, None)))?;
            }
            Packet::Disconnect(v5::Disconnect { reason_code, properties }) => {
                let text = properties.and_then(|given| given.reason_string);
                let reason = text.unwrap_or_else(|| format!("{reason_code:?}"));
                bail!("the broker ended the connection: {reason}");
            }
            _ => {}
        }
        Ok(())
    }
}

impl Session for Mqtt {
    fn publish(&mut self, message: &Message) -> Result<()> {
        let Message { topic, body, content_type, headers, retain } = message.clone();
        ensure!(is_topic(&topic), "{topic:?} is no MQTT topic: it is empty, or has + or #");
        let texts = headers.iter().flat_map(|(name, text)| [name, text]).chain(&content_type);
        let texts: Vec<_> = texts.collect();
        ensure!(
            self.protocol == BridgeProtocol::V5 || texts.is_empty(),
            "MQTT 3.1.1 has no headers and no content type"
        );
        ensure!(texts.iter().all(|text| is_string(text)), "a header has more than 65535 bytes");
        let properties =
            v5::PublishProperties { content_type, user_properties: headers, ..Default::default() };
        self.forward(Publish { retain, ..Publish::new(topic, self.qos, body, Some(properties)) })
    }

    fn await_confirms(&mut self) -> Result<()> {
        self.link.flush()?;
        self.await_fewer_than(1)
    }

    fn subscribe(&mut self, filter: &str, _prefetch: u16) -> Result<()> {
        ensure!(is_string(filter) && valid_filter(filter), "{filter:?} is no MQTT topic filter");
        let subscribe = v5::Subscribe::new(v5::Filter::new(filter, self.qos), None);
        let pkid = self.next_packet_id();
        self.send(Packet::Subscribe(v5::Subscribe { pkid, ..subscribe }))?;
        loop {
            match self.await_packet()? {
                Packet::SubAck(v5::SubAck { return_codes, .. }) => match return_codes[..] {
                    [v5::SubscribeReasonCode::Success(_)] => return Ok(()),
                    _ => bail!("the broker refused {filter:?}: {return_codes:?}"),
                },
                packet => self.handle(packet)?,
            }
        }
    }

    fn receive(&mut self, deadline: Option<Instant>) -> Result<Option<Message>> {
        Ok(self.next_publish(deadline)?.map(|publish| {
            let properties = publish.properties.unwrap_or_default();
            Message {
                topic: String::from_utf8_lossy(&publish.topic).into(),
                body: publish.payload.into(),
                content_type: properties.content_type,
                headers: properties.user_properties,
                retain: publish.retain,
            }
        }))
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.acknowledgement.take().map_or(Ok(()), |packet| self.send(packet))
    }

    fn keep_alive(&mut self) -> Result<()> {
        if self.last_sent.elapsed() < self.ping_interval {
            return Ok(());
        }
        self.send(Packet::PingReq(v5::PingReq))?;
        self.link.flush()
    }

    /// A refusal at QoS 0 can only come as the broker's own DISCONNECT.
    fn close(&mut self) -> Result<()> {
        let reason = v5::DisconnectReasonCode::NormalDisconnection;
        self.send(Packet::Disconnect(v5::Disconnect::new(reason)))?;
        self.link.read_to_end()?;
        while let Ok(Some(packet)) = self.take_packet() {
            if matches!(&packet, Packet::Disconnect(end) if end.reason_code != reason) {
                self.handle(packet)?;
            }
        }
        Ok(())
    }
}

/// The virtual host goes before the user's name, as RabbitMQ and Troika read it.
fn login(url: &Url) -> Result<Option<v5::Login>> {
    if url.login.is_none() && url.path.is_none() {
        return Ok(None);
    }
    let super::Login { user, password } = url.login_or_guest();
    let user = url.path.as_ref().map_or(user.clone(), |vhost| format!("{vhost}:{user}"));
    ensure!(is_string(&user) && is_string(&password), "the login is too long, or has a NUL");
    Ok(Some(v5::Login::new(user, password)))
}
