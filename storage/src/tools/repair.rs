//! Saves all that is readable into a new directory, and leaves the original as it is.
//!
//! Segments are copied whole, so a body keeps its position and stays shared. Their damaged parts
//! come along, but the new checkpoint covers them and no entry names them.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::findings::Findings;
use super::survey::{Survey, Totals};
use crate::disk::name::Name;
use crate::disk::volume::Volume;
use crate::state::changeset::{ChangesetWriter, Summary};
use crate::state::table::{Change, Slot, Stamp, Table};
use crate::{Directory, NameOwner, Result};

#[derive(Debug)]
pub struct RepairReport {
    pub destination: PathBuf,
    pub saved: Totals,
    pub findings: Findings,
}

/// `destination` must be absent or empty.
pub fn repair(source: &Path, destination: &Path, name_owner: NameOwner) -> Result<RepairReport> {
    let survey = Survey::take(source, name_owner)?;
    let directory = Arc::new(Directory::create(destination)?);
    let target = Volume::new(directory.clone(), survey.volume.options);
    let position = survey.end;

    let mut spans = Vec::new();
    for (name, span, bytes) in survey.segments.in_use() {
        Volume::copy(&survey.volume.open(name)?, bytes, &target.create(name)?)?;
        spans.push(span);
    }
    target.create(Name::Journal { base: position, salt: target.salt() })?.sync()?;
    spans.push(position..position);

    let summary = Summary { number: 1, position, generation: 0, spans };
    let stamp = Stamp { number: summary.number, position, digest: survey.census.digest }.encode();
    let table = Table::create(&target, summary.generation)?;
    for (&slot, value) in survey.values.iter().chain([(&Slot::Stamp, &stamp)]) {
        table.apply(&Change { slot, old_len: None, value: Some(value) })?;
    }
    ChangesetWriter::create(&target, &summary)?.commit(&target)?;
    directory.write_format()?;
    let saved = survey.totals();
    Ok(RepairReport { destination: destination.into(), saved, findings: survey.findings })
}

impl fmt::Display for RepairReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}saved in {}: {}", self.findings, self.destination.display(), self.saved)
    }
}
