//! The one connection driver. Each step reads what the socket has, decodes it, takes one turn in
//! the core, encodes the events and writes them.
//!
//! However a connection ends, every whole frame that came before is handled first, in order.

mod alarm;
mod deadlines;
mod departure;
mod input;
mod intake;
mod nudge;
mod order;

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::time::Instant;
use troika_broker::{
    Answer, Broker, Client, Command, Connection, Ending, Event, Identity, Parting, Refusal, Request,
};

use self::alarm::Alarm;
use self::input::Input;
pub(crate) use self::intake::Intake;
use self::intake::Share;
use self::nudge::Nudge;
use self::order::InOrder;
use crate::{Arrival, Farewell, Frontend, Link, Stream};

/// Reading stops while this much is held back in the core.
const PARKED_REQUESTS: usize = 1 << 10;
const PARKED_BYTES: usize = 1 << 20;
/// Reading stops while a client leaves this many replies, or this much else that it asked for, unread.
const UNREAD_REPLIES: usize = 64 << 10;
const UNREAD_BYTES: usize = 1 << 20;
/// Events stay in the core while this much is unwritten.
const BUSY_BYTES: usize = 256 << 10;
/// What is still read once the broker wants the connection to end: all that a socket can hold.
const LAST_BYTES: usize = 8 << 20;
/// Less than this behind a login is a goodbye or a ping, and no message in any protocol.
const LEAST_MESSAGE_BYTES: usize = 5;

type Login = Pin<Box<dyn Future<Output = Result<Identity, Refusal>> + Send>>;

pub(crate) struct Driver<F: Frontend> {
    stream: Box<dyn Stream>,
    input: Input,
    share: Share,
    frontend: F,
    link: Link<F::Reply>,
    core: Connection,
    login: Option<Box<(Login, F::Reply)>>,

    /// Written in direct answer to frames since the output was last empty.
    unread_bytes: usize,
    is_flushed: bool,
    /// Its requests fill the room for those that wait.
    is_parked: bool,
    /// What its waiting requests hold.
    parked_bytes: usize,
    /// It may not read, since connections hold too much input between them.
    is_starved: bool,
    cannot_write: bool,
    /// Why the broker is ending the connection, and how much more it will read.
    farewell: Option<(Farewell, usize)>,
    has_sent_close: bool,

    nudge: Nudge,
    alarm: Alarm,
    /// When the client was last heard; before its login, when it connected.
    heard_at: Instant,
    wrote_at: Instant,
}

impl<F: Frontend> Driver<F> {
    pub fn new(
        broker: &Broker,
        intake: Arc<Intake>,
        stream: Box<dyn Stream>,
        arrival: Arrival,
    ) -> Self {
        let Arrival { peer, handshake_time } = arrival;
        let now = Instant::now();
        Self {
            stream,
            input: Input::default(),
            share: Share::new(intake),
            frontend: F::default(),
            core: broker.connect(Some(peer.address)),
            link: Link::new(broker.clone(), peer, F::NAME),
            login: None,
            unread_bytes: 0,
            is_flushed: true,
            is_parked: false,
            parked_bytes: 0,
            is_starved: false,
            cannot_write: false,
            farewell: None,
            has_sent_close: false,
            nudge: Nudge::default(),
            alarm: Alarm::default(),
            heard_at: now - handshake_time,
            wrote_at: now,
        }
    }

    pub async fn run(mut self: Box<Self>) {
        let mut order = InOrder::default();
        // Yielding, unlike waking itself, lets the runtime look at the other sockets first.
        while !poll_fn(|context| order.poll(context, |context| self.step(context))).await {
            tokio::task::yield_now().await;
        }
        Box::pin(self.finish()).await;
    }

    /// Ready with `true` once the core is done with the connection, or with `false` to go on.
    fn step(&mut self, context: &mut Context<'_>) -> Poll<bool> {
        let now = Instant::now();
        let early = self.write(context, now);
        self.nudge.note(0, early);
        self.link.output.borrow_buffer();
        self.link.borrow_room();
        let (read, has_more_input) = self.read(context, now);
        self.decode(context);
        self.keep_time(now);
        let was_busy = self.link.output.len() >= BUSY_BYTES;
        let (has_more_turns, is_finished) = self.take_turn(context, was_busy, read);
        let may_be_fed = self.account_for_input(now);
        let written = self.write(context, now);
        self.link.output.return_buffer();
        self.core.count_traffic(read, early + written);
        self.nudge.note(read, written);

        let has_room_again = was_busy && self.link.output.len() < BUSY_BYTES;
        let may_read_again = has_more_input && self.may_read() && (!self.is_starved || may_be_fed);
        let may_log_in = self.link.login.is_some() && self.link.replies.is_empty();
        if is_finished || has_more_turns || has_room_again || may_read_again || may_log_in {
            return Poll::Ready(is_finished);
        }
        self.link.shrink();
        if self.link.takes_initiative && self.link.replies.is_empty() {
            self.nudge.acknowledge(self.stream.socket());
        }
        self.alarm.set(self.next_deadline(), context);
        Poll::Pending
    }

    /// Says whether its allowance may have changed with no wake-up to come.
    fn account_for_input(&mut self, now: Instant) -> bool {
        let waiting = self.link.requests.len();
        let waiting_bytes = self.parked_bytes + waiting * size_of::<Request>();
        let unfinished_bytes = self.input.capacity() + self.frontend.unfinished_bytes();
        self.share.hold(unfinished_bytes + waiting_bytes, waiting > 0, now)
    }

    fn may_read(&self) -> bool {
        !(self.input.has_ended
            || self.link.closing
            || self.is_logging_in() && self.input.bytes().len() >= LEAST_MESSAGE_BYTES
            || self.is_parked && self.farewell.is_none()
            || self.link.replies.len() >= UNREAD_REPLIES && self.farewell.is_none()
            || self.unread_bytes >= UNREAD_BYTES && self.farewell.is_none())
    }

    fn is_logging_in(&self) -> bool {
        self.login.is_some() || self.link.login.is_some()
    }

    /// Says how much was read, and whether the socket may have more that will not wake the task.
    fn read(&mut self, context: &mut Context<'_>, now: Instant) -> (usize, bool) {
        if !self.may_read() {
            self.share.leave_line();
            self.is_starved = false;
            return (0, true);
        }
        let allowance = match self.farewell {
            None | Some((Farewell::ShuttingDown, _)) => self.share.allowance(context, now),
            // Whoever takes its place must not wait for other publishers.
            Some(_) => usize::MAX,
        };
        self.is_starved = allowance == 0;
        if self.is_starved {
            return (0, true);
        }
        let (bytes, has_more) = self.input.fill(&mut self.stream, allowance, context);
        self.share.note_read(bytes, has_more, now);
        if bytes > 0 && self.link.identity.is_some() {
            self.heard_at = now;
        }
        if let Some((_, last_bytes)) = &mut self.farewell {
            *last_bytes = last_bytes.saturating_sub(bytes);
            self.input.has_ended |= !has_more || *last_bytes == 0;
        }
        (bytes, has_more)
    }

    fn decode(&mut self, context: &mut Context<'_>) {
        let (mut start, output_bytes) = (0, self.link.output.len());
        while self.poll_login(context).is_ready() && !self.link.closing {
            let rest = &self.input.bytes()[start..];
            match if rest.is_empty() { 0 } else { self.frontend.decode(rest, &mut self.link) } {
                0 if self.input.has_ended => {
                    self.link.parting.get_or_insert((Parting::Lost, None));
                    self.link.close();
                }
                0 => break,
                bytes => start += bytes,
            }
        }
        self.input.consume(start);
        self.unread_bytes += self.link.output.len().saturating_sub(output_bytes);
    }

    /// Ready unless a login is being checked. The check starts once earlier replies are out.
    #[inline]
    fn poll_login(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if !self.is_logging_in() {
            return Poll::Ready(());
        }
        if self.link.replies.is_empty()
            && let Some((credentials, reply)) = self.link.login.take().map(|login| *login)
        {
            let (broker, peer) = (self.link.broker.clone(), self.link.peer.clone());
            let login = Box::pin(async move { broker.log_in(credentials, peer).await });
            self.login = Some(Box::new((login, reply)));
        }
        let Some((login, _)) = self.login.as_deref_mut() else { return Poll::Pending };
        let result = std::task::ready!(login.as_mut().poll(context));
        let (_, reply) = *self.login.take().expect("just polled");
        match &result {
            Ok(identity) => {
                self.core.introduce(F::NAME, self.link.client_name.as_deref());
                self.link.identity = Some(identity.clone());
                self.link.send(0, Command::Identify(Box::new(identity.clone())));
                self.heard_at = Instant::now();
            }
            Err(refusal) => {
                self.link.parting = Some((Parting::BadLogin, Some(refusal.text.as_str().into())));
                self.link.close();
            }
        }
        self.frontend.reply(reply, result.map(|_| Answer::Done), &mut self.link);
        Poll::Ready(())
    }

    /// Says whether another turn is due at once, and whether the core is done with the connection.
    fn take_turn(
        &mut self,
        context: &mut Context<'_>,
        is_busy: bool,
        read_bytes: usize,
    ) -> (bool, bool) {
        if self.link.closing && !std::mem::replace(&mut self.has_sent_close, true) {
            self.link.send(0, Command::Close);
        }
        let client = if self.link.closing || self.cannot_write || self.farewell.is_some() {
            Client::Gone
        } else if is_busy {
            Client::Busy
        } else {
            Client::Reading
        };
        let turn = self.core.turn(&mut self.link.requests, client, context.waker());
        let waiting = self.link.requests.len();
        let was_parked = self.is_parked;
        self.parked_bytes = match turn.again && waiting > 0 {
            // A long batch is not added up again at each of its turns.
            true => self.parked_bytes + read_bytes,
            false => self.link.requests.iter().map(size_bytes).sum(),
        };
        self.is_parked = waiting > 0
            && (turn.again || waiting >= PARKED_REQUESTS || self.parked_bytes >= PARKED_BYTES);
        if was_parked {
            // It could not be heard meanwhile.
            self.heard_at = Instant::now();
        }
        self.handle(turn.events);

        let mut has_more = turn.again || self.link.requests.len() > waiting;
        has_more |= self.link.closing && !self.has_sent_close;
        if let (Some(ending), None, false) = (turn.ending, self.farewell, self.link.closing) {
            let reason = match ending {
                Ending::ShuttingDown => Farewell::ShuttingDown,
                Ending::TakenOver => Farewell::TakenOver,
                Ending::Dismissed => Farewell::Dismissed,
                Ending::Revoked => Farewell::Revoked,
            };
            (self.farewell, has_more) = (Some((reason, LAST_BYTES)), true);
        }
        (has_more, turn.is_finished && self.link.requests.is_empty())
    }

    fn handle(&mut self, events: Vec<Event>) {
        if events.is_empty() {
            return;
        }
        let (frontend, link) = (&mut self.frontend, &mut self.link);
        let next_reply =
            |link: &mut Link<F::Reply>| link.replies.pop_front().expect("one for each request");
        let mut events = events.into_iter();
        loop {
            // Most events are deliveries, which are cheaper to read where they lie than to move.
            while let Some(Event::Delivery(delivery)) = events.as_slice().first() {
                frontend.deliver(delivery, link);
                events.next();
            }
            let Some(event) = events.next() else { break };
            match event {
                Event::Delivery(delivery) => frontend.deliver(&delivery, link),
                Event::Done(count) => {
                    (0..count)
                        .for_each(|_| frontend.reply(next_reply(link), Ok(Answer::Done), link));
                }
                Event::Reply(result) => frontend.reply(next_reply(link), result, link),
                Event::Notice(notice) => frontend.notice(notice, link),
            }
        }
        frontend.flush(link);
    }

    /// Returns how much was written. After a failure, what the client sent is still handled.
    fn write(&mut self, context: &mut Context<'_>, now: Instant) -> usize {
        let output = &mut self.link.output;
        let before = output.len();
        if before == 0 && self.is_flushed {
            return 0;
        }
        let result = if self.cannot_write {
            Poll::Pending
        } else {
            output.poll_write(&mut self.stream, context)
        };
        let written = before - output.len();
        self.cannot_write |= matches!(result, Poll::Ready(Err(_)));
        self.is_flushed = result.is_ready() || self.cannot_write;
        if self.is_flushed {
            output.clear();
            self.unread_bytes = 0;
        }
        if written > 0 {
            self.wrote_at = now;
        }
        written
    }
}

fn size_bytes(request: &Request) -> usize {
    match &request.command {
        Command::Publish(publish) => publish.message.size_bytes(),
        // Nothing overtakes a transaction, so there is no use in reading on.
        Command::Commit(_) => PARKED_BYTES,
        Command::Subscribe(subscriptions) => {
            subscriptions.iter().map(|one| one.target.size_bytes()).sum()
        }
        Command::Unsubscribe(targets) => targets.iter().map(|target| target.size_bytes()).sum(),
        _ => 0,
    }
}
