//! CONNECT.

use super::{CONNACK, Client, Message, Property, Reply, Version, packet, session_expiry, string};
use crate::Broker;

#[derive(Clone)]
pub struct Connect {
    version: Version,
    client_id: String,
    pub level: u8,
    pub flags: u8,
    keep_alive_seconds: u16,
    properties: Vec<Property>,
    will: Vec<u8>,
    login: Vec<u8>,
}

const CLEAN_START: u8 = 0x02;

impl Version {
    /// A clean start, with no keep-alive and no login.
    pub fn connect(self, client_id: &str) -> Connect {
        Connect {
            version: self,
            client_id: client_id.into(),
            level: self as u8,
            flags: CLEAN_START,
            keep_alive_seconds: 0,
            properties: Vec::new(),
            will: Vec::new(),
            login: Vec::new(),
        }
    }

    pub fn client(self, broker: &Broker, client_id: &str) -> Client {
        self.connect(client_id).open(broker)
    }

    /// Starts or resumes a session that never expires.
    pub fn resume(self, broker: &Broker, client_id: &str) -> Client {
        self.connect(client_id).lasting().open(broker)
    }

    pub fn subscriber(self, broker: &Broker, client_id: &str, filter: &str, qos: u8) -> Client {
        let mut client = self.client(broker, client_id);
        client.subscribe(filter, qos);
        client
    }
}

impl Connect {
    pub fn resuming(self) -> Self {
        Self { flags: self.flags & !CLEAN_START, ..self }
    }

    pub fn lasting(self) -> Self {
        self.resuming().with(session_expiry(u32::MAX))
    }

    pub fn keep_alive(self, keep_alive_seconds: u16) -> Self {
        Self { keep_alive_seconds, ..self }
    }

    pub fn with(mut self, property: Property) -> Self {
        self.properties.push(property);
        self
    }

    pub fn will(self, will: Message) -> Self {
        let flags = self.flags | 0x04 | will.qos << 3 | u8::from(will.retain) << 5;
        let properties = self.version.properties(&will.properties);
        Self {
            flags,
            will: [properties, string(will.topic), string(will.payload)].concat(),
            ..self
        }
    }

    pub fn login(self, user: &str, password: &str) -> Self {
        Self { flags: self.flags | 0xC0, login: [string(user), string(password)].concat(), ..self }
    }

    pub fn encode(&self) -> Vec<u8> {
        let name = string(if self.version == Version::V31 { "MQIsdp" } else { "MQTT" });
        let head =
            [name, vec![self.level, self.flags], self.keep_alive_seconds.to_be_bytes().into()];
        let (properties, id) = (self.version.properties(&self.properties), string(&self.client_id));
        packet(0x10, &[&head.concat(), &properties, &id, &self.will, &self.login])
    }

    /// Sends it, and what follows in the same write, without waiting.
    pub fn send(&self, broker: &Broker, behind: &[u8]) -> Client {
        let mut client = Client::dial(broker, self.version);
        client.send([&self.encode(), behind].concat());
        client
    }

    /// Checks that the first packet is a CONNACK of success (MQTT-3.1.4-5, MQTT-3.2.0-1).
    #[track_caller]
    pub fn open(&self, broker: &Broker) -> Client {
        let mut client = self.send(broker, &[]);
        client.connack = client.expect(CONNACK);
        assert_eq!((client.connack.code(), client.inbox.len()), (0, 0), "{:?}", client.connack);
        client
    }

    /// The CONNACK, if one comes before the close (MQTT-3.2.2-6, MQTT-3.2.2-7, MQTT-3.14.0-1).
    #[track_caller]
    pub fn refusal(&self, broker: &Broker) -> Option<Reply> {
        self.send(broker, &[]).last_words().inspect(|reply| {
            assert_eq!((reply.first_byte, reply.session_present), (CONNACK, false));
        })
    }
}
