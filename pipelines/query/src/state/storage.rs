//! The state as keyed entries. A value starts with its format's number, and a format never changes
//! its meaning: add another instead.
//!
//! | Key | Value in format 1 |
//! |---|---|
//! | `c` | watermark, pending leap or NULL, the cursor's time and serial |
//! | `p`, then the pane's serial in 8 bytes | the key's serial, the key, start, length, accumulators |

use troika_expressions::Scalar;

use super::clock::{BEGINNING, END};
use super::group::Pane;
use super::{Id, State, Turn};
use crate::OnChange;
use crate::aggregate::Accumulator;
use crate::codec::{Reader, Writer};
use crate::plan::Grouping;

const FORMAT: u8 = 1;
const CLOCK: u8 = b'c';
const PANE: u8 = b'p';

pub(super) type Progress = (i64, Option<i64>, Turn);
pub(super) const NO_PROGRESS: Progress = (BEGINNING, None, (BEGINNING, 0));

impl State {
    pub fn take_changes(&mut self, change: &mut OnChange<'_>) {
        for serial in self.groups.removed.drain(..) {
            change(&pane_key(serial), None);
        }
        let mut value = Vec::new();
        for id in self.groups.changed.drain(..) {
            let Some(group) = self.groups.all.get_mut(id) else { continue };
            let Some(from) = group.changed_from.take() else { continue };
            let panes = group.panes.iter_mut().rev().take_while(|pane| pane.span.start >= from);
            for pane in panes.filter(|pane| pane.is_changed) {
                (pane.is_changed, pane.is_stored) = (false, true);
                let mut out = begin(&mut value);
                out.unsigned(group.serial);
                out.bytes(&group.key);
                out.signed(pane.span.start);
                out.signed(pane.span.end - pane.span.start);
                pane.totals.iter().for_each(|total| total.write(&mut out));
                change(&pane_key(pane.serial), Some(&value));
            }
        }
        let progress @ (watermark, leap, cursor) =
            (self.clock.watermark, self.clock.leap, self.cursor);
        if std::mem::replace(&mut self.stored_progress, progress) != progress {
            let mut out = begin(&mut value);
            out.signed(watermark);
            out.value(&leap.map_or(Scalar::Null, Scalar::Integer));
            out.signed(cursor.0);
            out.unsigned(cursor.1);
            change(&[CLOCK], Some(&value));
        }
    }

    /// Takes one entry back. [`Self::resume`] must follow the last.
    pub fn restore(&mut self, grouping: &Grouping, key: &[u8], value: &[u8]) -> Option<()> {
        let mut from = Reader(value.strip_prefix(&[FORMAT])?);
        match key {
            [CLOCK] => {
                self.clock.watermark = time(&mut from)?;
                self.clock.leap = from.value()?.to_integer();
                self.cursor = (time(&mut from)?, from.unsigned()?);
                self.stored_progress = (self.clock.watermark, self.clock.leap, self.cursor);
            }
            [PANE, serial @ ..] => {
                self.restore_pane(
                    grouping,
                    u64::from_be_bytes(serial.try_into().ok()?),
                    &mut from,
                )?;
            }
            _ => return None,
        }
        from.0.is_empty().then_some(())
    }

    fn restore_pane(
        &mut self,
        grouping: &Grouping,
        serial: u64,
        from: &mut Reader<'_>,
    ) -> Option<()> {
        let (group_serial, key, start) = (from.unsigned()?, from.bytes()?, time(from)?);
        let span = start..start + time(from)?;
        let totals = grouping.aggregates.iter().map(|it| Accumulator::read(it.kind, from));
        let totals = totals.collect::<Option<_>>()?;

        let groups = &mut self.groups;
        groups.next_serial = groups.next_serial.max(serial.max(group_serial).checked_add(1)?);
        let id = groups.find(key).unwrap_or_else(|| groups.insert(key, group_serial));
        let pane = Pane { span, totals, serial, is_changed: false, is_stored: true };
        groups.insert_pane(id, groups.all[id].panes.len(), pane);
        Some(())
    }

    pub fn resume(&mut self, grouping: &Grouping) {
        for id in Vec::<Id>::from_iter(self.groups.all.iter().map(|(id, _)| id)) {
            self.groups.all[id]
                .panes
                .make_contiguous()
                .sort_unstable_by_key(|pane| pane.span.start);
            self.reschedule(grouping, id);
        }
    }
}

fn begin(value: &mut Vec<u8>) -> Writer<'_> {
    value.clear();
    value.push(FORMAT);
    Writer(value)
}

fn pane_key(serial: u64) -> [u8; 9] {
    let mut key = [PANE; 9];
    key[1..].copy_from_slice(&serial.to_be_bytes());
    key
}

fn time(from: &mut Reader<'_>) -> Option<i64> {
    from.signed().filter(|time| (BEGINNING..=END).contains(time))
}
