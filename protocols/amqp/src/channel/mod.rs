//! One channel: its state, and what each of its methods asks of the core.

mod answer;
mod assemble;
mod confirms;
mod consume;
mod consumers;
mod direct_reply;
mod publish;
mod topology;
mod transaction;

use amq_protocol::protocol::{AMQPClass, access, channel, confirm};
use amq_protocol::types::{FieldTable, ShortString};
use troika_broker::{ChannelId, Command, Table};
use uuid::Uuid;

use self::assemble::Partial;
use self::confirms::Confirms;
use self::consumers::Consumers;
use self::direct_reply::ReplyQueue;
use self::transaction::Transaction;
use crate::Link;
use crate::content::ContentWriter;
use crate::convert::read_arguments;
use crate::exception::{Code, Exception, Result};
use crate::reply::{ChannelReply, Reply};
use crate::wire::frame::{self, Frame, Frames};
use crate::wire::{MethodId, parse_method, write_method};

pub struct Channel {
    id: ChannelId,
    pub writer: ContentWriter,
    /// Frames are discarded until the client closes the channel, or agrees that it is closed.
    pub failed: bool,
    /// `channel.close` was written: nothing but `close-ok` may follow it.
    pub close_written: bool,
    pub confirms: Confirms,
    consumers: Consumers,
    /// The method to blame if the core refuses a delivery tag.
    pub last_settlement: Option<MethodId>,
    /// That of the latest delivery that was written.
    last_tag: u64,
    mode: Mode,
    partial: Option<Box<Partial>>,
    /// What an empty queue name stands for.
    last_queue: Option<ShortString>,
    reply_queue: Option<ReplyQueue>,
}

enum Mode {
    Plain,
    Confirming,
    Transactional(Transaction),
}

/// What a connection's channels keep that the core has not seen, and so cannot count.
#[derive(Default)]
pub struct Held {
    /// The bodies of unfinished publishes, so far.
    body_bytes: usize,
    /// Their routes and properties.
    head_bytes: usize,
    transaction_bytes: usize,
}

impl Channel {
    pub fn new(id: ChannelId, writer: ContentWriter) -> Self {
        Self {
            id,
            writer,
            failed: false,
            close_written: false,
            confirms: Confirms::default(),
            consumers: Consumers::default(),
            last_settlement: None,
            last_tag: 0,
            mode: Mode::Plain,
            partial: None,
            last_queue: None,
            reply_queue: None,
        }
    }

    pub fn write(&self, method: &AMQPClass, link: &mut Link) {
        write_method(link.output(), self.writer.channel, method);
    }
}

/// One method on one channel, while it is read or answered.
pub struct Request<'a> {
    pub channel: &'a mut Channel,
    pub method: MethodId,
    pub held: &'a mut Held,
    pub link: &'a mut Link,
}

impl Request<'_> {
    #[inline]
    pub fn handle<'a>(&mut self, frame: Frame<'a>, ahead: &mut Frames<'a>) -> Result {
        if frame.kind != frame::METHOD || self.channel.partial.is_some() {
            return self.continue_publish(frame);
        }
        let (_, arguments) = MethodId::split(frame.payload);
        match self.method {
            MethodId::PUBLISH => self.start_publish(arguments, ahead),
            MethodId::ACK | MethodId::NACK | MethodId::REJECT => self.settle(arguments),
            _ => self.other_method(frame.payload),
        }
    }

    fn other_method(&mut self, payload: &[u8]) -> Result {
        match parse_method(payload)? {
            AMQPClass::Basic(method) => return self.basic_method(method, payload),
            AMQPClass::Exchange(method) => return self.exchange_method(method),
            AMQPClass::Queue(method) => return self.queue_method(method),
            AMQPClass::Tx(method) => return self.transaction_method(&method),
            AMQPClass::Confirm(confirm::AMQPMethod::Select(select)) => {
                if let Mode::Transactional(_) = self.channel.mode {
                    return Err(
                        Code::PreconditionFailed.because("cannot switch from tx to confirm mode")
                    );
                }
                self.channel.mode = Mode::Confirming;
                let ok = AMQPClass::Confirm(confirm::AMQPMethod::SelectOk(confirm::SelectOk {}));
                self.ask_unless(select.nowait, Command::Barrier, ok.into());
            }
            AMQPClass::Channel(channel::AMQPMethod::Flow(channel::Flow { active })) => {
                let ok =
                    AMQPClass::Channel(channel::AMQPMethod::FlowOk(channel::FlowOk { active }));
                self.ask(Command::SetFlow(active), ok.into());
            }
            AMQPClass::Access(access::AMQPMethod::Request(_)) => {
                let ok = AMQPClass::Access(access::AMQPMethod::RequestOk(access::RequestOk {}));
                self.ask(Command::Barrier, ok.into());
            }
            _ => return Err(not_for_a_broker()),
        }
        Ok(())
    }

    /// Has the core cancel the consumers and requeue what they hold.
    pub fn close(&mut self, reply: ChannelReply) {
        self.stop_reading();
        self.ask(Command::CloseChannel, reply);
    }

    fn stop_reading(&mut self) {
        self.channel.failed = true;
        self.take_partial();
        self.take_transaction();
    }

    fn ask(&mut self, command: Command, reply: ChannelReply) {
        let id = self.channel.id;
        self.link.ask(id, command, Reply::Channel(id, self.method, reply));
    }

    fn ask_unless(&mut self, nowait: bool, command: Command, reply: ChannelReply) {
        self.ask(command, if nowait { ChannelReply::Silent } else { reply });
    }

    fn arguments(&self, arguments: &FieldTable) -> Result<Table> {
        read_arguments(arguments, &self.link.settings().limits)
    }
}

impl From<AMQPClass> for ChannelReply {
    fn from(method: AMQPClass) -> Self {
        Self::Method(Box::new(method))
    }
}

fn not_for_a_broker() -> Exception {
    Code::CommandInvalid.because("unimplemented method")
}

/// A name that no one can guess.
fn generate_name(prefix: &str) -> ShortString {
    format!("{prefix}{}", Uuid::new_v4().simple()).into()
}

/// A name that will be written back to the client must be a well-formed short string.
fn check_echoed(name: &ShortString) -> Result {
    if name.as_str().contains('\0') {
        let name = name.as_str().escape_debug();
        return Err(Code::PreconditionFailed.because(format_args!("name '{name}' contains NUL")));
    }
    Ok(())
}
