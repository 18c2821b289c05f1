//! A stream lets go of what is too old, or too far from its end. Storage finds where to cut.

use troika_storage::{Index, LaneSummary, Page, Read};

use crate::keys::{NEVER, QueueKey, Time};
use crate::machine::Core;
use crate::queue::{Mark, Queue};
use crate::store::{Fetch, Floor, Purpose};

/// A stream is cut at most this often, unless it is over its size by more than this part of that.
const CUT_INTERVAL_MS: u64 = 1_000;
const SLACK_PARTS: u64 = 8;

impl Queue {
    /// When it should next be cut, if it is a stream.
    pub fn cut_at(&self) -> Time {
        let Some(stream) = self.stream.as_ref().filter(|it| it.cutting.is_none()) else {
            return NEVER;
        };
        let due = match (self.settings.max_length_bytes, self.settings.max_age_ms) {
            _ if self.len() == 0 => NEVER,
            (Some(limit), _) if self.body_bytes() > limit.saturating_add(limit / SLACK_PARTS) => {
                return 0;
            }
            (Some(limit), _) if self.body_bytes() > limit => 0,
            (_, Some(age_ms)) => stream.oldest.saturating_add(age_ms).saturating_add(1),
            _ => NEVER,
        };
        due.max(stream.last_cut + CUT_INTERVAL_MS)
    }
}

impl Core {
    pub(in crate::machine) fn trim_stream(&mut self, key: QueueKey) {
        let (queue, now) = (&mut self.queues[key], self.now);
        if queue.cut_at() > now {
            return;
        }
        let (stream, lane) = (queue.stream.as_mut().expect("a stream"), &queue.lanes[0]);
        (stream.cutting, stream.last_cut) = (Some(stream.end_bytes), now);
        let floor = Floor {
            arrived: now.saturating_sub(queue.settings.max_age_ms.unwrap_or(NEVER)),
            bytes: stream
                .end_bytes
                .saturating_sub(queue.settings.max_length_bytes.unwrap_or(u64::MAX)),
            now,
        };
        let offsets = lane.first_offset()..lane.next_offset();
        let read = Read { lane: lane.id(), offsets, max_entries: 1, max_bytes: 0 };
        self.store.fetches.push(Fetch {
            queue: key,
            read,
            purpose: Purpose::Cut,
            floor: Some(floor),
        });
    }

    /// `page` has the first entry to keep, unless none of those that it looked at is.
    pub(super) fn cut(&mut self, key: QueueKey, page: Page) {
        let queue = &mut self.queues[key];
        let stream = queue.stream.as_mut().expect("a stream");
        let (mut offset, mut bytes) = (page.next, stream.cutting.take().expect("it asked"));
        stream.oldest = stream.last_cut;
        if let Some((entry, _)) = page.entries.first() {
            (offset, bytes) = (entry.offset, entry.expiry);
            stream.oldest = Mark(entry.mark).arrival(self.now);
        }
        stream.drop_tail_before(offset, &mut self.store);
        queue.lanes[0].cut_before(offset, stream.end_bytes - bytes, &mut self.store);
    }

    pub(in crate::machine) fn recover_stream(
        &mut self,
        key: QueueKey,
        summary: &LaneSummary,
        index: &mut Index,
    ) -> troika_storage::Result<()> {
        let offsets = summary.offsets.end - 1..summary.offsets.end;
        let page =
            index.read(&Read { lane: summary.lane, offsets, max_entries: 1, max_bytes: 0 })?;
        let (queue, (last, _)) = (&mut self.queues[key], &page.entries[0]);
        queue.lanes[0].recover(summary, false);
        queue.lanes[0].unmeasured = 0..0;
        let stream = queue.stream_mut();
        stream.end_bytes = last.expiry + u64::from(last.body.len);
        stream.newest = Mark(last.mark).arrival(self.now);
        self.mark_dirty(key);
        Ok(())
    }
}
