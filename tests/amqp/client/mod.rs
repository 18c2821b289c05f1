//! A blocking client that sends just what a test says, and shows all that comes back, in order.

#[macro_use]
mod macros;
mod shortcuts;
pub mod wire;

use std::collections::VecDeque;
use std::net::SocketAddr;

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::AMQPClass;
pub use amq_protocol::protocol::basic::AMQPProperties as Properties;
use amq_protocol::types::AMQPValue;
use troika_test_support::Broker;

pub use self::macros::value;
pub use self::shortcuts::{NOTHING, eventually, expiring, headers};
use self::wire::{BODY, PROTOCOL_HEADER, Wire, frame, header_frame, method_frame, property_bytes};

/// Why the broker closed a channel or the connection.
#[derive(Debug)]
pub struct Closed {
    pub code: u16,
    pub text: String,
    pub culprit: (u16, u16),
    pub is_connection: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub consumer: String,
    pub tag: u64,
    pub redelivered: bool,
    pub exchange: String,
    pub key: String,
    /// What `basic.get-ok` says is left.
    pub remaining: u32,
    pub properties: Properties,
    pub body: Vec<u8>,
}

impl Message {
    pub fn text(&self) -> String {
        String::from_utf8(self.body.clone()).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<AMQPValue> {
        self.properties.headers().as_ref()?.inner().get(name).cloned()
    }
}

#[derive(Debug, PartialEq)]
pub enum Incoming {
    Delivered(Message),
    Got(Message),
    Returned(Message),
    Method(AMQPClass),
}

pub struct Client {
    pub wire: Wire,
    /// Where methods are sent.
    pub channel: u16,
    /// What came unasked while a reply was awaited.
    pub early: VecDeque<Incoming>,
}

/// A broker with default settings, and a client of it.
pub fn start() -> (Broker, Client) {
    start_with("")
}

pub fn start_with(settings: &str) -> (Broker, Client) {
    let broker = Broker::setup().settings(settings).start();
    let client = Client::connect(&broker);
    (broker, client)
}

/// `kill -9`, and a client of the next start.
pub fn crash(broker: &mut Broker) -> Client {
    broker.restart();
    Client::connect(broker)
}

pub fn start_ok() -> AMQPClass {
    let capabilities = table! {
        "authentication_failure_close" => true,
        "connection.blocked" => true,
        "consumer_cancel_notify" => true,
    };
    let client_properties = table! { "capabilities" => capabilities };
    let (mechanism, response, locale) = ("PLAIN", "\0guest\0guest", "en_US");
    method!(connection::StartOk { client_properties, mechanism, response, locale })
}

pub fn tune_ok(frame_max: u32, heartbeat: u16) -> AMQPClass {
    method!(connection::TuneOk { channel_max: 2_047u16, frame_max, heartbeat })
}

impl Client {
    /// Logs in as `guest`, and opens channel 1.
    pub fn connect(broker: &Broker) -> Self {
        Self::connect_with(broker.amqp(), start_ok(), tune_ok(128 << 10, 0))
    }

    pub fn connect_with(address: SocketAddr, start_ok: AMQPClass, tune_ok: AMQPClass) -> Self {
        let mut client = Self::greet(address).0;
        client.call(start_ok);
        if let is!(connection::TuneOk, tune) = &tune_ok {
            client.wire.frame_max = tune.frame_max as usize;
        }
        client.send(tune_ok);
        client.call(method!(connection::Open { virtual_host: "/" }));
        client.open(1);
        client
    }

    /// Goes as far as `connection.start`, and returns that too.
    pub fn greet(address: SocketAddr) -> (Self, AMQPClass) {
        let mut client = Self { wire: Wire::connect(address), channel: 0, early: VecDeque::new() };
        client.wire.write(PROTOCOL_HEADER);
        let start = client.next_method();
        (client, start)
    }

    pub fn open(&mut self, channel: u16) {
        self.on(channel).call(method!(channel::Open));
    }

    pub fn on(&mut self, channel: u16) -> &mut Self {
        self.channel = channel;
        self
    }

    pub fn send(&mut self, method: AMQPClass) {
        let channel = if matches!(method, AMQPClass::Connection(_)) { 0 } else { self.channel };
        self.wire.write(method_frame(channel, method));
    }

    pub fn send_content(&mut self, publish: AMQPClass, properties: &Properties, body: &[u8]) {
        let mut bytes = method_frame(self.channel, publish);
        bytes.extend(header_frame(self.channel, body.len() as u64, &property_bytes(properties)));
        for part in body.chunks(self.wire.frame_max - 8) {
            bytes.extend(frame(BODY, self.channel, part));
        }
        self.wire.write(bytes);
    }

    #[track_caller]
    pub fn call(&mut self, method: AMQPClass) -> Incoming {
        self.try_call(method).unwrap()
    }

    /// A channel that the broker closes is opened again.
    pub fn try_call(&mut self, method: AMQPClass) -> Result<Incoming, Closed> {
        self.send(method);
        self.reply()
    }

    /// The code with which the method closes its channel.
    #[track_caller]
    pub fn refusal(&mut self, method: AMQPClass) -> u16 {
        let closed = self.try_call(method).unwrap_err();
        assert!(!closed.is_connection, "{closed:?}");
        closed.code
    }

    /// Waits for the broker to close the channel or the connection.
    #[track_caller]
    pub fn closed(&mut self) -> Closed {
        self.reply().unwrap_err()
    }

    pub fn reply(&mut self) -> Result<Incoming, Closed> {
        loop {
            match self.read()? {
                unasked @ (Incoming::Delivered(_)
                | Incoming::Returned(_)
                | Incoming::Method(
                    is!(basic::Ack)
                    | is!(basic::Nack)
                    | is!(basic::Cancel)
                    | is!(connection::Blocked)
                    | is!(connection::Unblocked),
                )) => self.early.push_back(unasked),
                reply => return Ok(reply),
            }
        }
    }

    #[track_caller]
    pub fn next(&mut self) -> Incoming {
        self.early.pop_front().map_or_else(|| self.read(), Ok).unwrap()
    }

    #[track_caller]
    pub fn next_method(&mut self) -> AMQPClass {
        match self.next() {
            Incoming::Method(method) => method,
            other => panic!("expected a method, got {other:?}"),
        }
    }

    fn read(&mut self) -> Result<Incoming, Closed> {
        let (channel, method) = match self.wire.frame().expect("the connection to be open") {
            AMQPFrame::Method(channel, method) => (channel, method),
            AMQPFrame::Heartbeat => return self.read(),
            other => panic!("expected a method, got {other:?}"),
        };
        macro_rules! closed {
            ($close:ident) => {
                Err(Closed {
                    code: $close.reply_code,
                    text: $close.reply_text.into(),
                    culprit: ($close.class_id, $close.method_id),
                    is_connection: channel == 0,
                })
            };
        }
        macro_rules! message {
            ($method:ident $(, $field:ident: $value:expr)*) => {
                Message {
                    exchange: $method.exchange.into(),
                    key: $method.routing_key.into(),
                    $($field: $value,)*
                    ..self.read_content(channel)
                }
            };
        }
        Ok(match method {
            is!(connection::Close, close) => {
                self.send(method!(connection::CloseOk));
                return closed!(close);
            }
            is!(channel::Close, close) => {
                self.on(channel).send(method!(channel::CloseOk));
                self.open(channel);
                return closed!(close);
            }
            is!(basic::Deliver, it) => Incoming::Delivered(message!(
                it, tag: it.delivery_tag, redelivered: it.redelivered,
                consumer: it.consumer_tag.into()
            )),
            is!(basic::GetOk, it) => Incoming::Got(message!(
                it, tag: it.delivery_tag, redelivered: it.redelivered, remaining: it.message_count
            )),
            is!(basic::Return, it) => {
                assert_eq!((it.reply_code, it.reply_text.as_str()), (312, "NO_ROUTE"));
                Incoming::Returned(message!(it))
            }
            other => Incoming::Method(other),
        })
    }

    fn read_content(&mut self, channel: u16) -> Message {
        let header = match self.wire.frame() {
            Some(AMQPFrame::Header(on, header)) if on == channel => header,
            other => panic!("expected a content header, got {other:?}"),
        };
        let mut body = Vec::new();
        while body.len() as u64 != header.body_size {
            match self.wire.frame() {
                Some(AMQPFrame::Body(on, part)) if on == channel => body.extend(part),
                other => panic!("expected a body frame, got {other:?}"),
            }
        }
        Message { properties: header.properties, body, ..Message::default() }
    }
}
