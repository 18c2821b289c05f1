//! Bounds the time that evaluation takes.
//!
//! An operation says beforehand how many steps it may take at worst, where a step is about a byte
//! of text. Steps only decide when the clock is read, so short work never reads it. What counts is
//! the thread's own processor time, so a busy machine makes no work too long.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use crate::Scalar;

/// Well under a millisecond.
const STEPS_PER_LOOK: usize = 64 << 10;
const SHORT_BYTES: usize = 64;
/// Processor time takes a system call to read, so that is done only this often.
const LAP: Duration = Duration::from_millis(10);
/// A search cannot be interrupted. This many of its steps take some seconds at worst.
const MAX_SEARCH_STEPS: usize = 1 << 29;

/// Why a [`Meter`] has stopped. What was evaluated since its start is not to be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Overwork {
    #[error("the statement took more than the {0} ms of processor time that it may")]
    Time(u64),
    #[error("a pattern is too large to search a text of {0} bytes")]
    Search(usize),
}

#[derive(Debug)]
pub struct Meter {
    /// Since the last look at the clock. It stays at the top once the meter has stopped.
    steps: Cell<usize>,
    allowed_ms: Cell<u64>,
    watch: Cell<Watch>,
}

#[derive(Clone, Copy, Debug)]
enum Watch {
    Idle,
    Running { lap_end: Instant, processor_start: Option<Duration> },
    Stopped(Overwork),
}

impl Meter {
    #[inline]
    pub fn new(allowed_ms: u64) -> Self {
        Self { steps: 0.into(), allowed_ms: allowed_ms.into(), watch: Watch::Idle.into() }
    }

    /// Forgets all work so far.
    #[inline]
    pub fn restart(&self, allowed_ms: u64) {
        self.steps.set(0);
        self.allowed_ms.set(allowed_ms);
        self.watch.set(Watch::Idle);
    }

    /// Whether work of up to `steps` may begin. After one no, every answer is no.
    #[inline]
    pub fn allows(&self, steps: usize) -> bool {
        self.steps.update(|before| before.saturating_add(steps));
        self.steps.get() < STEPS_PER_LOOK || self.look()
    }

    /// The same for one pass over a text. A short one counts as part of its operation.
    #[inline]
    pub fn allows_pass(&self, text_bytes: usize) -> bool {
        text_bytes <= SHORT_BYTES || self.allows(text_bytes)
    }

    /// Counts a pass over `value`, and gives it back if that is allowed.
    #[inline]
    pub fn count<'a>(&self, value: Scalar<'a>) -> Scalar<'a> {
        if self.allows_pass(value.text_bytes()) { value } else { Scalar::Null }
    }

    /// Like [`Meter::allows`], for a search that may take `width` steps for each byte.
    #[inline]
    pub(crate) fn allows_search(&self, width: usize, text_bytes: usize) -> bool {
        let steps = width.saturating_mul(text_bytes);
        if steps > MAX_SEARCH_STEPS && self.check().is_ok() {
            self.watch.set(Watch::Stopped(Overwork::Search(text_bytes)));
        }
        self.allows(steps)
    }

    #[inline]
    pub fn check(&self) -> Result<(), Overwork> {
        if let Watch::Stopped(cause) = self.watch.get() { Err(cause) } else { Ok(()) }
    }

    /// Whether the work since its start may have taken long enough to notice.
    #[inline]
    pub fn is_notable(&self) -> bool {
        !matches!(self.watch.get(), Watch::Idle)
    }

    #[cold]
    fn look(&self) -> bool {
        let now = Instant::now();
        self.watch.update(|watch| match watch {
            Watch::Idle => Watch::Running { lap_end: now + LAP, processor_start: None },
            Watch::Running { lap_end, processor_start } if lap_end <= now => {
                let (used, allowed_ms) = (processor_time(), self.allowed_ms.get());
                let start = processor_start.unwrap_or(used);
                match used.saturating_sub(start) > Duration::from_millis(allowed_ms) {
                    true => Watch::Stopped(Overwork::Time(allowed_ms)),
                    false => Watch::Running { lap_end: now + LAP, processor_start: Some(start) },
                }
            }
            unchanged => unchanged,
        });
        let goes_on = self.check().is_ok();
        self.steps.set(if goes_on { 0 } else { usize::MAX });
        goes_on
    }
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
