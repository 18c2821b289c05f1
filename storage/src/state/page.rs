//! A page: the live entries of one lane in one aligned run of offsets.

use crate::Entry;
use crate::encoding::Reader;
use crate::entry_coding::EntryCoder;

const OFFSETS_PER_PAGE: u64 = 256;

/// The number of the page that holds `offset`.
pub fn number(offset: u64) -> u64 {
    offset / OFFSETS_PER_PAGE
}

/// The first offset of a page. Past the last page, one that no entry has.
pub fn start(number: u64) -> u64 {
    number.saturating_mul(OFFSETS_PER_PAGE)
}

/// `None` for no entries: an empty page is not stored.
pub fn encode(number: u64, entries: &[Entry]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(2 * entries.len());
    let mut coder = EntryCoder::starting_at(start(number));
    entries.iter().for_each(|entry| coder.encode(&mut out, *entry));
    (!out.is_empty()).then_some(out)
}

/// `None` if the page is malformed.
pub fn decode(number: u64, bytes: &[u8]) -> Option<Vec<Entry>> {
    let mut entries = Vec::with_capacity(bytes.len().min(OFFSETS_PER_PAGE as usize));
    let (mut input, mut coder) = (Reader(bytes), EntryCoder::starting_at(start(number)));
    while !input.is_empty() {
        entries.push(coder.decode(&mut input)?);
    }
    Some(entries)
}
