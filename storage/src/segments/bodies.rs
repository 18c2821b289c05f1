//! Fetches bodies, with one read for those that lie close together.

use std::collections::hash_map::Entry::{Occupied, Vacant};

use super::Segments;
use super::packed::{self, Fences};
use crate::disk::name::Name;
use crate::disk::volume::File;
use crate::journal::batch::{frame_bytes, unframe};
use crate::{BodyRef, Error, Position, Result};

const OPEN_FILES_LIMIT: usize = 32;

/// Reading through a gap up to this size costs less than another system call.
const GAP_LIMIT_BYTES: u64 = 4096;
const RUN_LIMIT_BYTES: u64 = 256 << 10;

impl Segments {
    /// Hands each body to `visit`, in order and verified.
    pub fn read(
        &mut self,
        mut bodies: &[BodyRef],
        mut visit: impl FnMut(BodyRef, &[u8]),
    ) -> Result<()> {
        while let Some(&first) = bodies.first() {
            let index = self.find(first)?;
            let segment = &mut self.list[index];
            if self.open_files.len() > OPEN_FILES_LIMIT {
                self.open_files.clear();
            }
            let file = match self.open_files.entry(*segment.name) {
                Occupied(open) => open.into_mut(),
                Vacant(place) => place.insert(self.volume.open(*segment.name)?),
            };
            let count = match (*segment.name, &mut segment.fences) {
                (Name::Journal { base, .. }, _) => {
                    read_run(file, base, segment.span.end, bodies, &mut visit)?
                }
                (_, fences) => {
                    let fences = match fences {
                        Some(fences) => fences,
                        None => fences.insert(Fences::read(file, &segment.span)?),
                    };
                    packed::read_block(file, fences, bodies, &mut visit)?
                }
            };
            bodies = &bodies[count..];
        }
        Ok(())
    }
}

/// Reads the first of `bodies` and those that closely follow it, and returns how many.
fn read_run(
    file: &File,
    base: Position,
    limit: Position,
    bodies: &[BodyRef],
    visit: &mut impl FnMut(BodyRef, &[u8]),
) -> Result<usize> {
    let end_of = |body: &BodyRef| body.position + frame_bytes(body.len);
    let (start, mut end) = (bodies[0].position, end_of(&bodies[0]));
    let mut count = 1;
    while let Some(next) = bodies.get(count)
        && (start..=end + GAP_LIMIT_BYTES).contains(&next.position)
        && end_of(next) <= limit.min(start + RUN_LIMIT_BYTES)
    {
        (end, count) = (end.max(end_of(next)), count + 1);
    }
    let run = file.read(start - base, end - start)?;
    for body in &bodies[..count] {
        let frame = &run[(body.position - start) as usize..(end_of(body) - start) as usize];
        visit(*body, unframe(frame, *body).ok_or_else(|| unreadable(file, *body))?);
    }
    Ok(count)
}

pub fn unreadable(file: &File, body: BodyRef) -> Error {
    file.damaged(format!("the message at position {:x} fails its checksum", body.position))
}
