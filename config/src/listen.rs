//! Where the broker listens.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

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
}

impl Default for Listen {
    fn default() -> Self {
        let local = |port| Addresses(vec![Address { host: LOCALHOST.into(), port }]);
        Self {
            mqtt: local(1883),
            amqp: local(5672),
            stomp: local(61613),
            http: local(15672),
            websocket: Addresses(Vec::new()),
        }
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

impl FromStr for Addresses {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case(OFF) {
            return Ok(Self(Vec::new()));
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
