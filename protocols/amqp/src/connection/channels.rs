//! A connection's channels, from `channel.open` until the core is done with them.
//!
//! The client knows a channel by its number, and the core by its place in the slab. A number is
//! free again at `channel.close`, but a place only once the last event for it has come.

use amq_protocol::protocol::{AMQPClass, channel};
use slab::Slab;
use troika_broker::{Answer, ChannelId, Command, Refusal, RefusalKind};

use super::Tuning;
use crate::Link;
use crate::channel::{Channel, Held, Request};
use crate::content::ContentWriter;
use crate::exception::{Code, Result};
use crate::reply::{ChannelReply, Reply};
use crate::wire::frame::{self, Frame, Frames};
use crate::wire::{MethodId, parse_method};

type Outcome = std::result::Result<Answer, Refusal>;

const OPEN: MethodId = MethodId(channel::CLASS_ID, channel::Open::METHOD_ID);
const CLOSE: MethodId = MethodId(channel::CLASS_ID, channel::Close::METHOD_ID);
const CLOSE_OK: MethodId = MethodId(channel::CLASS_ID, channel::CloseOk::METHOD_ID);

#[derive(Default)]
pub struct Channels {
    tuning: Tuning,
    by_number: Vec<Option<ChannelId>>,
    by_id: Slab<Channel>,
    /// Those that hold confirms to merge.
    confirming: Vec<ChannelId>,
    held: Held,
}

impl Channels {
    pub fn new(tuning: Tuning) -> Self {
        Self { tuning, ..Self::default() }
    }

    pub fn unfinished_bytes(&self) -> usize {
        self.held.unfinished_bytes()
    }

    /// The channel, if the client may still be sent anything on it.
    #[inline]
    pub fn live(&mut self, id: ChannelId) -> Option<&mut Channel> {
        self.by_id.get_mut(id as usize).filter(|channel| !channel.close_written)
    }

    /// An exception that comes back ends the connection.
    #[inline]
    pub fn handle<'a>(
        &mut self,
        frame: Frame<'a>,
        ahead: &mut Frames<'a>,
        link: &mut Link,
    ) -> Result {
        let method = match frame.kind {
            frame::METHOD => MethodId::split(frame.payload).0,
            _ => MethodId::PUBLISH,
        };
        let Some(&Some(id)) = self.by_number.get(usize::from(frame.channel)) else {
            return match method {
                OPEN => self.open(frame, link),
                // Both sides closed at once, and the client's `close` came first.
                CLOSE_OK => Ok(()),
                _ => Err(Code::ChannelError.because("expected 'channel.open'")),
            };
        };
        let channel = &mut self.by_id[id as usize];
        let failed = channel.failed;
        let mut request = Request { channel, method, held: &mut self.held, link };
        match method {
            CLOSE_OK if !failed => Ok(()),
            CLOSE | CLOSE_OK => {
                self.by_number[usize::from(frame.channel)] = None;
                request.close(ChannelReply::Closed { close_ok: method == CLOSE });
                Ok(())
            }
            _ if failed => Ok(()),
            OPEN => Err(Code::ChannelError.because("second 'channel.open' seen")),
            _ => match request.handle(frame, ahead) {
                Err(exception) if exception.ends_only_channel() => {
                    request.close(ChannelReply::Failed(exception));
                    Ok(())
                }
                result => result,
            },
        }
    }

    fn open(&mut self, frame: Frame<'_>, link: &mut Link) -> Result {
        parse_method(frame.payload)?;
        let (number, max) = (frame.channel, self.tuning.channels);
        if number > max {
            return Err(Code::NotAllowed.because(format_args!(
                "channel {number} is above the negotiated channel_max ({max})"
            )));
        }
        let id = self.by_id.vacant_key() as ChannelId;
        let max_payload_bytes = self.tuning.frame_bytes - frame::OVERHEAD_BYTES;
        self.by_id.insert(Channel::new(id, ContentWriter { channel: number, max_payload_bytes }));
        self.by_number.resize(self.by_number.len().max(usize::from(number) + 1), None);
        self.by_number[usize::from(number)] = Some(id);
        let open_ok = AMQPClass::Channel(channel::AMQPMethod::OpenOk(channel::OpenOk {}));
        let reply = ChannelReply::Method(Box::new(open_ok));
        // It is flowing already, but this makes the core know of it, and so list it.
        link.ask(id, Command::SetFlow(true), Reply::Channel(id, OPEN, reply));
        Ok(())
    }

    #[inline]
    pub fn confirm(&mut self, id: ChannelId, outcome: Outcome, link: &mut Link) {
        let Some(channel) = self.live(id) else { return };
        let number = channel.writer.channel;
        match outcome {
            Ok(Answer::Rejected) => channel.confirms.nack(number, link.output()),
            Ok(_) => {
                if channel.confirms.hold_ack() {
                    self.confirming.push(id);
                }
            }
            Err(refusal) => {
                self.reply(id, MethodId::PUBLISH, ChannelReply::Silent, Err(refusal), link);
            }
        }
    }

    pub fn write_confirms(&mut self, link: &mut Link) {
        for id in self.confirming.drain(..) {
            let channel = &mut self.by_id[id as usize];
            channel.confirms.write_held(channel.writer.channel, link.output());
        }
    }

    /// Only publishes and settlements are sent without asking for a reply.
    pub fn refused(&mut self, id: ChannelId, refusal: Refusal, link: &mut Link) {
        let Some(channel) = self.live(id) else { return };
        let method = match refusal.kind {
            RefusalKind::PreconditionFailed => channel.last_settlement.unwrap_or(MethodId::PUBLISH),
            _ => MethodId::PUBLISH,
        };
        self.reply(id, method, ChannelReply::Silent, Err(refusal), link);
    }

    pub fn reply(
        &mut self,
        id: ChannelId,
        method: MethodId,
        reply: ChannelReply,
        outcome: Outcome,
        link: &mut Link,
    ) {
        self.write_confirms(link);
        if let ChannelReply::Closed { close_ok } = reply {
            let channel = self.by_id.remove(id as usize);
            if close_ok {
                let close_ok = channel::AMQPMethod::CloseOk(channel::CloseOk {});
                channel.write(&AMQPClass::Channel(close_ok), link);
            }
        } else if let Some(channel) = self.by_id.get_mut(id as usize)
            && !channel.close_written
        {
            Request { channel, method, held: &mut self.held, link }.answer(reply, outcome);
        }
    }
}
