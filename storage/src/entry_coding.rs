//! A run of entries, as pages and the journal hold them: each is a byte of flags, then those
//! fields that the entry before does not predict.

use crate::Entry;
use crate::encoding::{Reader, put, put_near};
use crate::journal::batch::frame_bytes;

const OFFSET: u8 = 1;
const POSITION: u8 = 2;
const LEN: u8 = 4;
const EXPIRY: u8 = 8;
const MARK: u8 = 16;

/// Holds the entry that is expected next.
#[derive(Default)]
pub struct EntryCoder(Entry);

impl EntryCoder {
    pub fn starting_at(offset: u64) -> EntryCoder {
        EntryCoder(Entry { offset, ..Entry::default() })
    }

    #[inline(always)]
    pub fn encode(&mut self, out: &mut Vec<u8>, entry: Entry) {
        let (expected, flags) = (self.0, out.len());
        out.push(0);
        let mut field = |flag, value, expected| {
            if value != expected {
                out[flags] |= flag;
                if flag == LEN { put(out, value) } else { put_near(out, value, expected) }
            }
        };
        field(OFFSET, entry.offset, expected.offset);
        field(POSITION, entry.body.position, expected.body.position);
        field(LEN, entry.body.len.into(), expected.body.len.into());
        field(EXPIRY, entry.expiry, expected.expiry);
        field(MARK, entry.mark, expected.mark);
        self.follow(entry);
    }

    #[inline(always)]
    pub fn decode(&mut self, input: &mut Reader<'_>) -> Option<Entry> {
        let (mut entry, flags) = (self.0, input.byte()?);
        if flags & OFFSET != 0 {
            entry.offset = input.near(entry.offset)?;
        }
        if flags & POSITION != 0 {
            entry.body.position = input.near(entry.body.position)?;
        }
        if flags & LEN != 0 {
            entry.body.len = input.integer()?.try_into().ok()?;
        }
        if flags & EXPIRY != 0 {
            entry.expiry = input.near(entry.expiry)?;
        }
        if flags & MARK != 0 {
            entry.mark = input.near(entry.mark)?;
        }
        self.follow(entry);
        Some(entry)
    }

    #[inline(always)]
    fn follow(&mut self, mut entry: Entry) {
        entry.offset = entry.offset.wrapping_add(1);
        entry.body.position = entry.body.position.wrapping_add(frame_bytes(entry.body.len));
        self.0 = entry;
    }
}
