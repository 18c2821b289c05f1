//! A front-end's only contact with the world.

use std::cell::Cell;
use std::collections::VecDeque;
use std::fmt::Display;
use std::ops::Range;
use std::time::Duration;

use troika_broker::{
    Broker, ChannelId, Command, Credentials, Identity, Message, Parting, Peer, Properties, Request,
};
use troika_config::Settings;

use crate::output::Output;

/// Room for more is not kept for the next connection.
const SPARE_REQUESTS: usize = 8 << 10;

thread_local! {
    static SPARE: Cell<VecDeque<Request>> = const { Cell::new(VecDeque::new()) };
}

pub struct Link<Reply> {
    pub(crate) broker: Broker,
    pub(crate) peer: Peer,
    protocol: &'static str,
    pub(crate) client_name: Option<Box<str>>,
    /// Why it is closing, unless its client said goodbye.
    pub(crate) parting: Option<(Parting, Option<Box<str>>)>,
    pub(crate) requests: VecDeque<Request>,
    pub(crate) replies: VecDeque<Reply>,
    pub(crate) output: Output,
    pub(crate) login: Option<Box<(Credentials, Reply)>>,
    pub(crate) identity: Option<Identity>,
    pub(crate) max_silence: Option<Duration>,
    pub(crate) heartbeat_interval: Option<Duration>,
    pub(crate) closing: bool,
    pub(crate) expects_input: bool,
    /// It has published or polled, and so does more than acknowledge what it is sent.
    pub(crate) takes_initiative: bool,
}

impl<Reply> Link<Reply> {
    pub(crate) fn new(broker: Broker, peer: Peer, protocol: &'static str) -> Self {
        Self {
            broker,
            peer,
            protocol,
            client_name: None,
            parting: None,
            requests: VecDeque::new(),
            replies: VecDeque::new(),
            output: Output::default(),
            login: None,
            identity: None,
            max_silence: None,
            heartbeat_interval: None,
            closing: false,
            expects_input: true,
            takes_initiative: false,
        }
    }

    /// Takes the thread's room for requests, so that an idle connection needs none of its own.
    pub(crate) fn borrow_room(&mut self) {
        if self.requests.capacity() == 0 {
            self.requests = SPARE.take();
        }
    }

    /// Gives back the room of queues that are empty.
    pub(crate) fn shrink(&mut self) {
        if self.requests.is_empty() {
            let room = std::mem::take(&mut self.requests);
            if room.capacity() <= SPARE_REQUESTS {
                SPARE.set(room);
            }
        } else {
            self.requests.shrink_to(2 * self.requests.len());
        }
        if self.replies.is_empty() {
            self.replies = VecDeque::new();
        }
    }

    /// Sends a command that needs no reply. While the connection's publishes are held back, a
    /// `Settle` or `Progress` sent this way still goes through.
    #[inline]
    pub fn send(&mut self, channel: ChannelId, command: Command) {
        self.push(Request { channel, wants_reply: false, command });
    }

    /// Sends a command. `reply` comes back with its result.
    #[inline]
    pub fn ask(&mut self, channel: ChannelId, command: Command, reply: Reply) {
        self.push(Request { channel, wants_reply: true, command });
        self.replies.push_back(reply);
    }

    #[inline(always)]
    fn push(&mut self, request: Request) {
        self.takes_initiative |= matches!(
            request.command,
            Command::Publish(_) | Command::Commit(_) | Command::Get { .. }
        );
        self.requests.push_back(request);
    }

    /// Checks a login. Nothing more is decoded until `reply` has come back with the result.
    pub fn log_in(&mut self, credentials: Credentials, reply: Reply) {
        self.login = Some(Box::new((credentials, reply)));
    }

    /// Whether the client's certificate names a user, as whom it can log in with no credentials.
    pub fn has_certificate(&self) -> bool {
        self.peer.certificate_name.is_some()
    }

    /// Who logged in, once someone has.
    pub fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref()
    }

    /// Where to append bytes for the client.
    #[inline]
    pub fn output(&mut self) -> &mut Vec<u8> {
        self.output.buffer()
    }

    /// Appends `range` of the message's body to the output. A long one is shared, not copied.
    #[inline]
    pub fn write_body(&mut self, message: &Message, range: Range<usize>) {
        self.output.append_body(message, range);
    }

    /// The properties of a message from any protocol.
    pub fn properties(&self, message: &Message) -> Properties {
        self.broker.dialects().properties(message)
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        self.broker.settings()
    }

    /// Ends the connection after `max_silence` without input, and asks for a heartbeat after
    /// `interval` without output.
    pub fn set_heartbeats(&mut self, max_silence: Option<Duration>, interval: Option<Duration>) {
        (self.max_silence, self.heartbeat_interval) = (max_silence, interval);
    }

    /// Names the client in the log from now on.
    pub fn set_client_name(&mut self, name: &str) {
        self.client_name = Some(name.into());
    }

    /// Logs what the client did wrong. `cause` must have the client's own text escaped.
    pub fn warn(&self, cause: impl Display) {
        let (protocol, client) = (self.protocol, self.client_name.as_deref());
        tracing::warn!(protocol, peer = %self.peer.address, client, "{cause}");
    }

    /// Like [`Link::warn`], for what ends the connection. An operator can look the cause up.
    pub fn blame(&mut self, cause: impl Display) {
        self.warn(&cause);
        if self.parting.as_ref().is_none_or(|(parting, _)| *parting == Parting::Lost) {
            self.parting = Some((Parting::Fault, Some(cause.to_string().into())));
        }
    }

    /// Counts a message that this protocol cannot express as it is.
    pub fn count_inexpressible(&self, cause: impl Display) {
        let count = self.broker.count_inexpressible();
        if count.is_power_of_two() {
            self.warn(format_args!("{cause} ({count} such deliveries so far)"));
        }
    }

    /// Decodes nothing more. Commands already sent take effect, their replies and the deliveries
    /// ahead of them are written, and then the socket is closed.
    pub fn close(&mut self) {
        self.closing = true;
    }

    /// The same, after a frame behind which the protocol allows the client no other.
    pub fn close_after_last_frame(&mut self) {
        (self.closing, self.expects_input) = (true, false);
    }
}
