//! A connection's turn: its requests in order, then the deliveries that they made possible.

use std::collections::VecDeque;
use std::task::Poll;

use super::{Core, Failure, SLICE_WORK, Wait};
use crate::keys::ConnectionKey;
use crate::store::{Gate, NO_GATE};
use crate::{
    Answer, Client, Command, Event, Notice, Refusal, RefusalKind, Request, TransactionStep, Turn,
};

/// Requests pause while this much that no credit paces is waiting to be read.
const UNPACED_BYTES: usize = 4 << 20;

impl Core {
    /// Requests that cannot be carried out yet stay in `requests`.
    pub fn turn(
        &mut self,
        key: ConnectionKey,
        requests: &mut VecDeque<Request>,
        client: Client,
    ) -> Turn {
        let connection = &mut self.connections[key];
        connection.is_awake = true;
        connection.is_gone |= client == Client::Gone;
        self.work = SLICE_WORK;
        let has_more = self.run(key, requests);
        self.connections[key].has_news = has_more;

        self.work = SLICE_WORK;
        self.revive_consumers(key);
        self.dispatch();
        let mut events = Vec::new();
        let connection = &mut self.connections[key];
        if client != Client::Busy && connection.outbox.has_ready() {
            events = connection.outbox.take();
            if connection.outbox.is_empty() {
                connection.has_news |=
                    std::mem::take(&mut connection.unpaced_bytes) > UNPACED_BYTES;
            }
            self.revive_consumers(key);
        }

        let connection = &mut self.connections[key];
        let again = connection.has_news || !self.dirty.is_empty();
        connection.is_awake = again;
        let is_finished =
            connection.is_closed && requests.is_empty() && connection.outbox.is_empty();
        Turn { events, again, ending: connection.ending, is_finished }
    }

    /// A commit outside a turn. If it must wait, the connection is woken when to try again.
    pub fn commit_now(
        &mut self,
        key: ConnectionKey,
        steps: &[TransactionStep],
    ) -> Poll<Result<(), Refusal>> {
        self.work = SLICE_WORK;
        match self.commit(self.caller(key)?, steps) {
            Ok(()) => {
                self.work = SLICE_WORK;
                self.revive_consumers(key);
                self.dispatch();
                Poll::Ready(Ok(()))
            }
            Err(Failure::Refused(refusal)) => Poll::Ready(Err(refusal)),
            Err(Failure::Later(wait)) => {
                self.connections[key].is_awake = false;
                self.wait(key, wait, &mut VecDeque::new());
                Poll::Pending
            }
        }
    }

    /// Says whether it stopped only because its slice was over.
    fn run(&mut self, key: ConnectionKey, requests: &mut VecDeque<Request>) -> bool {
        loop {
            if self.connections[key].deferred.is_some() {
                if let Err(wait) = self.keep_pace_with_storage() {
                    self.wait(key, wait, requests);
                    return false;
                }
                self.resume_deferred(key);
            }
            if self.work == 0 {
                return true;
            }
            let Some(request) = requests.front() else { return false };
            if self.connections[key].unpaced_bytes > UNPACED_BYTES {
                return false;
            }
            self.work -= 1;
            match self.execute(key, request) {
                Ok(()) => {}
                Err(Failure::Refused(refusal)) => self.refuse(key, request, refusal),
                Err(Failure::Later(Wait::Resource(resource)))
                    if self.connections[key].ending.is_some() =>
                {
                    let text = format!("not published, for want of {resource}");
                    self.refuse(key, request, RefusalKind::Skipped.because(text));
                    self.connections[key].skips_publishes = true;
                }
                Err(Failure::Later(wait)) => {
                    self.wait(key, wait, requests);
                    return false;
                }
            }
            requests.pop_front();
        }
    }

    fn wait(&mut self, key: ConnectionKey, wait: Wait, requests: &mut VecDeque<Request>) {
        match wait {
            Wait::Queue(queue) => self.queues[queue].waiters.push(key),
            Wait::Journal => self.pressure.throttled.push(key),
            Wait::Subscriber(queue) => {
                self.queues[queue].waiters.push(key);
                self.settle_ahead(key, requests);
            }
            Wait::Resource(resource) => {
                self.block(key, resource, requests);
                self.settle_ahead(key, requests);
                // What it holds must not wait with its publishes, which may be for hours.
                if self.connections[key].is_gone {
                    self.close_channels(key);
                }
            }
        }
    }

    /// Lets acknowledgements overtake publishes that are held back: they are what makes room.
    fn settle_ahead(&mut self, key: ConnectionKey, requests: &mut VecDeque<Request>) {
        let mut may_overtake = true;
        requests.retain_mut(|request| {
            let is_done = match request.command {
                _ if !may_overtake => false,
                Command::Settle(settle) => {
                    may_overtake = self.settle(key, request.channel, settle).is_ok();
                    may_overtake
                }
                Command::Progress { ref packet_ids, progress } => {
                    self.progress(key, packet_ids, progress).is_ok()
                }
                Command::Commit(_) | Command::CloseChannel | Command::Close => {
                    may_overtake = false;
                    false
                }
                _ => false,
            };
            if is_done {
                request.command = Command::Barrier;
            }
            !is_done || request.wants_reply
        });
    }

    #[inline(always)]
    pub(super) fn reply(&mut self, key: ConnectionKey, gate: Gate, answer: Answer) {
        let event = match answer {
            Answer::Done => Event::Done(1),
            answer => Event::Reply(Ok(answer)),
        };
        self.connections.send(key, gate, event, 0);
    }

    pub(super) fn notify(&mut self, key: ConnectionKey, notice: Notice) {
        self.connections.send(key, NO_GATE, Event::Notice(notice), 0);
    }

    #[cold]
    fn refuse(&mut self, key: ConnectionKey, request: &Request, refusal: Refusal) {
        self.statistics.counters.refusals.count(refusal.kind);
        let is_skipped = refusal.kind == RefusalKind::Skipped;
        self.withdraw_tentative_queue(key);
        if matches!(request.command, Command::Attach(_)) {
            // What it sent behind must not pass as from a client id that is not its own.
            self.close(key);
        } else if !is_skipped {
            self.stop_after_refusal(key, request.channel);
        }
        // A refusal can reveal durable state too, such as that a queue is gone.
        let gate = self.store.gate();
        if request.wants_reply {
            self.connections.send(key, gate, Event::Reply(Err(refusal)), 0);
        } else if !is_skipped {
            self.connections[key].unpaced_bytes += refusal.text.len();
            let notice = Notice::Refused { channel: request.channel, refusal };
            self.connections.send(key, gate, Event::Notice(notice), 0);
        }
    }
}
