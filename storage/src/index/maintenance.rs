//! Decides which slice of background work comes next.

use std::time::Duration;

use super::Index;
use super::checkpoint::Progress;
use crate::{Position, Result};

/// How soon to look again at a checkpoint that waits for another thread.
const BLOCKED_POLL: Duration = Duration::from_millis(10);

/// Spare segments pay only under steady traffic, so they go after this many reviews' time.
const SPARE_LIFE_REVIEWS: u32 = 2;

#[derive(Default)]
pub struct Schedule {
    /// When the oldest unfolded change must be folded.
    checkpoint_at: Option<Duration>,
    review_at: Duration,
    reviewed: Position,
    spares_expire_at: Duration,
    /// Set when the disk is full.
    paused_until: Duration,
    /// Nothing has become reclaimable since rewriting and compaction were last considered.
    is_tidy: bool,
}

impl Schedule {
    pub fn checkpoint_begun(&mut self) {
        self.checkpoint_at = None;
    }

    pub fn checkpoint_finished(&mut self) {
        self.is_tidy = false;
    }
}

impl Index {
    /// Does one slice of checkpointing, deletion, rewriting or compaction, of a few milliseconds.
    /// `now` is monotonic. Returns how long until there is more to do: zero means at once, and
    /// `None` not before the next [`apply`](Index::apply). A full disk only delays the work.
    pub fn maintain(&mut self, now: Duration) -> Result<Option<Duration>> {
        if now < self.schedule.paused_until {
            return Ok(Some(self.schedule.paused_until - now));
        }
        match self.work(now) {
            Err(error) if error.is_no_space() => {
                tracing::warn!(%error, "storage maintenance is waiting for room");
                self.volume.release_reserve()?;
                self.segments.abandon_rewrite()?;
                self.abandon_compaction()?;
                self.schedule.is_tidy = false;
                self.schedule.paused_until = now + self.volume.options.review_interval;
                Ok(Some(self.volume.options.review_interval))
            }
            other => other,
        }
    }

    /// Folds everything into the table now, so that the next start has nothing to replay. It does
    /// so only if all that was applied is synced, the disk has room and no backup is running;
    /// otherwise the journal keeps it, as safely.
    pub fn checkpoint(&mut self) -> Result<()> {
        match self.complete_checkpoints() {
            Err(error) if error.is_no_space() => Ok(()),
            other => other,
        }
    }

    fn complete_checkpoints(&mut self) -> Result<()> {
        while self.checkpoint.is_some() || self.applied > self.committed.position {
            if self.checkpoint.is_none() {
                self.begin_checkpoint()?;
            }
            if self.advance_checkpoint()? == Progress::Blocked {
                break;
            }
        }
        while self.segments.remove_retired()? {}
        Ok(())
    }

    fn work(&mut self, now: Duration) -> Result<Option<Duration>> {
        let options = self.volume.options;
        if self.segments.remove_retired()? {
            self.schedule.spares_expire_at = now + SPARE_LIFE_REVIEWS * options.review_interval;
        } else if self.checkpoint.is_some() {
            if self.advance_checkpoint()? == Progress::Blocked {
                return Ok(Some(BLOCKED_POLL));
            }
        } else if self.is_checkpoint_due(now)? {
            // One slice each, so that checkpoints back to back cannot starve them.
            self.reclaim()?;
            self.begin_checkpoint()?;
        } else if !self.reclaim()?
            && (now < self.schedule.spares_expire_at || !self.volume.remove_spare()?)
        {
            return Ok(self.next_work(now).map(|at| at.saturating_sub(now)));
        }
        Ok(Some(Duration::ZERO))
    }

    /// Does a slice of rewriting or compaction, and returns whether there was any.
    fn reclaim(&mut self) -> Result<bool> {
        if self.segments.is_rewriting() {
            self.segments.advance_rewrite(&self.table, self.committed.position)?;
            self.schedule.is_tidy &= self.segments.is_rewriting();
        } else if self.compaction.is_some() {
            self.advance_compaction()?;
        } else if !self.schedule.is_tidy {
            self.segments.retire_dead(self.committed.position);
            self.segments.consider_rewrite(self.committed.position, self.census.entries)?;
            if self.table.generation == self.committed.generation {
                self.consider_compaction()?;
            }
            self.volume.restore_reserve()?;
            self.schedule.is_tidy = true;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn is_checkpoint_due(&mut self, now: Duration) -> Result<bool> {
        let options = self.volume.options;
        let unfolded = self.applied - self.committed.position;
        if self.table.generation != self.committed.generation {
            return Ok(true);
        } else if unfolded == 0 {
            return Ok(false);
        }
        let schedule = &mut self.schedule;
        let deadline = schedule.checkpoint_at.get_or_insert(now + options.checkpoint_interval);
        if now >= schedule.review_at && schedule.reviewed != self.applied {
            (schedule.review_at, schedule.reviewed) = (now + options.review_interval, self.applied);
            let worthwhile = if self.volume.is_tight()? { 1 } else { options.segment_bytes / 2 };
            if self.segments.head_base() > self.committed.position
                || self.delta.released_bytes(&self.census) >= worthwhile
            {
                *deadline = now;
            }
            self.volume.restore_reserve()?;
        }
        Ok(now >= *deadline
            || unfolded >= options.checkpoint_bytes
            || self.delta.bytes >= options.unfolded_bytes)
    }

    fn next_work(&self, now: Duration) -> Option<Duration> {
        let schedule = &self.schedule;
        let is_unreviewed = self.applied > self.committed.position.max(schedule.reviewed);
        let review = is_unreviewed.then_some(schedule.review_at);
        let spares = self.volume.has_spares().then_some(schedule.spares_expire_at);
        // What a backup is still to copy can go only later.
        let pinned = self.segments.has_retired().then(|| now + self.volume.options.review_interval);
        [schedule.checkpoint_at, review, spares, pinned].into_iter().flatten().min()
    }
}
