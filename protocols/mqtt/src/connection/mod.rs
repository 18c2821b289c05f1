//! One client's conversation with the broker.
//!
//! Whatever confirms something is written when the core replies, so it is in order and on disk.
//! A fault stops decoding at once, but its last packet waits behind the replies already earned.

mod delivery;
mod handshake;
mod publishing;
mod subscriptions;

use std::ops::RangeInclusive;

use foldhash::HashSet;
use troika_broker::{
    Answer, ChannelId, Command, Delivery, Dialect, Notice, Progress, Refusal, RefusalKind,
};
use troika_transport::{Farewell, Frontend};

use self::handshake::Handshake;
use self::subscriptions::Filters;
use crate::aliases::{ClientAliases, ServerAliases};
use crate::codec::{
    Ack, FixedHeader, MAX_PACKET_BYTES, MAX_STRING_BYTES, Packet, Response, Version, fits_string,
};
use crate::dialect::DIALECT;
use crate::fault::{Fault, Reason, Result};

type Link = troika_transport::Link<Reply>;

/// MQTT has no channels of its own.
const CHANNEL: ChannelId = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    AwaitingConnect,
    /// What the client sends behind its CONNECT is handled, and answered after CONNACK.
    AwaitingConnAck,
    Connected,
    /// The last packet is written.
    Ended,
}

pub struct Mqtt {
    phase: Phase,
    version: Version,
    is_bridge: bool,
    wants_reason_strings: bool,
    /// Whether CONNECT asked for a session that outlives the connection.
    session_lasts: bool,
    max_incoming_bytes: usize,
    max_outgoing_bytes: usize,
    client_aliases: ClientAliases,
    server_aliases: ServerAliases,
    /// A 5.0 client's QoS 2 publishes on this connection that await its PUBREL.
    unreleased: HashSet<u16>,
    refused_publishes: u64,
    /// For a delivery whose topic or properties need converting. Freed after each run of them.
    topic_buffer: Vec<u8>,
    property_buffer: Vec<u8>,
    offset_buffer: Vec<u8>,
}

impl Default for Mqtt {
    fn default() -> Self {
        Self {
            phase: Phase::AwaitingConnect,
            version: Version::default(),
            is_bridge: false,
            wants_reason_strings: true,
            session_lasts: false,
            max_incoming_bytes: 0,
            max_outgoing_bytes: MAX_PACKET_BYTES,
            client_aliases: ClientAliases::default(),
            server_aliases: ServerAliases::default(),
            unreleased: HashSet::default(),
            refused_publishes: 0,
            topic_buffer: Vec::new(),
            property_buffer: Vec::new(),
            offset_buffer: Vec::new(),
        }
    }
}

/// What to do when the core replies.
pub struct Reply(Awaited);

enum Awaited {
    Login(Box<Handshake>),
    Open,
    Attach(Box<handshake::Terms>),
    /// PUBACK or PUBREC.
    Publish(Ack, u16),
    /// The same, for a publish that the core never saw.
    RefusedPublish(Ack, u16, Fault),
    Release(u16),
    Subscribe(Box<Filters>),
    Unsubscribe(Box<Filters>),
    Ping,
    End(Fault),
}

#[inline]
fn ask(link: &mut Link, command: Command, awaited: Awaited) {
    link.ask(CHANNEL, command, Reply(awaited));
}

impl Frontend for Mqtt {
    type Reply = Reply;

    const NAME: &'static str = "mqtt";
    const DIALECT: Dialect = DIALECT;
    const SUBPROTOCOLS: &'static [&'static str] = &["mqtt", "mqttv3.1"];

    #[inline]
    fn decode(&mut self, input: &[u8], link: &mut Link) -> usize {
        let outcome = match self.phase {
            Phase::AwaitingConnect => self.decode_connect(input, link),
            _ => self.decode_packet(input, link),
        };
        outcome.unwrap_or_else(|fault| {
            self.fail(fault, link);
            input.len()
        })
    }

    #[inline]
    fn reply(
        &mut self,
        reply: Reply,
        result: std::result::Result<Answer, Refusal>,
        link: &mut Link,
    ) {
        if self.phase == Phase::Ended {
            return;
        }
        // A publish that gets no answer is sent again, and one that is refused is not.
        if let (Awaited::Publish(..), Err(Refusal { kind: RefusalKind::Skipped, .. })) =
            (&reply.0, &result)
        {
            return;
        }
        let result = result.map_err(Fault::from);
        let outcome = match reply.0 {
            Awaited::Login(handshake) => result.map(|_| handshake.enter(link)),
            Awaited::Open => result.map(drop),
            Awaited::Attach(terms) => result.map(|answer| self.accept(&terms, &answer, link)),
            Awaited::Publish(ack, packet_id) => self.acknowledge(ack, packet_id, result, link),
            Awaited::RefusedPublish(ack, packet_id, fault) => {
                self.acknowledge(ack, packet_id, Err(fault), link)
            }
            Awaited::Release(packet_id) => {
                result.map(|answer| self.complete(packet_id, &answer, link))
            }
            Awaited::Subscribe(filters) => {
                result.map(|answer| self.subscribed(*filters, answer, link))
            }
            Awaited::Unsubscribe(filters) => {
                result.map(|answer| self.unsubscribed(*filters, answer, link))
            }
            Awaited::Ping => result.map(|_| self.respond(Response::PingResp, None, link)),
            Awaited::End(fault) => return self.end(&fault, link),
        };
        if let Err(fault) = outcome {
            link.blame(&fault);
            self.end(&fault, link);
        }
    }

    #[inline]
    fn deliver(&mut self, delivery: &Delivery, link: &mut Link) {
        if self.phase == Phase::Connected {
            self.write_delivery(delivery, link);
        }
    }

    fn notice(&mut self, notice: Notice, link: &mut Link) {
        if self.phase != Phase::Connected {
            return;
        }
        match notice {
            Notice::Release { packet_id } => Ack::Release.write(packet_id, link.output()),
            Notice::Refused { refusal, .. } => self.log_refused_publish(&refusal.into(), link),
            // MQTT cannot end one subscription, and a client that stayed would wait for ever.
            Notice::Cancelled { .. } => {
                let cause = "a queue that the client subscribes to was deleted";
                self.fail(Reason::AdministrativeAction.because(cause), link);
            }
            Notice::Returned { .. } | Notice::Blocked(_) | Notice::Unblocked => {}
        }
    }

    fn flush(&mut self, _link: &mut Link) {
        (self.topic_buffer, self.property_buffer, self.offset_buffer) = Default::default();
    }

    fn farewell(&mut self, reason: Farewell, link: &mut Link) {
        let fault = match reason {
            Farewell::ShuttingDown => Reason::ServerShuttingDown.because("the broker is stopping"),
            Farewell::Dismissed => {
                Reason::AdministrativeAction.because("an operator closed the connection")
            }
            Farewell::TakenOver => {
                Reason::SessionTakenOver.because("another connection has this client id")
            }
            Farewell::Revoked => Reason::NotAuthorized.because(Farewell::REVOKED),
            Farewell::Silent => {
                Reason::KeepAliveTimeout.because("nothing came for 1.5 times the keep-alive")
            }
            Farewell::LoginTimedOut => return,
        };
        if self.phase == Phase::Connected {
            self.end(&fault, link);
        }
    }
}

impl Mqtt {
    #[inline]
    fn decode_packet(&mut self, input: &[u8], link: &mut Link) -> Result<usize> {
        let Some(header) = FixedHeader::read(input)? else { return Ok(0) };
        if header.packet_bytes > self.max_incoming_bytes {
            return Err(too_large(header, self.max_incoming_bytes, "limits.message_bytes"));
        }
        let Some(body) = header.body(input) else { return Ok(0) };
        match Packet::read(header.first_byte, body, self.version)? {
            Packet::Publish(publish) => self.publish(&publish, link)?,
            Packet::Progress(packet_id, progress) => {
                let (packet_ids, bytes) = header.run_of_acks(input, packet_id);
                report(packet_ids, progress, link);
                return Ok(bytes);
            }
            Packet::PubRel(packet_id) => self.release(packet_id, link),
            Packet::Subscribe(subscribe) => self.subscribe(subscribe, link)?,
            Packet::Unsubscribe(unsubscribe) => subscriptions::unsubscribe(unsubscribe, link)?,
            // A ping confirms nothing, so it need not wait behind publishes that are held back.
            Packet::PingReq if self.phase == Phase::Connected => {
                self.respond(Response::PingResp, None, link);
            }
            Packet::PingReq => ask(link, Command::Barrier, Awaited::Ping),
            Packet::Disconnect { is_normal, session_expiry_seconds } => {
                self.disconnect(is_normal, session_expiry_seconds, link)?;
            }
        }
        Ok(header.packet_bytes)
    }

    /// Ends the connection once the replies that it has earned are written.
    #[cold]
    fn fail(&mut self, fault: Fault, link: &mut Link) {
        link.blame(&fault);
        if self.phase == Phase::AwaitingConnect {
            return self.end(&fault, link);
        }
        ask(link, Command::Barrier, Awaited::End(fault));
        link.close();
    }

    /// Writes the last packet, if the version has one that can say why.
    #[cold]
    fn end(&mut self, fault: &Fault, link: &mut Link) {
        let last = match self.phase {
            Phase::Connected => Response::Disconnect(fault.reason()),
            _ => Response::Refuse(fault.reason()),
        };
        self.respond(last, Some(fault), link);
        self.phase = Phase::Ended;
        link.close();
    }

    /// Writes `response`, with the cause of `fault` if the client wants it and has room for it
    /// (MQTT-3.1.2-24, MQTT-3.1.2-29).
    fn respond(&mut self, response: Response<'_>, fault: Option<&Fault>, link: &mut Link) {
        let is_last = matches!(response, Response::Refuse(_) | Response::Disconnect(_));
        let cause = fault
            .filter(|_| self.wants_reason_strings || is_last)
            .map(|fault| &fault.cause()[..fault.cause().floor_char_boundary(MAX_STRING_BYTES)])
            .filter(|cause| fits_string(cause));
        let output = link.output();
        let start = output.len();
        for reason_string in [cause, None] {
            response.write(self.version, reason_string, output);
            if output.len() - start <= self.max_outgoing_bytes {
                return;
            }
            output.truncate(start);
        }
        if !is_last {
            let fault = Reason::PacketTooLarge
                .because("the client's Maximum Packet Size leaves no room for a reply");
            link.blame(&fault);
            self.end(&fault, link);
        }
    }
}

#[inline]
fn report(packet_ids: RangeInclusive<u16>, progress: Progress, link: &mut Link) {
    link.send(CHANNEL, Command::Progress { packet_ids, progress });
}

#[cold]
fn too_large(header: FixedHeader, max_bytes: usize, setting: &str) -> Fault {
    let bytes = header.packet_bytes;
    Reason::PacketTooLarge
        .because(format!("a packet of {bytes} bytes is over the limit of {max_bytes} ({setting})"))
}
