//! What the driver does for a real client: connecting, taking turns, and hanging up.

use std::collections::VecDeque;

use fastrand::Rng;

use super::ledger::Ledger;
use crate::keys::ConnectionKey;
use crate::machine::Core;
use crate::{
    Answer, Command, Delivery, Event, Identity, Notice, OnRefusal, Open, Request, VhostChoice,
};

/// A client's own logic. It remembers across connections and crashes, as a real one would.
pub trait Actor {
    fn connected(&mut self, link: &mut Link<'_>);
    /// Does something unprompted.
    fn act(&mut self, _link: &mut Link<'_>) {}
    /// `token` is what it gave to [`Link::ask`].
    fn answered(&mut self, token: u32, answer: Answer, link: &mut Link<'_>);
    fn delivered(&mut self, delivery: Delivery, _link: &mut Link<'_>) {
        panic!("{delivery:?} went to a client that does not consume");
    }
    fn released(&mut self, _packet_id: u16, _link: &mut Link<'_>) {}
    fn recovered(&mut self, _core: &Core) {}
}

pub struct Link<'a> {
    socket: &'a mut Socket,
    pub ledger: &'a mut Ledger,
    pub random: &'a mut Rng,
}

impl Link<'_> {
    pub fn tell(&mut self, command: Command) {
        self.socket.requests.push_back(Request { channel: 0, wants_reply: false, command });
    }

    pub fn ask(&mut self, command: Command, token: u32) {
        self.socket.requests.push_back(Request { channel: 0, wants_reply: true, command });
        self.socket.tokens.push_back(token);
    }

    pub fn unanswered(&self) -> usize {
        self.socket.tokens.len()
    }
}

struct Socket {
    key: ConnectionKey,
    requests: VecDeque<Request>,
    /// How many of them the core has seen, and left.
    parked: usize,
    tokens: VecDeque<u32>,
    is_woken: bool,
}

pub struct Client {
    actor: Box<dyn Actor>,
    socket: Option<Socket>,
}

impl Client {
    pub fn new(actor: Box<dyn Actor>) -> Self {
        Self { actor, socket: None }
    }

    pub fn wake_if(&mut self, key: ConnectionKey) {
        if let Some(socket) = self.socket.as_mut().filter(|socket| socket.key == key) {
            socket.is_woken = true;
        }
    }

    pub fn after_crash(&mut self, core: &Core) {
        self.socket = None;
        self.actor.recovered(core);
    }

    pub fn act(&mut self, core: &mut Core, ledger: &mut Ledger, random: &mut Rng) {
        match (&mut self.socket, random.u8(..40)) {
            (None, 8..) => return,
            (Some(socket), 0) => {
                core.disconnected(socket.key);
                return self.socket = None;
            }
            (Some(socket), 20..) => self.actor.act(&mut Link { socket, ledger, random }),
            _ => {}
        }
        self.finish(core, ledger, random);
    }

    /// Connects if need be, and takes a turn if one is due. Says whether it did.
    pub fn finish(&mut self, core: &mut Core, ledger: &mut Ledger, random: &mut Rng) -> bool {
        let is_new = self.socket.is_none();
        let socket = self.socket.get_or_insert_with(|| {
            let (key, requests, tokens) = (core.connect(None), VecDeque::new(), VecDeque::new());
            Socket { key, requests, parked: 0, tokens, is_woken: false }
        });
        let link = &mut Link { socket, ledger, random };
        if is_new {
            link.tell(Command::Identify(Box::new(Identity::Broker("simulation".into()))));
            link.tell(Command::Open(Box::new(Open {
                vhost: VhostChoice::Default,
                on_refusal: OnRefusal::Continue,
                client_id: None,
            })));
            self.actor.connected(link);
        }
        if !link.socket.is_woken && link.socket.requests.len() == link.socket.parked {
            return false;
        }
        let is_busy = link.random.u8(..8) == 0;
        let client = if is_busy { crate::Client::Busy } else { crate::Client::Reading };
        let turn = core.turn(link.socket.key, &mut link.socket.requests, client);
        (link.socket.is_woken, link.socket.parked) =
            (turn.again || is_busy, link.socket.requests.len());
        for event in turn.events {
            let mut answer = |answer| {
                let token = link.socket.tokens.pop_front().expect("one reply for each request");
                self.actor.answered(token, answer, link);
            };
            match event {
                Event::Done(count) => (0..count).for_each(|_| answer(Answer::Done)),
                Event::Reply(reply) => answer(reply.expect("nothing is refused")),
                Event::Delivery(delivery) => self.actor.delivered(delivery, link),
                Event::Notice(Notice::Release { packet_id }) => {
                    self.actor.released(packet_id, link)
                }
                Event::Notice(Notice::Blocked(_) | Notice::Unblocked) => {}
                Event::Notice(notice) => panic!("unexpected {notice:?}"),
            }
        }
        true
    }
}
