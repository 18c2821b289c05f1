//! How a connection begins and how its client ends it: CONNECT, CONNACK and DISCONNECT.

use std::time::Duration;

use troika_broker::{
    Answer, Attach, Command, Credentials, IfUnroutable, NEVER_EXPIRES, OnRefusal, Open,
    VhostChoice, Will,
};
use troika_config::Settings;
use uuid::Uuid;

use super::{Awaited, CHANNEL, Link, Mqtt, Phase, Reply, ask, publishing, too_large};
use crate::codec::{
    Connect, FixedHeader, LastWill, MAX_PACKET_BYTES, Property, Protocol, Response, Version,
};
use crate::fault::{Reason, Result, quoted};
use crate::topic::{self, Route};

/// What a packet may have besides the largest body: room for its four longest strings.
const OVERHEAD_BYTES: usize = 256 << 10;

/// What is left to do once the login has been checked.
pub struct Handshake {
    vhost: VhostChoice,
    attach: Attach,
    terms: Terms,
}

/// Where the broker's terms differ from what CONNECT asked for.
pub struct Terms {
    assigned_client_id: Option<String>,
    keep_alive_seconds: Option<u16>,
    session_expiry_seconds: Option<u32>,
}

impl Handshake {
    pub fn enter(self, link: &mut Link) {
        let client_id = Some(self.attach.client_id.clone());
        let open = Open { vhost: self.vhost, on_refusal: OnRefusal::Continue, client_id };
        ask(link, Command::Open(Box::new(open)), Awaited::Open);
        ask(link, Command::Attach(Box::new(self.attach)), Awaited::Attach(Box::new(self.terms)));
    }
}

impl Mqtt {
    pub(super) fn decode_connect(&mut self, input: &[u8], link: &mut Link) -> Result<usize> {
        if !input.starts_with(&[Connect::FIRST_BYTE]) {
            let start = input[..input.len().min(16)].escape_ascii();
            let cause = format!("expected an MQTT CONNECT, got '{start}'");
            return Err(Reason::ProtocolError.because(cause));
        }
        let Some(header) = FixedHeader::read(input)? else { return Ok(0) };
        let max_bytes = link.settings().limits.bytes_before_login;
        if header.packet_bytes > max_bytes {
            if let Ok((protocol, _)) = Protocol::read(&input[header.header_bytes..]) {
                self.version = protocol.version;
            }
            return Err(too_large(header, max_bytes, "limits.bytes_before_login"));
        }
        let Some(body) = header.body(input) else { return Ok(0) };
        let (protocol, rest) = Protocol::read(body)?;
        (self.version, self.is_bridge) = (protocol.version, protocol.is_bridge);
        self.connect(&Connect::read(rest, self.version)?, link)?;
        Ok(header.packet_bytes)
    }

    fn connect(&mut self, connect: &Connect<'_>, link: &mut Link) -> Result<()> {
        if let Some(bytes) = connect.maximum_packet_bytes {
            self.max_outgoing_bytes = MAX_PACKET_BYTES.min(bytes as usize);
        }
        let assigned_client_id = self.assigned_client_id(connect)?;
        let client_id = assigned_client_id.as_deref().unwrap_or(connect.client_id).to_owned();
        link.set_client_name(&client_id);
        if let Some(method) = connect.authentication_method {
            let method = quoted(method.as_bytes());
            return Err(Reason::BadAuthenticationMethod.because(format!(
                "there is no authentication method {method}: send a user name and a password"
            )));
        }

        let settings = link.settings();
        let asked_expiry_seconds = match self.version {
            Version::V5 => connect.session_expiry_seconds,
            _ if connect.clean_start => 0,
            _ => NEVER_EXPIRES,
        };
        let expiry_seconds = capped_expiry(asked_expiry_seconds, settings);
        let will = connect.will.as_ref().filter(|will| !topic::is_bridge_state(will.topic));
        let attach = Attach {
            client_id,
            clean_start: connect.clean_start,
            expiry_seconds,
            max_inflight: connect
                .receive_maximum
                .unwrap_or(u16::MAX)
                .min(settings.mqtt.max_inflight),
            will: will.map(|will| checked_will(will, settings)).transpose()?,
        };
        let terms = Terms {
            assigned_client_id,
            keep_alive_seconds: self.imposed_keep_alive(connect.keep_alive_seconds, settings),
            session_expiry_seconds: Some(expiry_seconds).filter(|&cap| cap != asked_expiry_seconds),
        };
        self.phase = Phase::AwaitingConnAck;
        self.session_lasts = asked_expiry_seconds > 0;
        self.wants_reason_strings = !connect.declines_problem_information;
        self.server_aliases.maximum =
            connect.topic_alias_maximum.min(settings.mqtt.max_topic_aliases);
        self.max_incoming_bytes =
            MAX_PACKET_BYTES.min(settings.limits.message_bytes.saturating_add(OVERHEAD_BYTES));

        let keep_alive_seconds = terms.keep_alive_seconds.unwrap_or(connect.keep_alive_seconds);
        let max_silence = Duration::from_secs(keep_alive_seconds.into()) * 3 / 2;
        link.set_heartbeats(Some(max_silence).filter(|silence| !silence.is_zero()), None);
        let (vhost, credentials) = login(connect);
        link.log_in(
            credentials,
            Reply(Awaited::Login(Box::new(Handshake { vhost, attach, terms }))),
        );
        Ok(())
    }

    fn assigned_client_id(&self, connect: &Connect<'_>) -> Result<Option<String>> {
        let refuse = |cause| Err(Reason::ClientIdNotValid.because(cause));
        match self.version {
            _ if !connect.client_id.is_empty() => Ok(None),
            Version::V31 => refuse("MQTT 3.1 needs a client id"),
            Version::V311 if !connect.clean_start => {
                refuse("a session that lasts needs a client id")
            }
            // Random, because whoever knows a client id can take its session over.
            _ => Ok(Some(Uuid::new_v4().simple().to_string())),
        }
    }

    /// Only 5.0 can tell a client, and one that is not told would be cut off while in the right.
    fn imposed_keep_alive(&self, asked_seconds: u16, settings: &Settings) -> Option<u16> {
        let cap = settings.mqtt.max_keep_alive_seconds?;
        (self.version == Version::V5 && !(1..=cap).contains(&asked_seconds)).then_some(cap)
    }

    pub(super) fn accept(&mut self, terms: &Terms, answer: &Answer, link: &mut Link) {
        let settings = &link.settings().mqtt;
        let mut properties = vec![
            Property::ReceiveMaximum(settings.receive_maximum),
            Property::TopicAliasMaximum(settings.max_topic_aliases),
            Property::MaximumPacketSize(self.max_incoming_bytes as u32),
        ];
        properties.extend(terms.assigned_client_id.as_deref().map(Property::AssignedClientId));
        properties.extend(terms.keep_alive_seconds.map(Property::ServerKeepAlive));
        properties.extend(terms.session_expiry_seconds.map(Property::SessionExpiry));
        let session_present = matches!(answer, Answer::Session { resumed: true });
        self.respond(Response::Accept { session_present, properties: &properties }, None, link);
        if self.phase != Phase::Ended {
            self.phase = Phase::Connected;
        }
    }

    pub(super) fn disconnect(
        &self,
        is_normal: bool,
        expiry_seconds: Option<u32>,
        link: &mut Link,
    ) -> Result<()> {
        if !self.session_lasts && expiry_seconds.is_some_and(|seconds| seconds > 0) {
            return Err(Reason::ProtocolError
                .because("DISCONNECT sets a session expiry, but that of CONNECT was 0"));
        }
        let expiry_seconds = expiry_seconds.map(|seconds| capped_expiry(seconds, link.settings()));
        link.send(CHANNEL, Command::Disconnect { discard_will: is_normal, expiry_seconds });
        link.close_after_last_frame();
        Ok(())
    }
}

fn capped_expiry(seconds: u32, settings: &Settings) -> u32 {
    seconds.min(settings.mqtt.max_session_expiry_seconds.unwrap_or(NEVER_EXPIRES))
}

fn checked_will(will: &LastWill<'_>, settings: &Settings) -> Result<Will> {
    let route = Route::parse(will.topic, settings.limits.topic_depth)?;
    if route.delay_seconds > 0 {
        return Err(Reason::TopicNameInvalid
            .because("a will cannot go to $delayed: give it a Will Delay Interval"));
    }
    // Were the stream missing, a plain queue would be declared for the will.
    if route.if_unroutable == IfUnroutable::DeclareStream {
        return Err(Reason::TopicNameInvalid
            .because("a will cannot go to $stream: use a topic that the stream is bound to"));
    }
    let message = publishing::message(route, &will.content, &settings.limits)?;
    Ok(Will { message, delay_seconds: will.delay_seconds })
}

/// A user name may be `vhost:user`. An empty name and password are the same as none.
fn login(connect: &Connect<'_>) -> (VhostChoice, Credentials) {
    let name = connect.user_name.unwrap_or_default();
    let (vhost, user) = match name.rsplit_once(':').unwrap_or(("", name)) {
        ("", user) => (VhostChoice::Default, user),
        (vhost, user) => (VhostChoice::Named(vhost.into()), user),
    };
    match (user, connect.password.unwrap_or_default()) {
        ("", []) => (vhost, Credentials::None),
        (_, password) => {
            (vhost, Credentials::Password { user: user.into(), password: password.into() })
        }
    }
}
