//! One connection: finds frames, hands each to its channel, and ends the connection.

mod channels;
mod handshake;

use std::time::Duration;

use amq_protocol::protocol::{AMQPClass, basic, connection};
use troika_broker::{Answer, ChannelId, Command, Delivery, Dialect, Notice, Refusal};
use troika_transport::{Farewell, Frontend};

use self::channels::Channels;
use self::handshake::{Capabilities, Tuning};
use crate::convert::read_properties;
use crate::exception::{Code, Exception, Result};
use crate::reply::{ConnectionReply, Reply};
use crate::wire::frame::{self, Frame, Frames};
use crate::wire::{MethodId, parse_method, write_method};
use crate::{DIALECT_ID, Link};

/// The core's channel for commands that belong to no AMQP channel.
pub const CONTROL: ChannelId = ChannelId::MAX;
/// How long a silent client has to answer `connection.close`.
const CLOSE_OK_WAIT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Amqp {
    expecting: Expecting,
    /// `connection.close` was written: nothing but `close-ok` may follow it.
    close_written: bool,
    tuning: Option<Tuning>,
    capabilities: Capabilities,
    channels: Channels,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Expecting {
    #[default]
    ProtocolHeader,
    StartOk,
    TuneOk,
    Open,
    Anything,
    CloseOk,
}

impl Frontend for Amqp {
    type Reply = Reply;

    const NAME: &'static str = "amqp";
    const DIALECT: Dialect = Dialect { id: DIALECT_ID, read_properties };
    const SUBPROTOCOLS: &'static [&'static str] = &["amqp"];

    fn decode(&mut self, input: &[u8], link: &mut Link) -> usize {
        if self.expecting == Expecting::ProtocolHeader {
            return self.greet(input, link);
        }
        // Some clients take `frame-max` for the size of the payload, and RabbitMQ lets them.
        let max_payload_bytes = match self.tuning {
            Some(tuning) => tuning.frame_bytes,
            None => link.settings().limits.bytes_before_login,
        };
        let mut frames = Frames { rest: input, max_payload_bytes };
        match frames.take() {
            Ok(None) => {}
            Ok(Some(frame)) => {
                if let Err(exception) = self.handle(frame, &mut frames, link) {
                    let culprit = match frame.kind {
                        frame::METHOD => MethodId::split(frame.payload).0,
                        _ => MethodId::NONE,
                    };
                    self.fail(culprit, exception, link);
                }
            }
            Err(exception) => {
                self.fail(MethodId::NONE, exception, link);
                link.close();
                return input.len();
            }
        }
        input.len() - frames.rest.len()
    }

    fn unfinished_bytes(&self) -> usize {
        self.channels.unfinished_bytes()
    }

    #[inline]
    fn reply(
        &mut self,
        reply: Reply,
        result: std::result::Result<Answer, Refusal>,
        link: &mut Link,
    ) {
        match reply {
            Reply::Connection(reply) => self.connection_reply(reply, result.err(), link),
            _ if self.close_written => {}
            Reply::Confirm(channel) => self.channels.confirm(channel, result, link),
            Reply::Channel(channel, method, reply) => {
                self.channels.reply(channel, method, reply, result, link);
            }
        }
    }

    #[inline]
    fn deliver(&mut self, delivery: &Delivery, link: &mut Link) {
        if let Some(channel) = self.channels.live(delivery.channel) {
            channel.deliver(delivery, link);
        }
    }

    fn notice(&mut self, notice: Notice, link: &mut Link) {
        if self.close_written {
            return;
        }
        match notice {
            Notice::Refused { channel, refusal } => self.channels.refused(channel, refusal, link),
            Notice::Returned { channel, message } => {
                if let Some(channel) = self.channels.live(channel) {
                    channel.writer.give_back(&message, link);
                }
            }
            Notice::Cancelled { channel, consumer } => {
                if let Some(channel) = self.channels.live(channel)
                    && let Some(consumer_tag) = channel.lose_consumer(consumer)
                    && self.capabilities.cancel_notify
                {
                    let cancel = basic::Cancel { consumer_tag, nowait: true };
                    channel.write(&AMQPClass::Basic(basic::AMQPMethod::Cancel(cancel)), link);
                }
            }
            Notice::Blocked(reason) if self.capabilities.blocked => {
                let blocked = connection::Blocked { reason: reason.into() };
                write(connection::AMQPMethod::Blocked(blocked), link);
            }
            Notice::Unblocked if self.capabilities.blocked => {
                write(connection::AMQPMethod::Unblocked(connection::Unblocked {}), link);
            }
            Notice::Blocked(_) | Notice::Unblocked | Notice::Release { .. } => {}
        }
    }

    fn flush(&mut self, link: &mut Link) {
        self.channels.write_confirms(link);
    }

    fn heartbeat(&mut self, link: &mut Link) {
        frame::write(link.output(), frame::HEARTBEAT, 0, |_| {});
    }

    fn farewell(&mut self, reason: Farewell, link: &mut Link) {
        let cause = match reason {
            Farewell::ShuttingDown => "broker forced connection closure with reason 'shutdown'",
            Farewell::Dismissed => "an operator closed the connection",
            Farewell::Revoked => Farewell::REVOKED,
            // Like RabbitMQ, only hang up on a silent client: it then knows to reconnect.
            _ => return,
        };
        if self.expecting != Expecting::ProtocolHeader {
            self.write_close(MethodId::NONE, &Code::ConnectionForced.because(cause), link);
        }
    }
}

impl Amqp {
    /// An exception that comes back ends the connection.
    #[inline]
    fn handle<'a>(&mut self, frame: Frame<'a>, ahead: &mut Frames<'a>, link: &mut Link) -> Result {
        match (frame.kind, frame.channel, self.expecting) {
            (frame::METHOD | frame::HEADER | frame::BODY, 1.., Expecting::Anything) => {
                self.channels.handle(frame, ahead, link)
            }
            (frame::METHOD, 0, _) => self.connection_method(frame.payload, link),
            (frame::HEARTBEAT, 0, _) | (_, _, Expecting::CloseOk) => Ok(()),
            (kind @ (frame::METHOD..=frame::BODY | frame::HEARTBEAT), channel, _) => {
                Err(Code::UnexpectedFrame
                    .because(format_args!("unexpected frame of type {kind} on channel {channel}")))
            }
            (kind, ..) => Err(Code::FrameError.because(format_args!("unknown frame type {kind}"))),
        }
    }

    fn connection_method(&mut self, payload: &[u8], link: &mut Link) -> Result {
        use connection::AMQPMethod as Method;
        let AMQPClass::Connection(method) = parse_method(payload)? else {
            return Err(Code::ChannelError.because("only connection methods belong on channel 0"));
        };
        match (method, self.expecting) {
            (Method::StartOk(start), Expecting::StartOk) => self.log_in(&start, link)?,
            (Method::TuneOk(tune), Expecting::TuneOk) => self.tune(&tune, link)?,
            (Method::Open(open), Expecting::Open) => self.open(open, link),
            (Method::UpdateSecret(update), Expecting::Anything) => {
                handshake::update_secret(&update, link)
            }
            (Method::Close(_), _) => {
                ask(Command::Close, ConnectionReply::Closed, link);
                link.close();
            }
            (Method::CloseOk(_), Expecting::CloseOk) => link.close(),
            (_, Expecting::Anything) => {
                return Err(
                    Code::ChannelError.because("unexpected method in connection state running")
                );
            }
            (_, expected) => {
                return Err(Code::CommandInvalid.because(format_args!("expected {expected:?}")));
            }
        }
        Ok(())
    }

    fn connection_reply(
        &mut self,
        reply: ConnectionReply,
        refusal: Option<Refusal>,
        link: &mut Link,
    ) {
        use connection::AMQPMethod as Method;
        self.channels.write_confirms(link);
        match (reply, refusal) {
            (ConnectionReply::Closed, _) => write(Method::CloseOk(connection::CloseOk {}), link),
            _ if self.close_written => {}
            (ConnectionReply::Failed(culprit, exception), _) => {
                link.blame(&exception);
                self.write_close(culprit, &exception, link);
            }
            (ConnectionReply::LoggedIn, None) => write(handshake::offer(link), link),
            (ConnectionReply::LoggedIn | ConnectionReply::SecretUpdated, Some(refusal)) => {
                link.blame(&refusal);
                self.write_close(MethodId::NONE, &handshake::login_refused(&refusal), link);
            }
            (ConnectionReply::Opened, None) => write(Method::OpenOk(connection::OpenOk {}), link),
            (ConnectionReply::Opened, Some(refusal)) => {
                link.blame(&refusal);
                self.write_close(MethodId::OPEN, &Code::NotAllowed.because(refusal), link);
            }
            (ConnectionReply::SecretUpdated, None) => {
                write(Method::UpdateSecretOk(connection::UpdateSecretOk {}), link);
            }
        }
    }

    /// Gives up all that the connection holds, and reports why behind the replies already earned.
    fn fail(&mut self, culprit: MethodId, exception: Exception, link: &mut Link) {
        if self.expecting != Expecting::CloseOk {
            self.expecting = Expecting::CloseOk;
            ask(Command::Close, ConnectionReply::Failed(culprit, exception), link);
        }
    }

    fn write_close(&mut self, culprit: MethodId, exception: &Exception, link: &mut Link) {
        if !std::mem::replace(&mut self.close_written, true) {
            self.channels.write_confirms(link);
            self.channels = Channels::default();
            self.expecting = Expecting::CloseOk;
            write_method(link.output(), 0, &exception.connection_close(culprit));
            link.set_heartbeats(Some(CLOSE_OK_WAIT), None);
        }
    }
}

fn ask(command: Command, reply: ConnectionReply, link: &mut Link) {
    link.ask(CONTROL, command, Reply::Connection(reply));
}

fn write(method: connection::AMQPMethod, link: &mut Link) {
    write_method(link.output(), 0, &AMQPClass::Connection(method));
}
