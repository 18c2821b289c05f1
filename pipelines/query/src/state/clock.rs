//! The watermark: the time up to which a source is taken to be complete. It never goes back.
//!
//! It follows the newest event, but no one event can carry it off: it never passes the broker's
//! clock, and a leap needs a second witness.

use std::ops::Range;

use crate::plan::Timing;

/// Earlier and later than any time, with room for sums.
pub(super) const BEGINNING: i64 = i64::MIN / 4;
pub(super) const END: i64 = i64::MAX / 4;

/// An event further ahead of the broker's clock would hold state for too long.
const MAX_AHEAD_MS: i64 = 3_600_000;
/// A longer step of event time is believed once the next event agrees, or silence follows.
const MAX_STEP_MS: i64 = 3_600_000;
/// A leap away from open windows is more likely a wrong clock in a replay, so it takes this much.
const DOUBT_MS: i64 = 3_600_000;
/// Of a longer pause between two arrivals only this much is silence: the broker may have been down.
const MAX_PAUSE_MS: i64 = 1000;

pub(super) struct Clock {
    timing: Timing,
    is_event_time: bool,
    pub watermark: i64,
    /// The watermark that a leap would give.
    pub leap: Option<i64>,
    /// The latest leap that left open windows behind.
    doubted: Option<i64>,
    /// The watermark when the silence began. Silence is not stored: the time that the broker was
    /// down says nothing about the source.
    base: Option<i64>,
    /// When the source was first found empty.
    silent_since: Option<i64>,
    /// The first and the last arrival since an event was counted.
    uncounted: Option<(i64, i64)>,
}

impl Clock {
    pub fn new(timing: Timing, is_event_time: bool) -> Self {
        let (leap, doubted, base, silent_since, uncounted) = Default::default();
        Self {
            timing,
            is_event_time,
            watermark: BEGINNING,
            leap,
            doubted,
            base,
            silent_since,
            uncounted,
        }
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
        if believed > self.watermark {
            self.watermark = believed;
            self.end_silence();
        }
        Some(time)
    }

    pub fn end_silence(&mut self) {
        (self.base, self.silent_since, self.uncounted) = (None, None, None);
    }

    /// Follows each message, since a source of which nothing is counted may never be empty. Gives
    /// when the silence among its arrivals began, if that has lasted long enough to matter.
    #[inline]
    pub fn note_arrival(&mut self, arrival: i64) -> Option<i64> {
        if !self.is_event_time {
            self.watermark = self.watermark.max(arrival);
            return None;
        }
        let (since, last) = self.uncounted.get_or_insert((arrival, arrival));
        *since += (arrival - *last - MAX_PAUSE_MS).max(0);
        *last = arrival.max(*last);
        (arrival > *since && arrival - *since >= self.timing.idle).then_some(*since)
    }

    pub fn tick(&mut self, now: i64, due: Option<i64>) {
        let since = *self.silent_since.get_or_insert(now);
        self.pass(since..now, due);
    }

    /// Silence moves the watermark only as far as it closes something, which is next `due`. A
    /// source that pauses with no window open can go on where it stopped.
    pub fn pass(&mut self, Range { start: since, end: now }: Range<i64>, due: Option<i64>) {
        let base = *self.base.get_or_insert(self.watermark);
        let Some(due) = due else { return };
        if self.leap.is_some_and(|leap| due <= leap) {
            self.doubted = self.leap;
        }
        if due <= self.watermark || now < self.time_to_reach(due, since) {
            return;
        }
        let patience = self.patience();
        let leap = self.leap.take_if(|_| now - since >= patience);
        let base = *self.base.insert(leap.map_or(base, |leap| leap.max(base)));
        let latest = now + self.timing.skew - self.timing.delay;
        let reached = if self.is_event_time { latest.min(base + (now - since)) } else { now };
        self.watermark = self.watermark.max(reached);
    }

    /// When silence takes the watermark to `due`.
    pub fn next_tick(&self, due: i64) -> i64 {
        match self.silent_since {
            _ if due <= self.watermark => 0,
            _ if !self.is_event_time => due,
            Some(since) => self.time_to_reach(due, since),
            None => 0,
        }
    }

    fn time_to_reach(&self, due: i64, since: i64) -> i64 {
        if !self.is_event_time {
            return due;
        }
        let Timing { delay, idle, skew, .. } = self.timing;
        let steadily = idle.max(due - self.base.unwrap_or(self.watermark));
        let by_leap = self.leap.map_or(steadily, |leap| self.patience().max(due - leap));
        (since + steadily.min(by_leap)).max(due + delay - skew)
    }

    /// How much silence it takes to believe the leap.
    fn patience(&self) -> i64 {
        self.timing.idle.max(if self.leap == self.doubted { DOUBT_MS } else { 0 })
    }
}
