//! As much of MQTT 5.0 as it takes to see reason codes.

use std::collections::VecDeque;
use std::net::SocketAddr;

use troika_test_support::Raw;
use troika_test_support::mqtt_raw::{
    self, DISCONNECT, Message, PUBACK, Packet, Reply, V5, message, packet,
};

use super::{Login, Outcome, Place, Step};

pub struct Mqtt {
    pub raw: Raw,
    pub has_resumed: bool,
    early: VecDeque<String>,
}

fn topic(place: Place<'_>) -> Option<String> {
    match place {
        Place::Topic(topic) => Some(topic.into()),
        Place::Queue(name) => Some(format!("$queue/{name}")),
        Place::Exchange(_) => None,
    }
}

fn outcome(reply: &Reply) -> Outcome {
    match reply.code() {
        ..0x80 => Ok(()),
        code => Err(format!("{code:#x} {}", reply.reason_string().unwrap_or_default())),
    }
}

impl Mqtt {
    pub fn connect_packet(login: Login<'_>, will: Option<Place<'_>>) -> Vec<u8> {
        let user = format!("{}:{}", login.vhost, login.user);
        let mut connect = V5.connect(login.client_id).login(&user, login.password);
        if !login.client_id.is_empty() {
            connect = connect.resuming().with(mqtt_raw::session_expiry(1 << 16));
        }
        if let Some(place) = will {
            connect = connect.will(message(&topic(place).unwrap(), 1, place.name()));
        }
        connect.encode()
    }

    pub fn publish_packet(topic: &str, body: &[u8], retain: bool) -> Vec<u8> {
        Message { retain, ..message(topic, 1, body) }.encode(V5)
    }

    pub async fn connect(
        address: SocketAddr,
        login: Login<'_>,
        will: Option<Place<'_>>,
    ) -> Outcome<Self> {
        let (raw, early) = (Raw::connect(address).await, VecDeque::new());
        let mut client = Self { raw, has_resumed: false, early };
        let connack = client.ask(Self::connect_packet(login, will)).await?;
        client.has_resumed = connack.session_present;
        outcome(&connack).map(|()| client)
    }

    /// `None` for a message, which joins `early`.
    async fn read(&mut self) -> Outcome<Option<Reply>> {
        match Packet::read(&mut self.raw, V5).await.ok_or("closed")? {
            Packet::Message(message) => {
                if message.qos > 0 {
                    self.raw.send(packet(PUBACK, &[&message.id.to_be_bytes()])).await;
                }
                self.early.push_back(String::from_utf8_lossy(&message.payload).into());
                Ok(None)
            }
            Packet::Reply(reply) if reply.first_byte == DISCONNECT => {
                outcome(&reply).map(|()| None)
            }
            Packet::Reply(reply) => Ok(Some(reply)),
        }
    }

    async fn ask(&mut self, packet: Vec<u8>) -> Outcome<Reply> {
        self.raw.try_send(packet).await.map_err(|error| error.to_string())?;
        loop {
            if let Some(reply) = self.read().await? {
                return Ok(reply);
            }
        }
    }

    pub async fn publish(&mut self, topic: &str, body: &[u8], retain: bool) -> Outcome {
        outcome(&self.ask(Self::publish_packet(topic, body, retain)).await?)
    }

    pub async fn subscribe(&mut self, filter: &str) -> Outcome {
        outcome(&self.ask(V5.subscribe(1, &[(filter, 1)], &[])).await?)
    }

    /// Once this returns, the broker has seen the connection end.
    pub async fn hang_up(mut self) {
        self.raw.finish_sending().await;
        self.raw.read_to_close().await;
    }

    pub(super) async fn attempt(&mut self, step: Step<'_>) -> Option<Outcome> {
        Some(match step {
            Step::Publish(to) => self.publish(&topic(to)?, to.name().as_bytes(), false).await,
            Step::Retain(topic) => self.publish(topic, topic.as_bytes(), true).await,
            Step::Delay(to @ Place::Topic(name)) => {
                self.publish(&format!("$delayed/1/{}", topic(to)?), name.as_bytes(), false).await
            }
            Step::Subscribe(place) => self.subscribe(&topic(place)?).await,
            Step::Share(filter) => self.subscribe(&format!("$share/group/{filter}")).await,
            _ => return None,
        })
    }

    pub async fn receive(&mut self) -> Outcome<String> {
        while self.early.is_empty() {
            self.read().await?;
        }
        Ok(self.early.pop_front().unwrap())
    }
}
