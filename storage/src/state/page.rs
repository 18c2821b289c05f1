//! A page: the live entries of one lane in one aligned run of offsets.
//!
//! Each entry is a byte of flags, then those fields that the entry before does not predict.

use crate::Entry;
use crate::encoding::{Reader, put, put_near};
use crate::journal::batch::frame_bytes;

const OFFSETS_PER_PAGE: u64 = 256;

const OFFSET: u8 = 1;
const POSITION: u8 = 2;
const LEN: u8 = 4;
const EXPIRY: u8 = 8;
const MARK: u8 = 16;

/// The number of the page that holds `offset`.
pub fn number(offset: u64) -> u64 {
    offset / OFFSETS_PER_PAGE
}

/// The first offset of a page. Past the last page, one that no entry has.
pub fn start(number: u64) -> u64 {
    number.saturating_mul(OFFSETS_PER_PAGE)
}

fn successor(mut entry: Entry) -> Entry {
    entry.offset = entry.offset.wrapping_add(1);
    entry.body.position = entry.body.position.wrapping_add(frame_bytes(entry.body.len));
    entry
}

/// `None` for no entries: an empty page is not stored.
pub fn encode(number: u64, entries: &[Entry]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(2 * entries.len());
    let mut expected = Entry { offset: start(number), ..Entry::default() };
    for &entry in entries {
        let flags = out.len();
        out.push(0);
        for (flag, value, expected) in [
            (OFFSET, entry.offset, expected.offset),
            (POSITION, entry.body.position, expected.body.position),
            (LEN, entry.body.len.into(), expected.body.len.into()),
            (EXPIRY, entry.expiry, expected.expiry),
            (MARK, entry.mark, expected.mark),
        ] {
            if value != expected {
                out[flags] |= flag;
                if flag == LEN { put(&mut out, value) } else { put_near(&mut out, value, expected) }
            }
        }
        expected = successor(entry);
    }
    (!out.is_empty()).then_some(out)
}

/// `None` if the page is malformed.
pub fn decode(number: u64, bytes: &[u8]) -> Option<Vec<Entry>> {
    let mut entries = Vec::with_capacity(bytes.len().min(OFFSETS_PER_PAGE as usize));
    let mut input = Reader(bytes);
    let mut entry = Entry { offset: start(number), ..Entry::default() };
    while let Some(flags) = input.byte() {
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
        entries.push(entry);
        entry = successor(entry);
    }
    Some(entries)
}
