//! What storage should hold, in plain maps, and random changes to it.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use troika_storage::{
    Body, BodyRef, Entry, Index, Key, LaneId, LaneSummary, Opened, Pending, Read, Record, Result,
};

pub const LANES: u64 = 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub rows: BTreeMap<Key, Vec<u8>>,
    pub entries: BTreeMap<(LaneId, u64), (Entry, Body)>,
}

impl Model {
    /// Reads everything, and sees that the lanes' summaries agree with it.
    pub fn recovered(opened: &mut Opened) -> Result<Model> {
        assert!(opened.rows.is_sorted_by(|a, b| a.0 < b.0));
        let mut model = Model { rows: opened.rows.iter().cloned().collect(), ..Model::default() };
        let mut summaries = Vec::new();
        for lane in 0..LANES {
            let read = Read { lane, offsets: 0..u64::MAX, max_entries: 100, max_bytes: 1 << 20 };
            let found = read_all(&mut opened.index, read)?;
            if let (Some((first, _)), Some((last, _))) = (found.first(), found.last()) {
                let bytes = found.iter().map(|(_, body)| body.len() as u64).sum();
                let (entries, offsets) = (found.len() as u64, first.offset..last.offset + 1);
                summaries.push(LaneSummary { lane, entries, bytes, offsets });
            }
            model.entries.extend(found.into_iter().map(|item| ((lane, item.0.offset), item)));
        }
        assert_eq!(opened.lanes, summaries);
        Ok(model)
    }

    pub fn lane(
        &self,
        lane: LaneId,
        offsets: Range<u64>,
    ) -> impl DoubleEndedIterator<Item = &(Entry, Body)> {
        self.entries.range((lane, offsets.start)..(lane, offsets.end)).map(|(_, item)| item)
    }

    /// The lowest offset that may be appended.
    pub fn end(&self, lane: LaneId) -> u64 {
        self.lane(lane, 0..u64::MAX).next_back().map_or(0, |(entry, _)| entry.offset + 1)
    }

    pub fn publish(
        &mut self,
        pending: &mut Pending,
        lane: LaneId,
        offset: u64,
        body: &[u8],
    ) -> BodyRef {
        let body = Body::from(body);
        let entry = Entry { offset, body: pending.store(&body), ..Entry::default() };
        self.append(pending, lane, entry, body);
        entry.body
    }

    pub fn append(&mut self, pending: &mut Pending, lane: LaneId, entry: Entry, body: Body) {
        pending.record(Record::Append { lane, entry });
        self.entries.insert((lane, entry.offset), (entry, body));
    }

    pub fn remove(&mut self, pending: &mut Pending, lane: LaneId, offsets: Range<u64>) {
        self.entries.extract_if((lane, offsets.start)..(lane, offsets.end), |_, _| true).count();
        pending.record(Record::Remove { lane, offsets });
    }

    pub fn mark(&mut self, pending: &mut Pending, lane: LaneId, offset: u64, mark: u64) {
        pending.record(Record::Mark { lane, offset, mark });
        self.entries.get_mut(&(lane, offset)).expect("a live entry").0.mark = mark;
    }

    pub fn put(&mut self, pending: &mut Pending, key: Key, value: &[u8]) {
        pending.record(Record::Put { key, value });
        self.rows.insert(key, value.into());
    }

    pub fn delete(&mut self, pending: &mut Pending, key: Key) {
        pending.record(Record::Delete { key });
        self.rows.remove(&key);
    }

    /// Lane 0 is seldom used and seldom drained, so its entries outlive their segments.
    pub fn change(&mut self, pending: &mut Pending, random: &mut Rng) {
        let pick = |random: &mut Rng| if random.u8(..12) == 0 { 0 } else { random.u64(1..LANES) };
        let lane = pick(random);
        let end = self.end(lane);
        let live = self.lane(lane, random.u64(..=end)..end).next().cloned();
        let key = Key { table: random.u8(..2) * 255, id: random.u64(..6) << 60 };
        match (random.u8(..20), live) {
            (0..8, _) => {
                let body = Body::from(bytes(random));
                let stored = pending.store(&body);
                for _ in 0..random.u8(..3).max(random.u8(..2)) {
                    let lane = pick(random);
                    self.append(pending, lane, self.next_entry(lane, stored, random), body.clone());
                }
            }
            (8..10, Some((Entry { offset, body: stored, .. }, body))) => {
                // As dead-lettering does it: the body is named again after its last entry went.
                self.remove(pending, lane, offset..offset + 1);
                let lane = pick(random);
                self.append(pending, lane, self.next_entry(lane, stored, random), body);
            }
            (10..12, Some((entry, _))) => {
                self.remove(pending, lane, entry.offset..entry.offset + 1)
            }
            (12..15, Some((entry, _))) if lane > 0 || random.u8(..8) == 0 => {
                let start = if random.u8(..4) == 0 { random.u64(..=entry.offset) } else { 0 };
                self.remove(pending, lane, start..entry.offset + 1);
            }
            (15, Some((entry, _))) => self.mark(pending, lane, entry.offset, random.u64(..3)),
            (16..18, _) => self.put(pending, key, &bytes(random)),
            _ => self.delete(pending, key),
        }
    }

    fn next_entry(&self, lane: LaneId, body: BodyRef, random: &mut Rng) -> Entry {
        let mut seldom = |limit| if random.u8(..5) == 0 { random.u64(..=limit) } else { 0 };
        let offset = self.end(lane) + seldom(400);
        Entry { offset, body, expiry: seldom(u64::MAX), mark: seldom(9) }
    }
}

/// Mostly short, and now and then around the sizes at which storage changes its ways.
fn bytes(random: &mut Rng) -> Vec<u8> {
    let len = match random.u8(..60) {
        0 => 2048 * random.usize(1..3) + random.usize(..3) - 1,
        1..4 => 0,
        _ => random.usize(..150),
    };
    let mut bytes = vec![0; len];
    if random.u8(..8) > 0 {
        random.fill(&mut bytes);
    }
    bytes
}

/// Follows a read page by page, and sees that each keeps to the limits.
pub fn read_all(index: &mut Index, mut read: Read) -> Result<Vec<(Entry, Body)>> {
    let mut found = Vec::new();
    while !read.offsets.is_empty() {
        let page = index.read(&read)?;
        let bytes: usize = page.entries.iter().map(|(_, body)| body.len()).sum();
        let fits = page.entries.len() <= read.max_entries && bytes <= read.max_bytes;
        assert!(fits || page.entries.len() == 1, "{read:?} gave too much");
        assert!(!page.entries.is_empty() || page.next == read.offsets.end, "{read:?} gave nothing");
        read.offsets.start = page.next;
        found.extend(page.entries);
    }
    Ok(found)
}
