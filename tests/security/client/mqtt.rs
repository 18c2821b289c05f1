//! As much of MQTT 5.0 as it takes to see reason codes.

use std::collections::VecDeque;
use std::net::SocketAddr;

use troika_test_support::Raw;

use super::{Login, Outcome, Place, Step};

pub struct Mqtt {
    pub raw: Raw,
    pub has_resumed: bool,
    early: VecDeque<String>,
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

fn packet(first_byte: u8, fields: &[&[u8]]) -> Vec<u8> {
    let (body, mut bytes) = (fields.concat(), vec![first_byte]);
    let mut length = body.len();
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    [bytes, vec![length as u8], body].concat()
}

fn topic(place: Place<'_>) -> Option<String> {
    match place {
        Place::Topic(topic) => Some(topic.into()),
        Place::Queue(name) => Some(format!("$queue/{name}")),
        Place::Exchange(_) => None,
    }
}

/// The reason string is somewhere in `body`.
fn outcome(code: u8, body: &[u8]) -> Outcome {
    if code < 0x80 { Ok(()) } else { Err(format!("{code:#x} {}", String::from_utf8_lossy(body))) }
}

impl Mqtt {
    pub fn connect_packet(login: Login<'_>, will: Option<Place<'_>>) -> Vec<u8> {
        let (mut flags, properties): (u8, &[u8]) =
            if login.client_id.is_empty() { (0xC2, &[0]) } else { (0xC0, &[5, 0x11, 0, 1, 0, 0]) };
        let will = will.map_or(Vec::new(), |place| {
            flags |= 0x0C;
            [vec![0], string(&topic(place).unwrap()), string(place.name())].concat()
        });
        let user = string(&format!("{}:{}", login.vhost, login.user));
        let (id, password) = (string(login.client_id), string(login.password));
        packet(
            0x10,
            &[&string("MQTT"), &[5, flags, 0, 0], properties, &id, &will, &user, &password],
        )
    }

    pub fn publish_packet(topic: &str, body: &[u8], retain: bool) -> Vec<u8> {
        packet(0x32 | u8::from(retain), &[&string(topic), &[0, 1, 0], body])
    }

    pub async fn connect(
        address: SocketAddr,
        login: Login<'_>,
        will: Option<Place<'_>>,
    ) -> Outcome<Self> {
        let (raw, early) = (Raw::connect(address).await, VecDeque::new());
        let mut client = Self { raw, has_resumed: false, early };
        let connack = client.ask(Self::connect_packet(login, will)).await?;
        client.has_resumed = connack[0] == 1;
        outcome(connack[1], &connack).map(|()| client)
    }

    /// `None` for a message, which joins `early`.
    async fn read(&mut self) -> Outcome<Option<Vec<u8>>> {
        let first_byte = self.raw.try_read(1).await.ok_or("closed")?[0];
        let mut length = 0;
        for shift in (0..).step_by(7) {
            let byte = self.raw.read(1).await[0];
            length |= usize::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                break;
            }
        }
        let body = self.raw.read(length).await;
        match first_byte >> 4 {
            3 => {
                let mut rest = &body[2 + usize::from(u16::from_be_bytes([body[0], body[1]]))..];
                if first_byte & 6 != 0 {
                    self.raw.send(packet(0x40, &[&rest[..2]])).await;
                    rest = &rest[2..];
                }
                let text = String::from_utf8_lossy(&rest[1 + usize::from(rest[0])..]);
                self.early.push_back(text.into());
                Ok(None)
            }
            14 => outcome(body[0], &body).map(|()| None),
            _ => Ok(Some(body)),
        }
    }

    async fn ask(&mut self, packet: Vec<u8>) -> Outcome<Vec<u8>> {
        self.raw.try_send(packet).await.map_err(|error| error.to_string())?;
        loop {
            if let Some(reply) = self.read().await? {
                return Ok(reply);
            }
        }
    }

    pub async fn publish(&mut self, topic: &str, body: &[u8], retain: bool) -> Outcome {
        let puback = self.ask(Self::publish_packet(topic, body, retain)).await?;
        outcome(puback.get(2).copied().unwrap_or(0), &puback)
    }

    pub async fn subscribe(&mut self, filter: &str) -> Outcome {
        let suback = self.ask(packet(0x82, &[&[0, 1, 0], &string(filter), &[1]])).await?;
        outcome(suback[suback.len() - 1], &suback)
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
