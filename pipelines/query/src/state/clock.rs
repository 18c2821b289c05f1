//! The watermark: the time up to which a source is taken to be complete. It never goes back.
//!
//! It follows the newest event, but no one event can carry it off: it never passes the broker's
//! clock, and a leap needs a second witness.

use crate::plan::Timing;

/// Earlier and later than any time, with room for sums.
pub(super) const BEGINNING: i64 = i64::MIN / 4;
pub(super) const END: i64 = i64::MAX / 4;

/// An event further ahead of the broker's clock would hold state for too long.
const MAX_AHEAD_MS: i64 = 3_600_000;
/// A longer step of event time is believed once the next event agrees, or silence follows.
const MAX_STEP_MS: i64 = 86_400_000;

pub(super) struct Clock {
    timing: Timing,
    is_event_time: bool,
    pub watermark: i64,
    /// The watermark that a leap would give.
    pub leap: Option<i64>,
    /// When the source was first found silent, and the watermark then. It is not stored: the time
    /// that the broker was down says nothing about the source.
    silence: Option<(i64, i64)>,
}

impl Clock {
    pub fn new(timing: Timing, is_event_time: bool) -> Self {
        Self { timing, is_event_time, watermark: BEGINNING, leap: None, silence: None }
    }

    /// Moves on for a row, and gives its time, unless that lies too far ahead.
    #[inline]
    pub fn observe(&mut self, time: i64, arrival: i64) -> Option<i64> {
        if !self.is_event_time {
            self.watermark = self.watermark.max(arrival);
            return Some(self.watermark);
        }
        let latest = arrival + self.timing.skew;
        if time > latest + MAX_AHEAD_MS {
            return None;
        }
        let proposed = time.min(latest) - self.timing.delay;
        let believed = match self.leap.take() {
            _ if proposed <= self.watermark + MAX_STEP_MS => proposed,
            Some(leap) if leap.abs_diff(proposed) <= MAX_STEP_MS as u64 => leap.max(proposed),
            leap => {
                self.leap = Some(leap.map_or(proposed, |leap| leap.max(proposed)));
                leap.map_or(BEGINNING, |leap| leap.min(proposed))
            }
        };
        self.watermark = self.watermark.max(believed);
        Some(time)
    }

    pub fn end_silence(&mut self) {
        self.silence = None;
    }

    /// Silence moves the watermark only as far as it closes something, which is next `due`. A
    /// source that pauses with no window open can go on where it stopped.
    pub fn tick(&mut self, now: i64, due: Option<i64>) {
        let base = self.leap.map_or(self.watermark, |leap| leap.max(self.watermark));
        let (since, base) = *self.silence.get_or_insert((now, base));
        if due.is_some_and(|due| due > self.watermark && self.next_tick(due) <= now) {
            let latest = now + self.timing.skew - self.timing.delay;
            let reached = if self.is_event_time { latest.min(base + (now - since)) } else { now };
            (self.watermark, self.leap) = (self.watermark.max(reached), None);
        }
    }

    /// When silence takes the watermark to `due`.
    pub fn next_tick(&self, due: i64) -> i64 {
        let Timing { delay, idle, skew, .. } = self.timing;
        match self.silence {
            _ if due <= self.watermark => 0,
            _ if !self.is_event_time => due,
            Some((since, base)) => (since + idle.max(due - base)).max(due + delay - skew),
            None => 0,
        }
    }
}
