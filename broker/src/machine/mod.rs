//! The state machine: commands and the time go in; events and journal records come out.
//!
//! Whatever one call records lands in one commit batch, so each command is atomic across a crash.

mod access;
mod commands;
mod connections;
mod consuming;
mod inspection;
mod policies;
mod publishing;
mod recovery;
mod sessions;
#[cfg(test)]
mod simulation;
mod spaces;
mod statistics;
mod streams;
mod timers;
mod topology;
mod turn;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

pub(crate) use access::PublishGuard;
pub(crate) use inspection::{About, Metered};
pub(crate) use recovery::{Recovered, RecoveryError};
use slab::Slab;
use slotmap::SlotMap;
use troika_config::Settings;

use self::access::Access;
use self::inspection::Inspection;
use self::publishing::{Plan, Pressure};
use self::statistics::Statistics;
use self::timers::Timer;
use self::topology::{Bindings, Vhost};
use crate::connection::{Channel, Connections, Consumer, Taken};
use crate::keys::{ChannelKey, ConsumerKey, ExchangeKey, QueueKey, Time, VhostKey};
use crate::queue::{Policies, Queue};
use crate::routing::Exchange;
use crate::store::{Commit, Gate, Store};
use crate::{Dialects, Message, QueueSettings, Refusal};

/// Entries that one slice of work may touch: a millisecond or two under the lock.
const SLICE_WORK: usize = 32 << 10;

pub(crate) struct Core {
    settings: Arc<Settings>,
    dialects: Dialects,
    policies: Policies,
    /// Shared by all queues that were declared with no argument.
    plain_settings: Arc<QueueSettings>,

    now: Time,
    wall_ahead_ms: i64,
    timers: BTreeSet<(Time, Timer)>,
    pub store: Store,
    pressure: Pressure,

    pub access: Access,
    vhosts: SlotMap<VhostKey, Vhost>,
    default_vhost: VhostKey,
    exchanges: SlotMap<ExchangeKey, Exchange>,
    bindings: Bindings,
    queues: SlotMap<QueueKey, Queue>,

    pub connections: Connections,
    channels: SlotMap<ChannelKey, Channel>,
    consumers: SlotMap<ConsumerKey, Consumer>,
    /// Messages that came back too often, until their timers put them in their queues again.
    resting: Slab<Taken>,
    /// Of streams, by the command in progress.
    moved_bookmarks: Vec<(QueueKey, ConsumerKey)>,
    is_shutting_down: bool,

    /// Queues that may have something to deliver or to drop.
    dirty: VecDeque<QueueKey>,
    /// A queue is being served, so no other may be from within.
    is_serving: bool,
    /// What is left of the present slice.
    work: usize,
    routing_pass: u64,
    /// Full queues with the messages that they refused, while those are being dead-lettered.
    rejections: VecDeque<(QueueKey, Message)>,
    /// Kept for its buffers.
    spare_plan: Option<Box<Plan>>,
    statistics: Statistics,
    inspection: Inspection,
}

/// Why a command was not carried out. Nothing has changed.
pub(crate) enum Failure {
    Refused(Refusal),
    /// It stays at the front of its connection's requests, and is tried again.
    Later(Wait),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    /// For a page, or for a session's connection to close.
    Queue(QueueKey),
    /// For a session to catch up with its QoS 0 messages.
    Subscriber(QueueKey),
    /// For storage to keep pace.
    Journal,
    Resource(&'static str),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Wait> for Failure {
    fn from(wait: Wait) -> Self {
        Self::Later(wait)
    }
}

impl Core {
    pub fn now(&self) -> Time {
        self.now
    }

    #[inline]
    pub fn set_time(&mut self, now: Time) {
        self.now = self.now.max(now);
    }

    /// Closes the open commit batch.
    pub fn take_commit(&mut self) -> Commit {
        self.connections.wake_all(&mut self.pressure.throttled);
        self.store.take_commit()
    }

    /// The disk holds every batch up to `gate`.
    pub fn synced(&mut self, gate: Gate) {
        self.store.set_synced(gate);
        self.connections.open_gates(gate);
    }

    /// The last call: it leaves what a restart needs to flag redeliveries exactly.
    pub fn stop(&mut self) {
        for queue in self.queues.values_mut().filter(|queue| queue.unacked == 0) {
            queue.lanes.iter_mut().for_each(|lane| lane.end_lease(&mut self.store));
        }
        self.store_clock();
    }

    #[inline]
    fn spend(&mut self, work: usize) {
        self.work = self.work.saturating_sub(work);
    }
}
