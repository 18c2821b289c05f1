//! What the core keeps for each connection, and how it tells them things.

mod consumer;
mod outbox;
mod roster;
mod unacked;

use std::collections::{BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

pub(crate) use consumer::{Channel, Consumer, Cursor, PACKET_ID_SPAN, Role, Selection};
use foldhash::HashMap;
use outbox::{Outbox, Pushed};
use slotmap::SlotMap;
pub(crate) use unacked::{Taken, Unacked};

use crate::access::Holder;
use crate::keys::{ChannelKey, ConnectionKey, ConsumerKey, NEVER, QueueKey, Time, VhostKey};
use crate::machine::{About, PublishGuard};
use crate::store::Gate;
use crate::{Answer, ChannelId, Ending, Event, Identity, OnRefusal};

pub(crate) struct Connection {
    pub address: Option<SocketAddr>,
    pub about: About,
    pub identity: Option<Identity>,
    /// While it is open.
    pub rights: Holder,
    pub guard: Option<Box<PublishGuard>>,
    /// Its user has a publish rate.
    pub is_paced: bool,
    /// When its token does.
    pub expires_at: Time,
    pub vhost: Option<VhostKey>,
    pub on_refusal: OnRefusal,
    pub channels: HashMap<ChannelId, ChannelKey>,
    /// Channels that a refusal closed, and the front-end has not yet.
    pub stopped_channels: Vec<ChannelId>,
    pub consumer_count: usize,
    /// Consumers that had no room. They are looked at again after each of its turns.
    pub starved: Vec<ConsumerKey>,
    /// The last of its readers of streams to ask for a page.
    pub last_pager: ConsumerKey,
    pub exclusive_queues: BTreeSet<QueueKey>,
    /// Made for a consumer that has yet to start.
    pub tentative_queue: Option<QueueKey>,
    pub attachment: Option<Attachment>,
    /// How many more deliveries may be unacknowledged. Only sessions have a limit.
    pub window: u32,
    pub outbox: Outbox,
    /// Of messages in the outbox that no credit held back: returns, and answers to `Get`.
    pub unpaced_bytes: usize,
    /// The reply that it gets once the retained sets that it asked for are in this queue.
    pub deferred: Option<Box<(QueueKey, Option<Answer>)>>,
    pub ending: Option<Ending>,
    /// Its client will read no more deliveries.
    pub is_gone: bool,
    pub is_closed: bool,
    /// It has been told [`Notice::Blocked`](crate::Notice).
    pub is_blocked: bool,
    /// It is ending with a publish held back, which no later one may overtake.
    pub skips_publishes: bool,
    /// It is about to take a turn, or is taking one.
    pub is_awake: bool,
    /// What it waited for may have happened, perhaps during its own turn.
    pub has_news: bool,
}

/// A connection's hold on its session.
#[derive(Clone, Copy)]
pub(crate) struct Attachment {
    pub queue: QueueKey,
    pub own_channel: ChannelKey,
    /// Null until the session shares a queue.
    pub shared_channel: ChannelKey,
}

impl Connection {
    #[inline]
    pub fn has_room(&self) -> bool {
        self.outbox.has_room() && !self.is_gone
    }

    /// Whether a session may have one more delivery unacknowledged, with `tag` on `channel`.
    #[inline]
    pub fn has_packet_id(&self, channel: &Channel, tag: u64) -> bool {
        self.window > 0 && !channel.unacked.would_wrap(tag)
    }
}

#[derive(Default)]
pub(crate) struct Connections {
    pub all: SlotMap<ConnectionKey, Connection>,
    /// Those that should take a turn.
    pub woken: Vec<ConnectionKey>,
    /// In order, since a gate is always the newest batch.
    gated: VecDeque<(Gate, ConnectionKey)>,
}

impl Connections {
    pub fn add(&mut self, address: Option<SocketAddr>, ending: Option<Ending>) -> ConnectionKey {
        self.all.insert(Connection {
            address,
            about: About::default(),
            identity: None,
            rights: None,
            guard: None,
            is_paced: false,
            expires_at: NEVER,
            vhost: None,
            on_refusal: OnRefusal::Continue,
            channels: HashMap::default(),
            stopped_channels: Vec::new(),
            consumer_count: 0,
            starved: Vec::new(),
            last_pager: ConsumerKey::default(),
            exclusive_queues: BTreeSet::new(),
            tentative_queue: None,
            attachment: None,
            window: u32::MAX,
            outbox: Outbox::default(),
            unpaced_bytes: 0,
            deferred: None,
            ending,
            is_gone: false,
            is_closed: false,
            is_blocked: false,
            skips_publishes: false,
            is_awake: false,
            has_news: false,
        })
    }

    #[inline(always)]
    pub fn outlet(&mut self, key: ConnectionKey) -> Outlet<'_> {
        let Self { all, woken, gated } = self;
        Outlet { key, connection: &mut all[key], woken, gated }
    }

    #[inline(always)]
    pub fn send(&mut self, key: ConnectionKey, gate: Gate, event: Event, bytes: usize) {
        self.outlet(key).send(gate, event, bytes);
    }

    pub fn wake(&mut self, key: ConnectionKey) {
        if self.all.contains_key(key) {
            self.outlet(key).wake();
        }
    }

    pub fn wake_all(&mut self, keys: &mut Vec<ConnectionKey>) {
        std::mem::take(keys).into_iter().for_each(|key| self.wake(key));
    }

    pub fn open_gates(&mut self, synced: Gate) {
        while let Some((_, key)) = self.gated.pop_front_if(|(gate, _)| *gate <= synced) {
            if let Some(connection) = self.all.get_mut(key) {
                connection.outbox.release();
                self.wake(key);
            }
        }
    }
}

/// One connection, and the means to wake it.
pub(crate) struct Outlet<'a> {
    key: ConnectionKey,
    pub connection: &'a mut Connection,
    woken: &'a mut Vec<ConnectionKey>,
    gated: &'a mut VecDeque<(Gate, ConnectionKey)>,
}

impl Outlet<'_> {
    /// `bytes` of the event count against the connection's credit.
    #[inline(always)]
    pub fn send(&mut self, gate: Gate, event: Event, bytes: usize) {
        match self.connection.outbox.push(gate, event, bytes) {
            Pushed::Wake if !self.connection.is_awake => self.wake(),
            Pushed::Gated => self.gated.push_back((gate, self.key)),
            Pushed::Wake | Pushed::Nothing => {}
        }
    }

    #[inline]
    fn wake(&mut self) {
        self.connection.has_news = true;
        if !std::mem::replace(&mut self.connection.is_awake, true) {
            self.woken.push(self.key);
        }
    }
}

impl Index<ConnectionKey> for Connections {
    type Output = Connection;

    #[inline]
    fn index(&self, key: ConnectionKey) -> &Connection {
        &self.all[key]
    }
}

impl IndexMut<ConnectionKey> for Connections {
    #[inline]
    fn index_mut(&mut self, key: ConnectionKey) -> &mut Connection {
        &mut self.all[key]
    }
}
