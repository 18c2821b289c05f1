//! Records as the journal holds them: a tag, then LEB128 fields. A tag's meaning never changes.

use crate::encoding::{Reader, put, put_bytes};
use crate::entry_coding::EntryCoder;
use crate::{Key, LaneId, Record};

const APPEND: u8 = 1;
/// To the same lane as the batch's previous append.
const APPEND_AGAIN: u8 = 2;
const REMOVE: u8 = 3;
const MARK: u8 = 4;
const PUT: u8 = 5;
const DELETE: u8 = 6;

/// What the earlier appends of a batch predict about the next.
#[derive(Default)]
pub struct Context {
    lane: LaneId,
    entries: EntryCoder,
}

#[inline(always)]
pub fn encode(out: &mut Vec<u8>, context: &mut Context, record: Record<'_>) {
    match record {
        Record::Append { lane, entry } => {
            if lane == context.lane {
                out.push(APPEND_AGAIN);
            } else {
                out.push(APPEND);
                put(out, lane);
                context.lane = lane;
            }
            context.entries.encode(out, entry);
        }
        Record::Remove { lane, offsets } => {
            out.push(REMOVE);
            put(out, lane);
            put(out, offsets.start);
            put(out, offsets.end - offsets.start);
        }
        Record::Mark { lane, offset, mark } => {
            out.push(MARK);
            put(out, lane);
            put(out, offset);
            put(out, mark);
        }
        Record::Put { key, value } => {
            out.extend_from_slice(&[PUT, key.table]);
            put(out, key.id);
            put_bytes(out, value);
        }
        Record::Delete { key } => {
            out.extend_from_slice(&[DELETE, key.table]);
            put(out, key.id);
        }
    }
}

/// Hands each of a batch's records to `visit`. `None` if they are malformed.
#[inline]
pub fn decode<'a>(records: &'a [u8], mut visit: impl FnMut(Record<'a>)) -> Option<()> {
    let mut input = Reader(records);
    let mut context = Context::default();
    while let Some(tag) = input.byte() {
        visit(match tag {
            APPEND | APPEND_AGAIN => {
                if tag == APPEND {
                    context.lane = input.integer()?;
                }
                Record::Append { lane: context.lane, entry: context.entries.decode(&mut input)? }
            }
            REMOVE => {
                let (lane, start) = (input.integer()?, input.integer()?);
                Record::Remove { lane, offsets: start..start.checked_add(input.integer()?)? }
            }
            MARK => {
                let (lane, offset) = (input.integer()?, input.integer()?);
                Record::Mark { lane, offset, mark: input.integer()? }
            }
            PUT | DELETE => {
                let key = Key { table: input.byte()?, id: input.integer()? };
                if tag == PUT {
                    Record::Put { key, value: input.bytes()? }
                } else {
                    Record::Delete { key }
                }
            }
            _ => return None,
        });
    }
    Some(())
}
