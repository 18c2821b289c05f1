//! Where the broker listens.

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const LOCALHOST: &str = "localhost";
const OFF: &str = "off";

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Listen {
    pub mqtt: Addresses,
    pub amqp: Addresses,
    pub stomp: Addresses,
    pub http: Addresses,
    /// WebSocket alone, with no API.
    pub websocket: Addresses,
    /// These five are the same, over TLS.
    pub mqtts: Addresses,
    pub amqps: Addresses,
    pub stomps: Addresses,
    pub https: Addresses,
    pub wss: Addresses,
    /// `/metrics` and the probes alone, with no login.
    pub metrics: Addresses,
    /// The listeners on which every connection starts with a PROXY header.
    pub proxy_protocol: Vec<ListenerName>,
    /// Whom a client with no login or an unknown name becomes, on each listener that has one.
    pub anonymous_user: BTreeMap<ListenerName, String>,
    /// The origins whose pages may use `guest`, or no login, over WebSocket.
    pub guest_origins: Vec<String>,
}

impl Default for Listen {
    fn default() -> Self {
        let local = |port| Addresses(vec![Address { host: LOCALHOST.into(), port }]);
        Self {
            mqtt: local(1883),
            amqp: local(5672),
            stomp: local(61613),
            http: local(15672),
            websocket: Addresses::OFF,
            mqtts: Addresses::OFF,
            amqps: Addresses::OFF,
            stomps: Addresses::OFF,
            https: Addresses::OFF,
            wss: Addresses::OFF,
            metrics: Addresses::OFF,
            proxy_protocol: Vec::new(),
            anonymous_user: BTreeMap::new(),
            guest_origins: Vec::new(),
        }
    }
}

impl Listen {
    pub fn addresses(&self, listener: ListenerName) -> &Addresses {
        match listener {
            ListenerName::Mqtt => &self.mqtt,
            ListenerName::Amqp => &self.amqp,
            ListenerName::Stomp => &self.stomp,
            ListenerName::Http => &self.http,
            ListenerName::Websocket => &self.websocket,
            ListenerName::Mqtts => &self.mqtts,
            ListenerName::Amqps => &self.amqps,
            ListenerName::Stomps => &self.stomps,
            ListenerName::Https => &self.https,
            ListenerName::Wss => &self.wss,
            ListenerName::Metrics => &self.metrics,
        }
    }
}

/// A listener, as the settings, the flags and the log call it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(remote = "Self", rename_all = "lowercase")]
pub enum ListenerName {
    Mqtt,
    Amqp,
    Stomp,
    Http,
    Websocket,
    Mqtts,
    Amqps,
    Stomps,
    Https,
    Wss,
    Metrics,
}

impl ListenerName {
    pub fn has_tls(self) -> bool {
        matches!(self, Self::Mqtts | Self::Amqps | Self::Stomps | Self::Https | Self::Wss)
    }
}

/// In any letter case.
impl<'de> Deserialize<'de> for ListenerName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(crate::keyword::lowercase(deserializer)?)
    }
}

impl Serialize for ListenerName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl fmt::Display for ListenerName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Self::serialize(self, formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A name, or an IP address without brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn is_localhost(&self) -> bool {
        self.host.eq_ignore_ascii_case(LOCALHOST)
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (host, port) = text.rsplit_once(':').unwrap_or((LOCALHOST, text));
        let is_name_character = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(ip) => ip.parse::<Ipv6Addr>().is_ok().then_some(ip),
            None => (!host.is_empty() && host.chars().all(is_name_character)).then_some(host),
        };
        match (host, port.parse()) {
            (Some(host), Ok(port)) => Ok(Self { host: host.into(), port }),
            _ => Err(format!(
                "{text:?} is not an address such as 0.0.0.0:1883, [::1]:1883 or localhost:1883"
            )),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { host, port } if host.contains(':') => write!(formatter, "[{host}]:{port}"),
            Self { host, port } => write!(formatter, "{host}:{port}"),
        }
    }
}

/// The addresses of one listener. With none, it is off.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "Written", into = "String")]
pub struct Addresses(pub Vec<Address>);

impl Addresses {
    const OFF: Self = Self(Vec::new());
}

impl FromStr for Addresses {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case(OFF) {
            return Ok(Self::OFF);
        }
        text.split(',').map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl From<Addresses> for String {
    fn from(Addresses(addresses): Addresses) -> Self {
        let texts: Vec<_> = addresses.iter().map(Address::to_string).collect();
        if texts.is_empty() { OFF.into() } else { texts.join(", ") }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected \"HOST:PORT\", a list of those, a port, or \"off\"")]
enum Written {
    Port(u16),
    Text(String),
    List(Vec<String>),
}

impl TryFrom<Written> for Addresses {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        match written {
            Written::Port(port) => port.to_string().parse(),
            Written::Text(text) => text.parse(),
            Written::List(list) => {
                list.iter().map(|text| text.parse()).collect::<Result<_, _>>().map(Self)
            }
        }
    }
}
