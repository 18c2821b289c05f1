//! MQTT 3.1.1 packet by packet, for tests that must choose when each one is sent.

use std::net::SocketAddr;

use bytes::BytesMut;
use rumqttc::{Connect, Packet, Publish, QoS, Subscribe};

use crate::Raw;

pub fn encode(packet: &Packet) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    packet.write(&mut bytes, usize::MAX).unwrap();
    bytes.into()
}

/// Starts or resumes a persistent session, with no keep-alive.
pub fn connect(client_id: &str) -> Packet {
    Packet::Connect(Connect { clean_session: false, keep_alive: 0, ..Connect::new(client_id) })
}

pub fn publish(pkid: u16, topic: &str, qos: QoS, body: impl Into<Vec<u8>>) -> Packet {
    Packet::Publish(Publish { pkid, ..Publish::new(topic, qos, body) })
}

pub fn subscribe(filter: &str, qos: QoS) -> Packet {
    Packet::Subscribe(Subscribe { pkid: u16::MAX, ..Subscribe::new(filter, qos) })
}

/// A connection. Each method gives `None` once it has ended.
#[derive(Debug)]
pub struct Wire(pub Raw);

impl Wire {
    /// Connects with a persistent session, and says whether the broker had it already.
    pub async fn resume(address: SocketAddr, client_id: &str) -> Option<(Self, bool)> {
        let mut wire = Self(Raw::try_connect(address).await?);
        match wire.exchange(connect(client_id)).await? {
            Packet::ConnAck(connack) => Some((wire, connack.session_present)),
            other => panic!("expected CONNACK, got {other:?}"),
        }
    }

    pub async fn send(&mut self, packet: Packet) -> Option<()> {
        self.0.try_send(encode(&packet)).await.ok()
    }

    pub async fn receive(&mut self) -> Option<Packet> {
        let mut bytes = BytesMut::new();
        loop {
            match Packet::read(&mut bytes, usize::MAX) {
                Err(rumqttc::Error::InsufficientBytes(length)) => {
                    bytes.extend_from_slice(&self.0.try_read(length).await?);
                }
                packet => return Some(packet.unwrap()),
            }
        }
    }

    pub async fn exchange(&mut self, packet: Packet) -> Option<Packet> {
        self.send(packet).await?;
        self.receive().await
    }
}
