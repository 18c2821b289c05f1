//! The one queue, behind AMQP queues, STOMP subscriptions, MQTT sessions, share groups and delays.

mod item;
mod lane;
mod policy;
mod session;
mod stream;

use std::collections::VecDeque;
use std::sync::Arc;

pub(crate) use item::{Arrival, Item, Mark};
pub(crate) use lane::{Lane, Next};
pub(crate) use policy::{Policies, Rule};
pub(crate) use session::{Membership, Pace, Session, VolatileItem};
use smallvec::SmallVec;
pub(crate) use stream::{Reader, Stream};
use troika_storage::LaneId;

use crate::access::Holder;
use crate::keys::{BindingKey, ConnectionKey, ConsumerKey, Id, NEVER, QueueKey, Time, VhostKey};
use crate::retained::Scan;
use crate::store::{Purpose, Store};
use crate::{Overflow, PolicyView, Qos, QueueName, QueueSettings, Step, Steps};

/// About what a message takes on disk beside its body.
pub(crate) const OVERHEAD_BYTES: u64 = 48;
/// A message that expires this soon is kept in memory even if nobody consumes.
const SOON_MS: u64 = 1_000;

pub(crate) struct Queue {
    pub id: Id,
    pub vhost: VhostKey,
    pub name: QueueName,
    pub is_durable: bool,
    pub auto_delete: bool,
    pub owner: Option<ConnectionKey>,
    /// The user who made it, and whose limits it counts against.
    pub holder: Holder,
    /// It may hold messages from before its holder lost the right to them.
    pub rechecks: bool,
    pub declared: Arc<QueueSettings>,
    /// What was declared, with its policy applied.
    pub settings: Arc<QueueSettings>,
    pub policy: Option<Arc<PolicyView>>,
    /// By priority, up to the highest that it has seen.
    pub lanes: SmallVec<[Lane; 1]>,
    pub unacked: u32,
    pub unacked_bytes: u64,
    pub steps: Steps,
    /// In the order in which they came.
    pub consumers: Vec<ConsumerKey>,
    /// Those that may have room, highest priority first, then in turn.
    pub ready: VecDeque<ConsumerKey>,
    pub selector_count: u32,
    pub bindings: Vec<BindingKey>,
    pub session: Option<Box<Session>>,
    pub stream: Option<Box<Stream>>,
    /// Sessions that subscribe to it, connected or not.
    pub member_count: u32,
    /// Retained sets on their way in. Nothing is delivered meanwhile.
    pub scans: VecDeque<Scan>,
    /// Connections whose next command waits for something to happen here.
    pub waiters: Vec<ConnectionKey>,
    pub is_dirty: bool,
    /// The routing pass that last reached it, and its place among that pass's hits.
    pub hit: (u64, u32),
    pub timer: Time,
    /// When it goes for being unused.
    pub ends_at: Time,
}

pub(crate) fn lane_id(owner: Id, priority: u8) -> LaneId {
    owner << u8::BITS | LaneId::from(priority)
}

pub(crate) fn split_lane_id(lane: LaneId) -> (Id, u8) {
    (lane >> u8::BITS, lane as u8)
}

impl Queue {
    pub fn new(
        id: Id,
        vhost: VhostKey,
        name: QueueName,
        is_durable: bool,
        declared: Arc<QueueSettings>,
    ) -> Self {
        Self {
            id,
            vhost,
            session: matches!(name, QueueName::Session(_)).then(Box::default),
            stream: declared.is_stream.then(Box::default),
            name,
            is_durable,
            auto_delete: false,
            owner: None,
            holder: None,
            rechecks: false,
            settings: declared.clone(),
            declared,
            policy: None,
            lanes: SmallVec::from_buf([Lane::new(lane_id(id, 0), is_durable)]),
            unacked: 0,
            unacked_bytes: 0,
            steps: Steps::default(),
            consumers: Vec::new(),
            ready: VecDeque::new(),
            selector_count: 0,
            bindings: Vec::new(),
            member_count: 0,
            scans: VecDeque::new(),
            waiters: Vec::new(),
            is_dirty: false,
            hit: (0, 0),
            timer: NEVER,
            ends_at: NEVER,
        }
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.lanes.iter().map(Lane::len).sum()
    }

    /// Its length, as protocols report it.
    pub fn count(&self) -> u32 {
        self.len().try_into().unwrap_or(u32::MAX)
    }

    #[inline]
    pub fn has_waiting(&self) -> bool {
        self.len() > 0 || self.session.as_ref().is_some_and(|session| !session.volatile.is_empty())
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.consumers.is_empty() && self.unacked == 0
    }

    /// Whether it has one reader, who is its holder.
    pub fn is_private(&self) -> bool {
        matches!(self.name, QueueName::Session(_) | QueueName::Subscription(_))
    }

    /// What counts against a limit on stored bytes.
    pub fn stored_bytes(&self) -> u64 {
        self.backlog_bytes() + self.unacked_bytes + u64::from(self.unacked) * OVERHEAD_BYTES
    }

    pub fn is_abandoned_group(&self) -> bool {
        self.member_count == 0 && self.is_share_group()
    }

    pub fn is_share_group(&self) -> bool {
        matches!(self.name, QueueName::ShareGroup { .. })
    }

    pub fn bindings_mut(&mut self) -> &mut Vec<BindingKey> {
        if let Some(session) = &mut self.session {
            session.subscription_ids = None;
        }
        &mut self.bindings
    }

    #[inline]
    pub fn body_bytes(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.body_bytes).sum()
    }

    #[inline]
    pub fn backlog_bytes(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.body_bytes + lane.len() * OVERHEAD_BYTES).sum()
    }

    #[inline]
    pub fn session_mut(&mut self) -> &mut Session {
        self.session.as_mut().expect("the queue of a session")
    }

    #[inline]
    pub fn stream_mut(&mut self) -> &mut Stream {
        self.stream.as_mut().expect("a stream")
    }

    #[inline(always)]
    pub fn lane_mut(&mut self, priority: u8) -> &mut Lane {
        while self.lanes.len() <= priority.into() {
            self.add_lane();
        }
        &mut self.lanes[usize::from(priority)]
    }

    #[cold]
    fn add_lane(&mut self) {
        self.lanes.push(Lane::new(lane_id(self.id, self.lanes.len() as u8), self.is_durable));
    }

    #[inline(always)]
    pub fn push(&mut self, arrival: &mut Arrival<'_>, mark: Mark, now: Time, store: &mut Store) {
        self.steps[Step::Published] += 1;
        if let Some(stream) = &mut self.stream {
            if !arrival.is_transient {
                stream.push(&mut self.lanes[0], arrival, now, !self.consumers.is_empty(), store);
            }
            return;
        }
        let has_room_for_time = !matches!(self.name, QueueName::Session(_) | QueueName::Delay(_));
        let mark = if has_room_for_time { mark.with_arrival(now) } else { mark };
        let expiry = match self.settings.message_ttl_ms {
            Some(life) => arrival.expiry.min(now.saturating_add(life)),
            None => arrival.expiry,
        };
        let is_wanted = !self.consumers.is_empty()
            || !self.is_durable
            || self.is_limited()
            || expiry <= now + SOON_MS;
        // A selector looks for its messages in the head and the gap only.
        let allows_tail = self.selector_count == 0;
        let lane = self.lane_mut(self.settings.lane(arrival.priority));
        lane.push(arrival, expiry, mark, is_wanted && (allows_tail || !lane.has_gap()), store);
    }

    /// The lane and index of the next message. If that is on disk, it is fetched.
    #[inline]
    pub fn front(&mut self, key: QueueKey, store: &mut Store) -> Option<(u8, usize)> {
        let priority = self.lanes.iter().rposition(|lane| lane.len() > 0)?;
        self.lane_front(key, priority as u8, store).then_some((priority as u8, 0))
    }

    /// Whether the lane's first message is at hand. If it is on disk, it is fetched.
    #[inline(always)]
    pub fn lane_front(&mut self, key: QueueKey, priority: u8, store: &mut Store) -> bool {
        let lane = &mut self.lanes[usize::from(priority)];
        match lane.front() {
            Next::At(_) => return true,
            Next::Fetch(purpose, offset) => lane.fetch(key, purpose, offset, store),
            Next::Nothing => {}
        }
        false
    }

    /// The offset of a session's next message, if that is at hand and above QoS 0.
    #[inline]
    pub fn next_needing_packet_id(&self) -> Option<u64> {
        let Next::At(index) = self.lanes[0].front() else { return None };
        let (item, session) = (self.lanes[0].item(index), self.session.as_ref()?);
        (item.mark.qos() != Qos::AtMostOnce && !session.volatile.precedes(item.offset))
            .then_some(item.offset)
    }

    /// The next message that no client is halfway through. If that is on disk, it is fetched.
    pub fn first_droppable(&mut self, key: QueueKey, store: &mut Store) -> Option<(u8, usize)> {
        let priority = self.lanes.iter().rposition(|lane| lane.len() > 0)?;
        let (lane, mut offset) = (&mut self.lanes[priority], 0);
        loop {
            match lane.seek(offset, 0, Purpose::Head) {
                Next::At(index) if lane.item(index).is_under_way() => {
                    offset = lane.item(index).offset + 1
                }
                Next::At(index) => return Some((priority as u8, index)),
                Next::Fetch(purpose, offset) => {
                    lane.fetch(key, purpose, offset, store);
                    return None;
                }
                Next::Nothing => return None,
            }
        }
    }

    /// Whether [`Queue::tidy`] has anything to do.
    #[inline]
    pub fn is_untidy(&self, now: Time) -> bool {
        let can_evict = |lane: &Lane| !self.is_limited() && lane.can_evict(now + SOON_MS);
        let is_untidy = |lane: &Lane| {
            lane.has_slack() || self.is_idle() && (lane.has_lease() || can_evict(lane))
        };
        self.lanes.iter().any(is_untidy)
    }

    /// Gives back the memory that it does not need. A limited queue needs its head, to drop it.
    pub fn tidy(&mut self, now: Time, store: &mut Store) {
        let (is_idle, is_limited) = (self.is_idle(), self.is_limited());
        for lane in &mut self.lanes {
            if is_idle {
                lane.end_lease(store);
            }
            if is_idle && !is_limited {
                lane.evict(now + SOON_MS, store);
            }
            if lane.has_slack() {
                lane.shrink();
            }
        }
    }

    /// Whether it must drop its oldest message.
    #[inline]
    pub fn overflows(&self) -> bool {
        !self.rejects_overflow() && self.exceeds_limits(0, 0) && self.stream.is_none()
    }

    #[inline]
    pub fn is_limited(&self) -> bool {
        self.settings.max_length.is_some() || self.settings.max_length_bytes.is_some()
    }

    #[inline]
    pub fn rejects_overflow(&self) -> bool {
        self.settings.overflow.is_some_and(|overflow| overflow != Overflow::DropHead)
    }

    /// Whether it would be over its limits with this many more messages and bytes.
    pub fn exceeds_limits(&self, messages: u64, bytes: u64) -> bool {
        self.settings.max_length.is_some_and(|limit| self.len() + messages > limit)
            || self.settings.max_length_bytes.is_some_and(|limit| self.body_bytes() + bytes > limit)
                && !self.is_measuring()
    }

    /// It has a byte limit, and its recovered backlog still counts as larger than it is.
    pub fn is_measuring(&self) -> bool {
        self.settings.max_length_bytes.is_some()
            && self.lanes.iter().any(|lane| !lane.unmeasured.is_empty())
    }
}
