//! A blocking client for all three versions, which sends exactly what its test tells it to.
//!
//! No library speaks 3.1, breaks the protocol on request and leaves acknowledgements to its caller.

mod connect;
mod packets;
mod property;

use std::collections::VecDeque;
use std::io::{BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};

use crate::{Broker, DEADLINE};
pub use connect::Connect;
pub use packets::Version::{V5, V31, V311};
pub use packets::*;
pub use property::*;

pub const NO_LOCAL: u8 = 1 << 2;
pub const RETAIN_AS_PUBLISHED: u8 = 1 << 3;
pub const RETAINED_IF_NEW: u8 = 1 << 4;
pub const RETAINED_NEVER: u8 = 2 << 4;

pub const NOTHING: [&str; 0] = [];

pub struct Client {
    stream: BufReader<TcpStream>,
    version: Version,
    pub connack: Reply,
    /// Messages that came while it waited for a reply.
    inbox: VecDeque<Message>,
}

impl Client {
    pub fn dial(broker: &Broker, version: Version) -> Self {
        let stream = TcpStream::connect(broker.mqtt()).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream.set_write_timeout(Some(DEADLINE)).unwrap();
        let (stream, connack, inbox) = (BufReader::new(stream), Reply::default(), VecDeque::new());
        Self { stream, version, connack, inbox }
    }

    /// A closed connection shows at the next read.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        if let Err(error) = self.stream.get_mut().write_all(bytes.as_ref()) {
            assert_ne!(error.kind(), ErrorKind::WouldBlock, "the broker does not read");
        }
    }

    pub fn send_message(&mut self, message: &Message) {
        self.send(message.encode(self.version));
    }

    pub fn send_ack(&mut self, first_byte: u8, id: u16) {
        self.send(packet(first_byte, &[&id.to_be_bytes()]));
    }

    #[track_caller]
    fn read(&mut self, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        let error = self.stream.read_exact(&mut bytes).err().map(|error| error.kind());
        assert_ne!(error, Some(ErrorKind::WouldBlock), "timed out, holding {:?}", self.inbox);
        error.is_none().then_some(bytes)
    }

    /// `None` once the connection has ended. Checks that its length is minimal (MQTT-1.5.5-1).
    #[track_caller]
    pub fn next_packet(&mut self) -> Option<Packet> {
        let mut header = self.read(2)?;
        while header[header.len() - 1] >= 0x80 {
            header.extend(self.read(1)?);
        }
        let length = Cursor(&header[1..]).variable();
        assert_eq!(header[1..], variable(length));
        Some(Packet::decode(header[0], &self.read(length)?, self.version))
    }

    #[track_caller]
    fn next_reply(&mut self) -> Option<Reply> {
        loop {
            match self.next_packet()? {
                Packet::Message(message) => self.inbox.push_back(message),
                Packet::Reply(reply) => return Some(reply),
            }
        }
    }

    /// The next packet other than PUBLISH.
    #[track_caller]
    pub fn expect(&mut self, first_byte: u8) -> Reply {
        let reply = self.next_reply().expect("the connection to be open");
        assert_eq!(reply.first_byte, first_byte, "{reply:?}: {:?}", reply.reason_string());
        reply
    }

    /// Checks that it repeats the packet id (MQTT-2.2.1-5, MQTT-2.2.1-6).
    #[track_caller]
    pub fn expect_ack(&mut self, first_byte: u8, id: u16) -> Reply {
        let reply = self.expect(first_byte);
        assert_eq!(reply.id, id);
        reply
    }

    /// Goes through the whole exchange that the QoS has (MQTT-3.3.4-1), and gives its first reply.
    #[track_caller]
    pub fn try_publish(&mut self, message: Message) -> Reply {
        self.send_message(&message);
        let reply = match message.qos {
            0 => return Reply::default(),
            1 => return self.expect_ack(PUBACK, message.id),
            _ => self.expect_ack(PUBREC, message.id),
        };
        if reply.code() < 0x80 {
            self.send_ack(PUBREL, message.id);
            assert_eq!(self.expect_ack(PUBCOMP, message.id).code(), 0);
        }
        reply
    }

    /// Returns once the broker has it, at any QoS, so that other clients cannot race it.
    #[track_caller]
    pub fn publish(&mut self, message: Message) {
        let qos = message.qos;
        let reply = self.try_publish(message);
        assert!(reply.code() < 0x80, "{reply:?}");
        if qos == 0 {
            self.sync();
        }
    }

    /// Sends QoS 0 and 1 messages in one write, and waits until the broker has them all.
    #[track_caller]
    pub fn publish_all(&mut self, messages: impl IntoIterator<Item = Message>) {
        let (mut bytes, mut ids) = (Vec::new(), 1..1);
        for message in messages {
            let qos = message.qos;
            bytes.extend(message.numbered(ids.end).encode(self.version));
            ids.end += u16::from(qos);
        }
        self.send(bytes);
        for id in ids {
            assert!(self.expect_ack(PUBACK, id).code() < 0x80);
        }
        self.sync();
    }

    #[track_caller]
    pub fn subscribe_all(&mut self, filters: &[(&str, u8)], properties: &[Property]) -> Reply {
        self.send(self.version.subscribe(8, filters, properties));
        self.expect_ack(SUBACK, 8)
    }

    #[track_caller]
    pub fn subscribe(&mut self, filter: &str, options: u8) {
        assert_eq!(self.subscribe_all(&[(filter, options)], &[]).codes, [options & 3]);
    }

    #[track_caller]
    pub fn unsubscribe(&mut self, filters: &[&str]) -> Vec<u8> {
        self.send(self.version.unsubscribe(10, filters));
        self.expect_ack(UNSUBACK, 10).codes
    }

    /// Returns once the broker has handled all that was sent. Unlike a ping, this keeps its place.
    #[track_caller]
    pub fn sync(&mut self) {
        self.unsubscribe(&["$sync"]);
    }

    /// The next message, unacknowledged.
    #[track_caller]
    pub fn receive(&mut self) -> Message {
        if let Some(message) = self.inbox.pop_front() {
            return message;
        }
        match self.next_packet() {
            Some(Packet::Message(message)) => message,
            other => panic!("expected PUBLISH, got {other:?}"),
        }
    }

    #[track_caller]
    pub fn acknowledge(&mut self, message: &Message) {
        if message.qos == 1 {
            self.send_ack(PUBACK, message.id);
        } else if message.qos == 2 {
            self.send_ack(PUBREC, message.id);
            self.expect_ack(PUBREL, message.id);
            self.send_ack(PUBCOMP, message.id);
        }
    }

    /// The next message, acknowledged.
    #[track_caller]
    pub fn take(&mut self) -> Message {
        let message = self.receive();
        self.acknowledge(&message);
        message
    }

    /// The messages that have come by the end of two round trips, unacknowledged.
    #[track_caller]
    pub fn arrived(&mut self) -> Vec<Message> {
        self.sync();
        self.sync();
        self.inbox.drain(..).collect()
    }

    /// Exactly this many, unacknowledged. Round trips do not wait for those that come from disk.
    #[track_caller]
    pub fn exactly(&mut self, count: usize) -> Vec<Message> {
        let messages = (0..count).map(|_| self.receive()).collect();
        assert_eq!(self.arrived(), []);
        messages
    }

    /// Takes all that its session holds, by sending itself a marker that must come last.
    #[track_caller]
    pub fn take_all(&mut self) -> Vec<Message> {
        let marker = format!("$marker/{}", self.stream.get_ref().local_addr().unwrap().port());
        self.subscribe(&marker, 1);
        self.publish(message(&marker, 1, ""));
        self.unsubscribe(&[&marker]);
        let mut messages = Vec::new();
        loop {
            match self.take() {
                last if last.topic == marker => break self.sync(),
                message => messages.push(message),
            }
        }
        messages
    }

    /// The payloads of [`take_all`](Self::take_all).
    #[track_caller]
    pub fn texts(&mut self) -> Vec<String> {
        self.take_all().iter().map(|message| message.text().into()).collect()
    }

    /// The one reply, if any, that comes before the broker closes the connection.
    #[track_caller]
    pub fn last_words(&mut self) -> Option<Reply> {
        let reply = self.next_reply()?;
        let more = self.next_packet();
        assert!(more.is_none(), "{more:?} after {reply:?}");
        Some(reply)
    }

    /// Checks that the broker closes. In 5.0 a DISCONNECT comes last, with `code`, a cause and no
    /// other property (MQTT-3.14.2-1, MQTT-3.14.2-2, MQTT-3.14.4-1, MQTT-3.14.4-2).
    #[track_caller]
    pub fn expect_disconnect(&mut self, code: u8) {
        let last = self.last_words();
        let seen = last.as_ref().map(|last| (last.first_byte, last.code(), last.properties.len()));
        assert_eq!(seen, self.version.pick(None, Some((DISCONNECT, code, 1))), "{last:?}");
    }

    /// Ends without DISCONNECT, and waits for the broker to close its side.
    #[track_caller]
    pub fn hang_up(mut self) {
        let _already_reset = self.stream.get_ref().shutdown(Shutdown::Write);
        while self.next_packet().is_some() {}
    }

    #[track_caller]
    pub fn disconnect(self) {
        self.disconnect_with(&[]);
    }

    #[track_caller]
    pub fn disconnect_with(mut self, fields: &[&[u8]]) {
        self.send(packet(DISCONNECT, fields));
        assert_eq!(self.last_words(), None);
    }
}
