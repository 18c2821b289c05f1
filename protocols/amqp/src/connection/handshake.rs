//! From the protocol header to `connection.open`.

use std::fmt::Display;
use std::time::Duration;

use amq_protocol::protocol::connection::{self, AMQPMethod as Method};
use amq_protocol::types::{AMQPValue, FieldTable};
use troika_broker::{Command, Credentials, Identity, OnRefusal, Open, Refusal, VhostChoice};

use super::{Amqp, Channels, Expecting, ask, write};
use crate::Link;
use crate::exception::{Code, Exception, Result};
use crate::reply::{ConnectionReply, Reply};
use crate::wire::table;

const PROTOCOL_HEADER: &[u8] = b"AMQP\0\0\x09\x01";
/// That of AMQP 0-9, which some clients send although they speak 0-9-1.
const OLD_PROTOCOL_HEADER: &[u8] = b"AMQP\x01\x01\0\x09";
/// The least that the specification allows.
const MIN_FRAME_BYTES: u32 = 4_096;
/// RabbitMQ's offers, which clients are tuned for.
const MAX_FRAME_BYTES: u32 = 128 << 10;
const HEARTBEAT_SECONDS: u16 = 60;

const CAPABILITIES: [&str; 9] = [
    "authentication_failure_close",
    "basic.nack",
    "connection.blocked",
    "consumer_cancel_notify",
    "consumer_priorities",
    "direct_reply_to",
    "exchange_exchange_bindings",
    "per_consumer_qos",
    "publisher_confirms",
];

#[derive(Clone, Copy, Default)]
pub struct Tuning {
    pub channels: u16,
    pub frame_bytes: usize,
}

/// The methods that the client has said it understands, and that would break one that does not.
#[derive(Default)]
pub struct Capabilities {
    pub cancel_notify: bool,
    pub blocked: bool,
}

impl Amqp {
    pub(super) fn greet(&mut self, input: &[u8], link: &mut Link) -> usize {
        let header = &input[..input.len().min(PROTOCOL_HEADER.len())];
        if !PROTOCOL_HEADER.starts_with(header) && !OLD_PROTOCOL_HEADER.starts_with(header) {
            link.blame(format_args!("expected AMQP 0-9-1, got \"{}\"", header.escape_ascii()));
            link.output().extend_from_slice(PROTOCOL_HEADER);
            link.close();
        } else if header.len() < PROTOCOL_HEADER.len() {
            return 0;
        } else {
            self.expecting = Expecting::StartOk;
            write(start(link), link);
        }
        header.len()
    }

    pub(super) fn log_in(&mut self, start: &connection::StartOk, link: &mut Link) -> Result {
        let client = start.client_properties.inner();
        if let Some(AMQPValue::LongString(name)) = client.get("connection_name") {
            link.set_client_name(&name.to_string());
        }
        if let Some(AMQPValue::FieldTable(offered)) = client.get("capabilities") {
            let has = |name| offered.inner().get(name) == Some(&AMQPValue::Boolean(true));
            self.capabilities = Capabilities {
                cancel_notify: has("consumer_cancel_notify"),
                blocked: has("connection.blocked"),
            };
        }
        let credentials = match start.mechanism.as_str() {
            "EXTERNAL" if link.has_certificate() => Credentials::None,
            mechanism => credentials(mechanism, start.response.as_bytes())?,
        };
        self.expecting = Expecting::TuneOk;
        link.log_in(credentials, Reply::Connection(ConnectionReply::LoggedIn));
        Ok(())
    }

    pub(super) fn tune(&mut self, tune: &connection::TuneOk, link: &mut Link) -> Result {
        let channels = agree("channel_max", tune.channel_max, 1, link.settings().limits.channels)?;
        let frame_bytes = agree("frame_max", tune.frame_max, MIN_FRAME_BYTES, MAX_FRAME_BYTES)?;
        let tuning = Tuning { channels, frame_bytes: frame_bytes as usize };
        (self.tuning, self.channels) = (Some(tuning), Channels::new(tuning));
        if tune.heartbeat > 0 {
            let period = Duration::from_secs(tune.heartbeat.into());
            link.set_heartbeats(Some(period * 2), Some(period / 2));
        }
        self.expecting = Expecting::Open;
        Ok(())
    }

    pub(super) fn open(&mut self, open: connection::Open, link: &mut Link) {
        let vhost = VhostChoice::Named(open.virtual_host.into());
        let open = Open { vhost, on_refusal: OnRefusal::StopChannel, client_id: None };
        self.expecting = Expecting::Anything;
        ask(Command::Open(Box::new(open)), ConnectionReply::Opened, link);
    }
}

/// A new token takes the place of the old. Any other login needs no renewing.
pub fn update_secret(update: &connection::UpdateSecret, link: &mut Link) {
    match link.identity() {
        Some(identity @ Identity::Token(_)) => {
            let user = identity.name().unwrap_or_default().into();
            let password = update.new_secret.as_bytes().into();
            let reply = Reply::Connection(ConnectionReply::SecretUpdated);
            link.log_in(Credentials::Password { user, password }, reply);
        }
        _ => ask(Command::Barrier, ConnectionReply::SecretUpdated, link),
    }
}

fn start(link: &Link) -> Method {
    let mut capabilities = FieldTable::default();
    for name in CAPABILITIES {
        capabilities.insert(name.into(), AMQPValue::Boolean(true));
    }
    let mut server_properties = FieldTable::default();
    server_properties.insert("capabilities".into(), AMQPValue::FieldTable(capabilities));
    let version = env!("CARGO_PKG_VERSION");
    for (name, text) in [("product", "Troika"), ("version", version), ("platform", "Rust")] {
        server_properties.insert(name.into(), AMQPValue::LongString(text.into()));
    }
    let mechanisms =
        if link.has_certificate() { "PLAIN AMQPLAIN EXTERNAL" } else { "PLAIN AMQPLAIN" };
    Method::Start(connection::Start {
        version_major: 0,
        version_minor: 9,
        server_properties,
        mechanisms: mechanisms.into(),
        locales: "en_US".into(),
    })
}

pub fn offer(link: &Link) -> Method {
    Method::Tune(connection::Tune {
        channel_max: link.settings().limits.channels,
        frame_max: MAX_FRAME_BYTES,
        heartbeat: HEARTBEAT_SECONDS,
    })
}

/// Clients look for the start of this text to tell a bad login from a lost connection.
pub fn login_refused(refusal: &Refusal) -> Exception {
    Code::AccessRefused.because(format_args!("Login was refused: {refusal}"))
}

/// A wish of 0 leaves the choice to the broker.
fn agree<T: Copy + Default + Display + Ord>(name: &str, wish: T, min: T, max: T) -> Result<T> {
    if wish == T::default() {
        return Ok(max);
    }
    if (min..=max).contains(&wish) {
        return Ok(wish);
    }
    let (fault, bound) =
        if wish < min { ("lower than the minimum", min) } else { ("higher than the maximum", max) };
    Err(Code::NotAllowed
        .because(format_args!("negotiated {name} = {wish} is {fault} allowed value ({bound})")))
}

fn credentials(mechanism: &str, response: &[u8]) -> Result<Credentials> {
    let (user, password) = match mechanism {
        "PLAIN" => {
            let mut parts = response.splitn(3, |&byte| byte == 0).skip(1);
            (parts.next(), parts.next())
        }
        "AMQPLAIN" => {
            let find = |wanted| table::entries(response).find(|(name, _)| *name == wanted);
            let text = |wanted: &'static str| find(wanted.as_bytes())?.1.as_string();
            (text("LOGIN"), text("PASSWORD"))
        }
        "EXTERNAL" => {
            return Err(Code::AccessRefused.because(
                "Login was refused: EXTERNAL needs a client certificate that names a user",
            ));
        }
        _ => {
            let mechanism = mechanism.escape_debug();
            return Err(Code::CommandInvalid
                .because(format_args!("unknown authentication mechanism '{mechanism}'")));
        }
    };
    let (Some(Ok(user)), Some(password)) = (user.map(str::from_utf8), password) else {
        return Err(Code::SyntaxError
            .because(format_args!("the {mechanism} response has no user name and password")));
    };
    Ok(Credentials::Password { user: user.into(), password: password.into() })
}
