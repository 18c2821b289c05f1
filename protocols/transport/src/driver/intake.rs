//! Bounds the input that all connections together hold before the core takes it: unfinished frames,
//! and requests that wait. The rest stays in the sockets, where TCP holds its senders back.
//!
//! Over the budget, every connection may still hold a little, so pings, acks and small messages
//! flow. Larger messages are finished one at a time, by whoever has the pass. Nobody keeps that for
//! long, so clients that stall or are held back can add up. At the ceiling the pass admits no more,
//! and those that stall are closed.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::SockRef;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::Instant;

/// The budget is this part of the memory limit.
const LIMIT_PER_BUDGET: u64 = 16;
const BUDGETS_PER_CEILING: usize = 4;
/// What a connection holds without counting. It is also one read with the pass, so that little of
/// the next message comes with the end of this one.
const FREE_BYTES: usize = 8 << 10;
/// A client that stalls loses the pass after this long.
const PATIENCE: Duration = Duration::from_millis(500);
/// One that trickles loses it too: each byte buys this much time, so it must send 100 kB a second.
const TIME_PER_BYTE: Duration = Duration::from_micros(10);
/// At the ceiling, a client is closed if its message grows by less than `FREE_BYTES` in this time.
const STALL: Duration = Duration::from_secs(5);
/// Socket buffers count against a container too, and the kernel grows each to megabytes. Under this
/// budget they get a fixed part of it, which the kernel doubles: 51 KiB in a container of 128 MiB.
const SMALL_BUDGET_BYTES: usize = 48 << 20;
const BUDGET_PER_SOCKET: usize = 256;

pub(crate) struct Intake {
    budget_bytes: usize,
    held_bytes: AtomicUsize,
    pass: Arc<Mutex<()>>,
}

impl Intake {
    pub fn new(memory_limit_bytes: u64) -> Arc<Self> {
        let budget_bytes = (memory_limit_bytes / LIMIT_PER_BUDGET) as usize;
        Arc::new(Self { budget_bytes, held_bytes: AtomicUsize::new(0), pass: Arc::default() })
    }

    /// The sockets that `listener` accepts take its size of buffer.
    pub fn fit(&self, listener: &TcpListener) {
        if self.budget_bytes < SMALL_BUDGET_BYTES {
            let bytes = self.budget_bytes / BUDGET_PER_SOCKET;
            // The kernel clamps a size, and refuses none.
            let _ = SockRef::from(listener).set_recv_buffer_size(bytes);
        }
    }

    fn is_at_ceiling(&self, without_bytes: usize) -> bool {
        let held_bytes = self.held_bytes.load(Relaxed).saturating_sub(without_bytes);
        held_bytes >= BUDGETS_PER_CEILING * self.budget_bytes
    }
}

enum Pass {
    Awaited(Pin<Box<dyn Future<Output = OwnedMutexGuard<()>> + Send>>),
    Held {
        until: Instant,
        _guard: OwnedMutexGuard<()>,
    },
    /// The others hold too much.
    Refused {
        until: Instant,
    },
}

/// One connection's part of the [`Intake`].
pub(super) struct Share {
    intake: Arc<Intake>,
    held_bytes: usize,
    pass: Option<Box<Pass>>,
    /// While requests wait: the least that it has held since they began to.
    parked_bytes: Option<usize>,
    /// While it counts, and only its client can change that: what it has read since when.
    progress: Option<Box<(usize, Instant)>>,
    /// The last read may have left something in the socket.
    has_more: bool,
}

impl Share {
    pub fn new(intake: Arc<Intake>) -> Self {
        let (held_bytes, pass, parked_bytes, progress, has_more) = Default::default();
        Self { intake, held_bytes, pass, parked_bytes, progress, has_more }
    }

    /// How much may be read now. After 0, the task is woken by the pass, by the core or at
    /// [`Share::deadline`].
    pub fn allowance(&mut self, context: &mut Context<'_>, now: Instant) -> usize {
        if self.intake.held_bytes.load(Relaxed) < self.intake.budget_bytes {
            self.pass = None;
            return usize::MAX;
        }
        if let Some(parked_bytes) = self.parked_bytes {
            return (parked_bytes + FREE_BYTES).saturating_sub(self.held_bytes);
        }
        if self.held_bytes < FREE_BYTES {
            self.pass = None;
            return FREE_BYTES - self.held_bytes;
        }
        self.pass.take_if(|pass| matches!(**pass, Pass::Refused { until } if until <= now));
        // Only a client that has sent more gets in line, and one byte tells.
        if self.pass.is_none() && !self.has_more {
            return 1;
        }
        let ask = || Box::new(Pass::Awaited(Box::pin(self.intake.pass.clone().lock_owned())));
        let pass = &mut **self.pass.get_or_insert_with(ask);
        if let Pass::Awaited(turn) = pass
            && let Poll::Ready(_guard) = turn.as_mut().poll(context)
        {
            // Without its own part, so that whoever had the pass last can always have it again.
            *pass = match (self.intake.is_at_ceiling(self.held_bytes), now + PATIENCE) {
                (true, until) => Pass::Refused { until },
                (false, until) => Pass::Held { until, _guard },
            };
        }
        if matches!(pass, Pass::Held { .. }) { FREE_BYTES } else { 0 }
    }

    pub fn note_read(&mut self, bytes: usize, has_more: bool, now: Instant) {
        self.has_more = has_more;
        if let Some((read_bytes, since)) = self.progress.as_deref_mut() {
            *read_bytes += bytes;
            if *read_bytes >= FREE_BYTES {
                (*read_bytes, *since) = (0, now);
            }
        }
        if let Some(Pass::Held { until, .. }) = self.pass.as_deref_mut()
            && self.parked_bytes.is_none()
        {
            // A client is not to blame for the time that a busy broker takes to read.
            let earned = if has_more { PATIENCE } else { TIME_PER_BYTE * bytes as u32 };
            *until = (now + PATIENCE).min(now.max(*until) + earned);
        }
    }

    /// Records what the connection holds after a turn in the core. Says whether that is less.
    pub fn hold(&mut self, bytes: usize, has_waiting_requests: bool, now: Instant) -> bool {
        let is_less =
            bytes < self.held_bytes || self.parked_bytes.is_some() && !has_waiting_requests;
        let [before, after] = [self.held_bytes, bytes].map(|held| held.saturating_sub(FREE_BYTES));
        if after > before {
            self.intake.held_bytes.fetch_add(after - before, Relaxed);
        } else if after < before {
            self.intake.held_bytes.fetch_sub(before - after, Relaxed);
        }
        self.held_bytes = bytes;
        self.parked_bytes =
            has_waiting_requests.then(|| self.parked_bytes.unwrap_or(bytes).min(bytes));
        if after == 0 || has_waiting_requests || self.has_more {
            self.progress = None;
        } else {
            self.progress.get_or_insert_with(|| Box::new((0, now)));
        }
        match self.pass.as_deref() {
            // It is kept until the core takes the message, or they would pile up.
            Some(Pass::Held { until, .. }) if after > 0 && now < *until => {}
            Some(Pass::Awaited(_) | Pass::Refused { .. }) if !has_waiting_requests => {}
            _ => self.pass = None,
        }
        is_less
    }

    /// Whether its client has stalled within a message, and others need the memory.
    pub fn is_in_the_way(&mut self, now: Instant) -> bool {
        let is_due = self.progress.take_if(|progress| progress.1 + STALL <= now).is_some();
        is_due && self.intake.is_at_ceiling(0)
    }

    /// For a connection that reads nothing now, for reasons of its own.
    pub fn leave_line(&mut self) {
        self.pass.take_if(|pass| !matches!(**pass, Pass::Held { .. }));
        self.has_more = true;
    }

    /// For one that will read no more.
    pub fn release(&mut self) {
        self.pass = None;
        let counted = std::mem::take(&mut self.held_bytes).saturating_sub(FREE_BYTES);
        self.intake.held_bytes.fetch_sub(counted, Relaxed);
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.pass.as_deref() {
            Some(Pass::Held { until, .. } | Pass::Refused { until }) => Some(*until),
            _ => self.progress.as_ref().map(|progress| progress.1 + STALL),
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.release();
    }
}
