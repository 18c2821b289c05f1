//! A blocking MQTT 3.1.1 client, for what `troika bench` has no workload for.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bytes::BytesMut;
use rumqttc::mqttbytes::Error;
use rumqttc::{
    Connect, ConnectReturnCode, Packet, PubAck, Publish, QoS, Subscribe, SubscribeFilter,
    SubscribeReasonCode,
};

const TIMEOUT: Duration = Duration::from_secs(60);
const READ_BYTES: usize = 16 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Session {
    Clean,
    Persistent,
    /// Persistent, and the broker must have it already.
    Resumed,
}

pub struct Mqtt {
    stream: TcpStream,
    input: BytesMut,
    /// Written when the client next waits for the broker.
    output: BytesMut,
    last_packet_id: u16,
}

impl Mqtt {
    pub fn connect(address: &str, client_id: &str, session: Session) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        let mut client =
            Self { stream, input: BytesMut::new(), output: BytesMut::new(), last_packet_id: 0 };
        let clean_session = session == Session::Clean;
        let connect = Connect { clean_session, keep_alive: u16::MAX, ..Connect::new(client_id) };
        client.send(Packet::Connect(connect))?;
        let Packet::ConnAck(connack) = client.next()? else { bail!("no CONNACK came") };
        ensure!(connack.code == ConnectReturnCode::Success, "the broker said {:?}", connack.code);
        ensure!(connack.session_present || session != Session::Resumed, "the session is gone");
        Ok(client)
    }

    /// Subscribes at QoS 1, and waits for the broker to agree.
    pub fn subscribe(&mut self, filters: impl IntoIterator<Item = String>) -> Result<()> {
        self.send_subscribe(filters)?;
        self.await_suback()
    }

    pub fn send_subscribe(&mut self, filters: impl IntoIterator<Item = String>) -> Result<()> {
        let filters = filters.into_iter().map(|path| SubscribeFilter::new(path, QoS::AtLeastOnce));
        let subscribe = Subscribe { pkid: self.packet_id(), filters: filters.collect() };
        self.send(Packet::Subscribe(subscribe))
    }

    pub fn await_suback(&mut self) -> Result<()> {
        let Packet::SubAck(suback) = self.next()? else { bail!("no SUBACK came") };
        let refused = suback.return_codes.contains(&SubscribeReasonCode::Failure);
        ensure!(!refused, "the broker refused a subscription");
        Ok(())
    }

    pub fn publish(&mut self, topic: &str, qos: QoS, retain: bool, body: &[u8]) -> Result<()> {
        let publish = Publish { pkid: self.packet_id(), retain, ..Publish::new(topic, qos, body) };
        self.send(Packet::Publish(publish))
    }

    /// Waits for this many PUBACKs and this many messages, in any order, and gives the last message.
    pub fn expect(&mut self, mut confirms: u64, mut messages: u64) -> Result<Option<Publish>> {
        let mut last = None;
        while confirms + messages > 0 {
            match self.next()? {
                Packet::PubAck(_) if confirms > 0 => confirms -= 1,
                Packet::Publish(publish) if messages > 0 => {
                    if publish.qos == QoS::AtLeastOnce {
                        self.send(Packet::PubAck(PubAck::new(publish.pkid)))?;
                    }
                    (messages, last) = (messages - 1, Some(publish));
                }
                other => bail!("the broker sent {other:?} unasked"),
            }
        }
        Ok(last)
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(self.stream.write_all(&self.output.split())?)
    }

    /// Lets the broker close first, or this side would run out of ports.
    pub fn disconnect(mut self) -> Result<()> {
        self.send(Packet::Disconnect)?;
        self.flush()?;
        let surplus_bytes = self.input.len() + self.stream.read_to_end(&mut Vec::new())?;
        ensure!(surplus_bytes == 0, "the broker sent more than was due");
        Ok(())
    }

    fn packet_id(&mut self) -> u16 {
        self.last_packet_id = self.last_packet_id % u16::MAX + 1;
        self.last_packet_id
    }

    fn send(&mut self, packet: Packet) -> Result<()> {
        Ok(packet.write(&mut self.output, usize::MAX).map(drop)?)
    }

    fn next(&mut self) -> Result<Packet> {
        loop {
            match Packet::read(&mut self.input, usize::MAX) {
                Err(Error::InsufficientBytes(_)) => self.flush()?,
                packet => return Ok(packet?),
            }
            let mut buffer = [0; READ_BYTES];
            let bytes = self.stream.read(&mut buffer)?;
            ensure!(bytes > 0, "the broker closed the connection");
            self.input.extend_from_slice(&buffer[..bytes]);
        }
    }
}
