//! Records as the journal holds them: a tag, then LEB128 fields. A tag's meaning never changes.

use crate::encoding::{Reader, put, put_bytes, put_near};
use crate::{BodyRef, Entry, Key, Position, Record};

/// An append whose expiry and mark are 0.
const APPEND_PLAIN: u8 = 1;
const APPEND: u8 = 2;
const REMOVE: u8 = 3;
const MARK: u8 = 4;
const PUT: u8 = 5;
const DELETE: u8 = 6;

/// Encodes one record. `last_body` is the body of the batch's previous append, or 0.
#[inline(always)]
pub fn encode(out: &mut Vec<u8>, last_body: &mut Position, record: Record<'_>) {
    match record {
        Record::Append { lane, entry } => {
            let plain = entry.expiry == 0 && entry.mark == 0;
            out.push(if plain { APPEND_PLAIN } else { APPEND });
            put(out, lane);
            put(out, entry.offset);
            put_near(out, entry.body.position, *last_body);
            put(out, entry.body.len.into());
            *last_body = entry.body.position;
            if !plain {
                put(out, entry.expiry);
                put(out, entry.mark);
            }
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
    let mut position = 0;
    while let Some(tag) = input.byte() {
        visit(match tag {
            APPEND_PLAIN | APPEND => {
                let (lane, offset) = (input.integer()?, input.integer()?);
                position = input.near(position)?;
                let body = BodyRef { position, len: input.integer()?.try_into().ok()? };
                let (expiry, mark) =
                    if tag == APPEND { (input.integer()?, input.integer()?) } else { (0, 0) };
                Record::Append { lane, entry: Entry { offset, body, expiry, mark } }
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
