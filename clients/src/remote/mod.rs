//! Small blocking clients of any broker, for the command line. A [`Url`] picks the protocol.

mod amqp;
mod http;
mod link;
mod mqtt;
mod stomp;
pub mod transfer;
mod url;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

pub use self::http::Http;
pub use self::url::{Login, Scheme, Url, encode};
use crate::bench::MqttVersion;

/// How to reach a broker, beyond what its URL says.
#[derive(Clone, Debug)]
pub struct Options {
    pub ca_file: Option<PathBuf>,
    /// How long the broker may take over an answer that is due.
    pub timeout: Duration,
    pub mqtt_version: MqttVersion,
}

/// What the three protocols have in common.
#[derive(Clone, Debug, Default)]
pub struct Message {
    /// The MQTT topic, AMQP routing key or STOMP destination.
    pub topic: String,
    pub body: Vec<u8>,
    pub content_type: Option<String>,
    pub headers: Vec<(String, String)>,
    pub retain: bool,
}

/// A logged-in connection. After an error it is of no more use.
pub trait Session {
    /// May return before the broker has the message.
    fn publish(&mut self, message: &Message) -> Result<()>;

    /// Waits until the broker has taken charge of all that was published.
    fn await_confirms(&mut self) -> Result<()>;

    /// Asks for at most `prefetch` unacknowledged messages, where the protocol has a way to.
    fn subscribe(&mut self, topic: &str, prefetch: u16) -> Result<()>;

    /// `None` if nothing came by the deadline.
    fn receive(&mut self, deadline: Option<Instant>) -> Result<Option<Message>>;

    /// Settles the message that was last received.
    fn acknowledge(&mut self) -> Result<()>;

    /// To be called about once a second while there is nothing else to do.
    fn keep_alive(&mut self) -> Result<()> {
        Ok(())
    }

    /// Returns once the broker has seen all that was sent.
    fn close(&mut self) -> Result<()>;
}

/// `qos` is for MQTT alone, and `exchange` for AMQP.
pub fn connect(
    url: &Url,
    options: &Options,
    qos: Option<u8>,
    exchange: Option<&str>,
) -> Result<Box<dyn Session>> {
    ensure!(qos.is_none() || url.scheme == Scheme::Mqtt, "--qos needs an mqtt:// URL");
    ensure!(exchange.is_none() || url.scheme == Scheme::Amqp, "--exchange needs an amqp:// URL");
    Ok(match url.scheme {
        Scheme::Mqtt => Box::new(mqtt::Mqtt::connect(url, options, qos.unwrap_or(1))?),
        Scheme::Amqp => Box::new(amqp::Amqp::connect(url, options, exchange.unwrap_or_default())?),
        Scheme::Stomp => Box::new(stomp::Stomp::connect(url, options)?),
        Scheme::Http => bail!("messages travel over mqtt://, amqp:// or stomp://, not {url}"),
    })
}
