//! When publishers are held back. Consumers never are: they are what makes room.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::Plan;
use crate::keys::{ConnectionKey, QueueKey, Time};
use crate::machine::{Core, Wait};
use crate::queue::Pace;
use crate::{Command, Message, Notice, Request, TransactionStep};

/// Disk comes back a segment at a time, so even queues that keep up need three segments of it.
const TURNOVER_BYTES: u64 = 96 << 20;
/// How often the log may name the same queue.
const LOG_INTERVAL_MS: u64 = 60_000;

const DISK: &str = "disk space";
const MEMORY: &str = "memory";

pub(crate) struct Pressure {
    /// Free disk above the limit.
    headroom_bytes: u64,
    is_short_of_memory: bool,
    is_index_behind: bool,
    /// Connections that wait for storage to keep pace.
    pub throttled: Vec<ConnectionKey>,
    /// Connections that wait for a resource.
    held: Vec<ConnectionKey>,
    /// What each connection that waits for memory holds in its requests.
    parked_bytes: HashMap<ConnectionKey, u64>,
    logged: (Time, HashSet<QueueKey>),
}

impl Default for Pressure {
    fn default() -> Self {
        Self {
            headroom_bytes: u64::MAX,
            is_short_of_memory: false,
            is_index_behind: false,
            throttled: Vec::new(),
            held: Vec::new(),
            parked_bytes: HashMap::default(),
            logged: Default::default(),
        }
    }
}

/// The headroom that a backlog must leave to others. It grows with the backlog, so the largest stop
/// first, and quickly at the start, so that even on a small disk they leave the journal's turnover.
#[inline]
fn room_left_by(backlog_bytes: u64) -> u64 {
    backlog_bytes / 8 + TURNOVER_BYTES.min(4 * backlog_bytes)
}

/// Generously, since the buffers that it came through and the allocator's rounding come with it.
fn memory_bytes(request: &Request) -> u64 {
    let of_step = |step: &TransactionStep| match step {
        TransactionStep::Publish(publish) => size_of_val(step) + publish.message.size_bytes(),
        TransactionStep::Settle(..) | TransactionStep::Store(_) => size_of_val(step),
    };
    let held = match &request.command {
        Command::Publish(publish) => publish.message.size_bytes(),
        Command::Commit(steps) => steps.iter().map(of_step).sum(),
        _ => 0,
    };
    2 * (size_of::<Request>() + held) as u64
}

impl Core {
    pub fn set_free_disk(&mut self, free_bytes: u64) {
        let headroom_bytes = free_bytes.saturating_sub(self.settings.limits.free_disk_bytes);
        match (self.pressure.headroom_bytes, headroom_bytes) {
            (1.., 0) => tracing::warn!(
                "only {free_bytes} bytes of disk are free (limits.free_disk_bytes): publishers to \
                 durable queues are held back"
            ),
            (0, 1..) => tracing::info!("there is free disk again"),
            _ => {}
        }
        self.pressure.headroom_bytes = headroom_bytes;
        self.statistics.free_disk_bytes = free_bytes;
        self.connections.wake_all(&mut self.pressure.held);
    }

    pub fn set_memory(&mut self, used_bytes: u64, limit_bytes: u64) {
        // What is held back leaves memory only by being let through, so it must not count.
        self.pressure.parked_bytes.retain(|&key, _| self.connections.all.contains_key(key));
        let is_short = used_bytes > limit_bytes + self.pressure.parked_bytes.values().sum::<u64>();
        match (self.pressure.is_short_of_memory, is_short) {
            (false, true) => tracing::warn!(
                "{used_bytes} bytes of memory are in use, over the limit of {limit_bytes} \
                 (limits.memory_bytes): publishers are held back"
            ),
            (true, false) => {
                tracing::info!("there is free memory again");
                self.pressure.parked_bytes.clear();
                self.connections.wake_all(&mut self.pressure.held);
            }
            _ => {}
        }
        (self.pressure.is_short_of_memory, self.store.is_short_of_memory) = (is_short, is_short);
        self.statistics.memory_bytes = used_bytes;
        self.statistics.memory_limit_bytes = limit_bytes;
    }

    pub fn set_index_behind(&mut self, is_behind: bool) {
        self.pressure.is_index_behind = is_behind;
        self.connections.wake_all(&mut self.pressure.throttled);
    }

    #[inline(always)]
    pub(super) fn admit(&mut self, plan: &Plan, message: &Message) -> Result<(), Wait> {
        let (headroom_bytes, bytes) = (self.pressure.headroom_bytes, message.size_bytes() as u64);
        let mut is_stored = plan.is_retained || !plan.delays.is_empty();
        // Removing a retained value gives room back.
        let is_removal = plan.is_retained && message.body().is_empty();
        if is_stored && !is_removal && bytes > headroom_bytes {
            return Err(Wait::Resource(DISK));
        }
        if self.pressure.is_short_of_memory && !is_removal {
            return Err(Wait::Resource(MEMORY));
        }
        for hit in &plan.hits {
            let queue = &self.queues[hit.queue];
            if hit.is_volatile {
                if let Some(session) = &queue.session
                    && let Pace::Holding(_) = session.volatile.pace()
                {
                    return Err(Wait::Subscriber(hit.queue));
                }
                continue;
            }
            is_stored = true;
            if plan.may_be_rejected && queue.rejects_overflow() && queue.is_measuring() {
                return Err(Wait::Queue(hit.queue));
            }
            let uses_disk = queue.is_durable || queue.lanes.iter().any(|lane| lane.has_gap());
            if uses_disk && room_left_by(queue.backlog_bytes()) + bytes > headroom_bytes {
                self.log_backlog(hit.queue);
                return Err(Wait::Resource(DISK));
            }
        }
        if is_stored { self.keep_pace_with_storage() } else { Ok(()) }
    }

    #[inline(always)]
    pub fn keep_pace_with_storage(&self) -> Result<(), Wait> {
        if self.store.is_full() || self.pressure.is_index_behind {
            Err(Wait::Journal)
        } else {
            Ok(())
        }
    }

    /// Whether the queue's backlog is too large for the disk that is left.
    pub fn crowds_disk(&self, key: QueueKey) -> bool {
        room_left_by(self.queues[key].backlog_bytes()) > self.pressure.headroom_bytes
    }

    #[cold]
    fn log_backlog(&mut self, key: QueueKey) {
        if self.now >= self.pressure.logged.0 {
            self.pressure.logged = (self.now + LOG_INTERVAL_MS, HashSet::default());
        }
        if self.pressure.logged.1.insert(key) {
            let (name, queue) = (self.locate_queue(key), &self.queues[key]);
            let (messages, bytes) = (queue.len(), queue.backlog_bytes());
            tracing::warn!(
                messages,
                bytes,
                "the disk is filling: publishers to {name} are held back"
            );
        }
    }

    pub fn block(
        &mut self,
        key: ConnectionKey,
        resource: &'static str,
        parked: &VecDeque<Request>,
    ) {
        if resource == MEMORY {
            self.pressure.parked_bytes.insert(key, parked.iter().map(memory_bytes).sum());
        }
        self.pressure.held.push(key);
        if !std::mem::replace(&mut self.connections[key].is_blocked, true) {
            self.notify(key, Notice::Blocked(resource));
        }
    }

    #[inline]
    pub(super) fn unblock(&mut self, key: ConnectionKey) {
        if std::mem::take(&mut self.connections[key].is_blocked) {
            self.notify(key, Notice::Unblocked);
        }
    }
}
