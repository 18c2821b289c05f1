//! A packed file: the bodies that outlived their segments, each after its original position.
//!
//! It stores no table. One pass over it yields fences, which lead from a position to a block.

use std::ops::Range;

use super::bodies::unreadable;
use crate::disk::volume::File;
use crate::encoding::Reader;
use crate::journal::batch::{frame, frame_bytes, unframe};
use crate::{BodyRef, Position, Result};

/// Read whole for any body in it. A fence for each costs 1/2000 of the file in memory.
const BLOCK_BYTES: u64 = 32 << 10;

const POSITION_BYTES: usize = size_of::<Position>();

pub fn push(out: &mut Vec<u8>, body: BodyRef, bytes: &[u8]) {
    out.extend_from_slice(&body.position.to_le_bytes());
    frame(out, body, bytes);
}

/// What a body takes in the file.
fn item_bytes(body: BodyRef) -> u64 {
    POSITION_BYTES as u64 + frame_bytes(body.len)
}

fn item_at(bytes: &[u8]) -> Option<BodyRef> {
    let mut input = Reader(bytes);
    Some(BodyRef { position: input.fixed64()?, len: input.fixed32()? })
}

pub struct Fences {
    /// The position and the offset of each block's first body.
    blocks: Vec<(Position, u64)>,
    size: u64,
}

impl Fences {
    /// After damage that breaks the chain of lengths, the rest of the file is one block.
    pub fn read(file: &File, span: &Range<Position>) -> Result<Fences> {
        let size = file.size()?;
        let mut blocks = vec![(span.start, 0)];
        let (mut start, mut expected) = (0, span.clone());
        while start < size {
            let window = file.read(start, (size - start).min(2 * BLOCK_BYTES))?;
            let mut at = 0;
            loop {
                let body = item_at(&window[at as usize..]);
                let Some(body) = body.filter(|body| expected.contains(&body.position)) else {
                    return Ok(Fences { blocks, size });
                };
                if at > 0 && at + item_bytes(body) > BLOCK_BYTES {
                    blocks.push((body.position, start + at));
                    break;
                }
                expected.start = body.position + 1;
                at += item_bytes(body);
                if at >= BLOCK_BYTES.min(size - start) {
                    blocks.push((expected.start, size.min(start + at)));
                    break;
                }
            }
            start += at;
        }
        Ok(Fences { blocks, size })
    }
}

/// Reads the first of `bodies` and those that follow it in its block, and returns how many.
pub fn read_block(
    file: &File,
    fences: &Fences,
    bodies: &[BodyRef],
    visit: &mut impl FnMut(BodyRef, &[u8]),
) -> Result<usize> {
    let next = fences.blocks.partition_point(|(position, _)| *position <= bodies[0].position);
    let start = fences.blocks[next - 1].1;
    let end = fences.blocks.get(next).map_or(fences.size, |(_, offset)| *offset);
    let block = file.read(start, end - start)?;

    let (mut rest, mut count) = (&block[..], 0);
    while let (Some(found), Some(&wanted)) = (item_at(rest), bodies.get(count)) {
        if found == wanted {
            visit(wanted, body_at(rest, wanted).ok_or_else(|| unreadable(file, wanted))?);
            count += 1;
        } else if found.position < wanted.position {
            rest = rest.get(item_bytes(found) as usize..).unwrap_or_default();
        } else {
            break;
        }
    }
    if count == 0 {
        // The chain is broken, by damage to some other body's position or length.
        let found = (0..block.len()).find_map(|at| body_at(&block[at..], bodies[0]));
        visit(bodies[0], found.ok_or_else(|| unreadable(file, bodies[0]))?);
    }
    Ok(count.max(1))
}

fn body_at(bytes: &[u8], body: BodyRef) -> Option<&[u8]> {
    let item = bytes.get(..item_bytes(body) as usize).filter(|item| item_at(item) == Some(body))?;
    unframe(&item[POSITION_BYTES..], body)
}
