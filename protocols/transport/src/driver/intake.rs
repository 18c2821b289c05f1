//! Bounds the input that all connections together hold before the core takes it: unfinished frames,
//! and requests that wait. The rest stays in the sockets, where TCP holds its senders back.
//!
//! Over the budget, every connection may still hold a little, so pings, acks and small messages
//! flow. Larger messages are finished one at a time, by whoever has the pass.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::Instant;

/// The budget is this part of the memory limit.
const LIMIT_PER_BUDGET: u64 = 16;
/// What a connection holds without counting. It is also one read with the pass, so that little of
/// the next message comes with the end of this one.
const FREE_BYTES: usize = 8 << 10;
/// A client that stalls loses the pass after this long.
const PATIENCE: Duration = Duration::from_millis(500);
/// One that trickles loses it too: each byte buys this much time, so it must send 100 kB a second.
const TIME_PER_BYTE: Duration = Duration::from_micros(10);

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
}

enum Pass {
    Awaited(Pin<Box<dyn Future<Output = OwnedMutexGuard<()>> + Send>>),
    Held { until: Instant, _guard: OwnedMutexGuard<()> },
}

/// One connection's part of the [`Intake`].
pub(super) struct Share {
    intake: Arc<Intake>,
    held_bytes: usize,
    pass: Option<Box<Pass>>,
    has_waiting_requests: bool,
    /// The last read may have left something in the socket.
    has_more: bool,
}

impl Share {
    pub fn new(intake: Arc<Intake>) -> Self {
        Self { intake, held_bytes: 0, pass: None, has_waiting_requests: false, has_more: false }
    }

    /// How much may be read now. After 0, the task is woken by the pass, by the core or at
    /// [`Share::deadline`].
    pub fn allowance(&mut self, context: &mut Context<'_>, now: Instant) -> usize {
        if self.intake.held_bytes.load(Relaxed) < self.intake.budget_bytes {
            self.pass = None;
            return usize::MAX;
        }
        if self.held_bytes < FREE_BYTES {
            self.pass = None;
            return FREE_BYTES - self.held_bytes;
        }
        if self.has_waiting_requests {
            return 0;
        }
        // Only a client that has sent more gets in line, and one byte tells.
        if self.pass.is_none() && !self.has_more {
            return 1;
        }
        let ask = || Box::new(Pass::Awaited(Box::pin(self.intake.pass.clone().lock_owned())));
        let pass = &mut **self.pass.get_or_insert_with(ask);
        if let Pass::Awaited(turn) = pass {
            let Poll::Ready(_guard) = turn.as_mut().poll(context) else { return 0 };
            *pass = Pass::Held { until: now + PATIENCE, _guard };
        }
        FREE_BYTES
    }

    pub fn note_read(&mut self, bytes: usize, has_more: bool, now: Instant) {
        self.has_more = has_more;
        if let Some(Pass::Held { until, .. }) = self.pass.as_deref_mut() {
            // A client is not to blame for the time that a busy broker takes to read.
            let earned = if has_more { PATIENCE } else { TIME_PER_BYTE * bytes as u32 };
            *until = (now + PATIENCE).min(now.max(*until) + earned);
        }
    }

    /// Records what the connection holds after a turn in the core. Says whether that is less.
    pub fn hold(&mut self, bytes: usize, has_waiting_requests: bool, now: Instant) -> bool {
        let is_less = bytes < self.held_bytes || self.has_waiting_requests && !has_waiting_requests;
        let [before, after] = [self.held_bytes, bytes].map(|held| held.saturating_sub(FREE_BYTES));
        if after > before {
            self.intake.held_bytes.fetch_add(after - before, Relaxed);
        } else if after < before {
            self.intake.held_bytes.fetch_sub(before - after, Relaxed);
        }
        (self.held_bytes, self.has_waiting_requests) = (bytes, has_waiting_requests);
        let is_over_budget = || self.intake.held_bytes.load(Relaxed) >= self.intake.budget_bytes;
        match self.pass.as_deref_mut() {
            // Passing it on before the core takes this message would let them pile up.
            Some(Pass::Held { until, .. }) if has_waiting_requests && is_over_budget() => {
                *until = now + PATIENCE;
            }
            Some(Pass::Held { until, .. }) if after > 0 && now < *until => {}
            Some(Pass::Awaited(_)) if !has_waiting_requests => {}
            _ => self.pass = None,
        }
        is_less
    }

    /// For a connection that reads nothing now, for reasons of its own.
    pub fn leave_line(&mut self) {
        self.pass.take_if(|pass| matches!(**pass, Pass::Awaited(_)));
    }

    /// For one that will read no more.
    pub fn release(&mut self) {
        self.pass = None;
        let counted = std::mem::take(&mut self.held_bytes).saturating_sub(FREE_BYTES);
        self.intake.held_bytes.fetch_sub(counted, Relaxed);
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.pass.as_deref()? {
            Pass::Held { until, .. } => Some(*until),
            Pass::Awaited(_) => None,
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.release();
    }
}
