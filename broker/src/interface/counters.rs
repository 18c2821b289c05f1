//! What the broker counts. Each count is a plain integer under the core's lock, and starts from 0.

use std::ops::{Index, IndexMut};
use std::time::Duration;

use super::RefusalKind;

/// An enum whose variants have names for people and metrics, and a table with a value for each.
macro_rules! tallied {
    ($(#[$about:meta])* $kind:ident in $table:ident {
        $($(#[$meaning:meta])* $variant:ident = $label:literal,)*
    }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $kind { $($(#[$meaning])* $variant,)* }

        impl $kind {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn label(self) -> &'static str {
                match self { $(Self::$variant => $label,)* }
            }
        }

        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct $table<T = u64>([T; $kind::ALL.len()]);

        impl<T: Copy> $table<T> {
            pub fn labelled(self) -> impl Iterator<Item = (&'static str, T)> {
                $kind::ALL.iter().map(move |&kind| (kind.label(), self[kind]))
            }
        }

        impl<T> Index<$kind> for $table<T> {
            type Output = T;

            #[inline(always)]
            fn index(&self, kind: $kind) -> &T {
                &self.0[kind as usize]
            }
        }

        impl<T> IndexMut<$kind> for $table<T> {
            #[inline(always)]
            fn index_mut(&mut self, kind: $kind) -> &mut T {
                &mut self.0[kind as usize]
            }
        }
    };
}

tallied! {
    /// What happens to messages, under RabbitMQ's names.
    Step in Steps {
        Published = "publish",
        /// In any way. For an exchange: routed to at least one queue.
        Delivered = "deliver_get",
        /// To a consumer that must acknowledge it.
        Entrusted = "deliver",
        Acknowledged = "ack",
        Redelivered = "redeliver",
        Dropped = "drop",
    }
}

tallied! {
    /// Why a message, or one queue's copy of it, went without being consumed or dead-lettered.
    Loss in Losses {
        Unroutable = "unroutable",
        Expired = "expired",
        /// The oldest in a queue that is over its limit.
        Overflow = "overflow",
        /// Turned away by a full queue.
        QueueFull = "queue_full",
        Rejected = "rejected",
        DeliveryLimit = "delivery_limit",
        SlowSubscriber = "slow_subscriber",
        /// At QoS 0, to a session whose client is away.
        OfflineSubscriber = "offline_subscriber",
        /// A dead letter or a delayed message whose exchange is gone.
        NoExchange = "no_exchange",
        Purged = "purged",
        QueueDeleted = "queue_deleted",
        /// Its subscriber's user was over its limit on stored bytes.
        OverQuota = "over_quota",
        /// Its subscriber lost the right to its topic while it waited.
        Forbidden = "forbidden",
    }
}

tallied! {
    /// How a connection ended.
    Parting in Partings {
        Goodbye = "goodbye",
        /// Its socket closed or broke with no goodbye.
        Lost = "lost",
        Silent = "silent",
        BadLogin = "bad_login",
        /// It broke its protocol, or was refused something that it cannot go on without.
        Fault = "fault",
        TakenOver = "taken_over",
        ByBroker = "by_broker",
    }
}

impl Steps {
    /// How many a second there were since `earlier`.
    pub fn rates_since(&self, earlier: &Self, elapsed_ms: u64) -> Steps<f64> {
        let rate = |index: usize| self.0[index].saturating_sub(earlier.0[index]) as f64;
        Steps(std::array::from_fn(|index| rate(index) * 1e3 / elapsed_ms.max(1) as f64))
    }
}

/// A command that was merely skipped behind one of these is not counted.
const REFUSALS: [(RefusalKind, &str); 7] = [
    (RefusalKind::BadLogin, "bad_login"),
    (RefusalKind::UnknownVhost, "unknown_vhost"),
    (RefusalKind::AccessRefused, "access_refused"),
    (RefusalKind::NotFound, "not_found"),
    (RefusalKind::Locked, "locked"),
    (RefusalKind::PreconditionFailed, "precondition_failed"),
    (RefusalKind::LimitExceeded, "limit_exceeded"),
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Refusals([u64; REFUSALS.len()]);

impl Refusals {
    pub(crate) fn count(&mut self, kind: RefusalKind) {
        let kind = if kind == RefusalKind::Denied { RefusalKind::AccessRefused } else { kind };
        if let Some(index) = REFUSALS.iter().position(|(counted, _)| *counted == kind) {
            self.0[index] += 1;
        }
    }

    pub fn labelled(self) -> impl Iterator<Item = (&'static str, u64)> {
        REFUSALS.iter().map(|(_, label)| *label).zip(self.0)
    }
}

/// From a disk with a safe cache to one that is in trouble.
const SYNC_BOUNDS_MICROS: [u64; 12] =
    [100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 500_000, 2_500_000];

/// How long the journal's syncs took.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Syncs {
    pub count: u64,
    pub time: Duration,
    within: [u64; SYNC_BOUNDS_MICROS.len()],
}

impl Syncs {
    pub(crate) fn add(&mut self, time: Duration) {
        self.count += 1;
        self.time += time;
        for (count, bound) in self.within.iter_mut().zip(SYNC_BOUNDS_MICROS) {
            *count += u64::from(time <= Duration::from_micros(bound));
        }
    }

    /// How many took no longer than each bound.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        SYNC_BOUNDS_MICROS.map(Duration::from_micros).into_iter().zip(self.within)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters {
    /// A message is published once, and takes the other steps once for each queue.
    pub steps: Steps,
    pub published_bytes: u64,
    pub delivered_bytes: u64,
    /// Given back to their publishers for want of a route.
    pub returned: u64,
    pub requeued: u64,
    pub dead_lettered: u64,
    pub losses: Losses,
    pub refusals: Refusals,
    pub logins: u64,
    pub partings: Partings,
    pub syncs: Syncs,
}

impl Counters {
    #[inline]
    pub(crate) fn lose(&mut self, loss: Loss, count: u64) {
        self.losses[loss] += count;
        self.steps[Step::Dropped] += count;
    }
}
