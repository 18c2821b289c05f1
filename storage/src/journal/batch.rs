//! A commit batch as it lies in a segment: header, framed bodies, records.
//!
//! A frame is a body's length and checksum, then its bytes. The header has a checksum of its own,
//! salted for this use of the segment, and carries a digest of the records and of the bodies'
//! hashes, so every byte is hashed once.

use std::io::IoSlice;

use crate::encoding::{Reader, SPREAD, checksum};
use crate::{Body, BodyRef, Position};

pub const HEADER_BYTES: usize = 48;
pub const FRAME_BYTES: usize = 8;

/// A closed commit batch, ready for [`Journal::write`](crate::Journal::write).
pub struct Batch {
    pub(super) position: Position,
    /// Every frame, less the bytes of the bodies in `held`.
    pub(super) frames: Vec<u8>,
    /// Large bodies, each with the place in `frames` where it belongs.
    pub(super) held: Vec<(usize, Body)>,
    pub(super) body_bytes: usize,
    pub(super) records: Vec<u8>,
    pub(super) appends: usize,
}

impl Batch {
    pub(super) fn new(position: Position, frame_bytes: usize, record_bytes: usize) -> Batch {
        let (frames, records) = (Vec::with_capacity(frame_bytes), Vec::with_capacity(record_bytes));
        Batch { position, frames, held: Vec::new(), body_bytes: 0, records, appends: 0 }
    }

    /// Its size in the journal.
    pub fn bytes(&self) -> usize {
        HEADER_BYTES + self.body_bytes + self.records.len()
    }

    /// The batch is durable once a sync returns this position or a later one.
    pub fn end(&self) -> Position {
        self.position + self.bytes() as u64
    }

    /// Fills in the bodies' checksums and returns the header.
    pub(super) fn seal(&mut self, synced: Position) -> Header {
        let mut held = self.held.iter().peekable();
        let mut position = self.position + HEADER_BYTES as u64;
        let (mut at, mut digest) = (0, 0);
        while let Some(len) = Reader(&self.frames[at..]).fixed32() {
            let start = at + FRAME_BYTES;
            let (hash, next) = match held.next_if(|(place, _)| *place == start) {
                Some((_, body)) => (body_hash(position, body), start),
                None => {
                    let end = start + len as usize;
                    (body_hash(position, &self.frames[start..end]), end)
                }
            };
            self.frames[at + 4..start].copy_from_slice(&hash.to_le_bytes());
            digest = fold(digest, hash);
            position += frame_bytes(len);
            at = next;
        }
        Header {
            position: self.position,
            synced,
            body_bytes: self.body_bytes as u64,
            record_bytes: self.records.len() as u64,
            digest: checksum(digest, &self.records),
        }
    }

    pub(super) fn pieces<'a>(&'a self, header: &'a [u8]) -> Vec<IoSlice<'a>> {
        let mut pieces = Vec::with_capacity(3 + 2 * self.held.len());
        pieces.push(IoSlice::new(header));
        let mut from = 0;
        for (place, body) in &self.held {
            pieces.extend([IoSlice::new(&self.frames[from..*place]), IoSlice::new(body)]);
            from = *place;
        }
        pieces.extend([IoSlice::new(&self.frames[from..]), IoSlice::new(&self.records)]);
        pieces
    }
}

#[derive(Clone, Copy)]
pub struct Header {
    pub position: Position,
    /// How far the journal was synced when this batch was written.
    pub synced: Position,
    pub body_bytes: u64,
    pub record_bytes: u64,
    digest: u64,
}

impl Header {
    pub fn encode(&self, salt: u64) -> [u8; HEADER_BYTES] {
        let fields = [self.position, self.synced, self.body_bytes, self.record_bytes, self.digest];
        let mut out = [0; HEADER_BYTES];
        let (content, sum) = out.split_at_mut(HEADER_BYTES - 8);
        content.copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
        sum.copy_from_slice(&checksum(salt, content).to_le_bytes());
        out
    }

    /// The header that `bytes` start with, if it was written for this position and this salt.
    #[inline]
    pub fn decode(bytes: &[u8], position: Position, salt: u64) -> Option<Header> {
        let mut input = Reader(bytes);
        let header = Header {
            position: input.fixed64().filter(|found| *found == position)?,
            synced: input.fixed64()?,
            body_bytes: input.fixed64()?,
            record_bytes: input.fixed64()?,
            digest: input.fixed64()?,
        };
        (input.fixed64()? == checksum(salt, &bytes[..HEADER_BYTES - 8])).then_some(header)
    }

    pub fn end(&self) -> Position {
        self.position + HEADER_BYTES as u64 + self.body_bytes + self.record_bytes
    }

    /// Verifies what follows the header.
    pub fn verify(&self, content: &[u8]) -> Option<Verified> {
        let (frames, records) = content.split_at_checked(self.body_bytes.try_into().ok()?)?;
        let mut frames = Reader(frames);
        let mut position = self.position + HEADER_BYTES as u64;
        let (mut digest, mut bodies_whole) = (0, true);
        while !frames.is_empty() {
            let (len, sum) = (frames.fixed32()?, frames.fixed32()?);
            let hash = body_hash(position, frames.take(len as usize)?);
            bodies_whole &= hash == sum;
            digest = fold(digest, sum);
            position += frame_bytes(len);
        }
        (checksum(digest, records) == self.digest).then_some(Verified { bodies_whole })
    }
}

/// A batch whose records are as they were written.
pub struct Verified {
    pub bodies_whole: bool,
}

/// What a body of `len` bytes takes in a segment.
pub fn frame_bytes(len: u32) -> u64 {
    FRAME_BYTES as u64 + u64::from(len)
}

/// Appends the frame of `body`, as a batch would hold it.
pub fn frame(out: &mut Vec<u8>, body: BodyRef, bytes: &[u8]) {
    out.extend([body.len, body_hash(body.position, bytes)].map(u32::to_le_bytes).as_flattened());
    out.extend_from_slice(bytes);
}

/// The bytes of `body`, if `frame` is exactly its undamaged frame.
pub fn unframe(frame: &[u8], body: BodyRef) -> Option<&[u8]> {
    let mut input = Reader(frame);
    let (len, sum) = (input.fixed32()?, input.fixed32()?);
    (len == body.len && sum == body_hash(body.position, input.0)).then_some(input.0)
}

/// Depends on the position, so that a body left by a segment's earlier use is never taken as good.
#[inline]
fn body_hash(position: Position, body: &[u8]) -> u32 {
    let hash = twox_hash::XxHash3_64::oneshot(body) ^ position;
    (hash.wrapping_mul(SPREAD) >> 32) as u32
}

#[inline]
fn fold(digest: u64, hash: u32) -> u64 {
    (digest.rotate_left(23) ^ u64::from(hash)).wrapping_mul(SPREAD)
}
