//! A consistent copy of a running broker's data.
//!
//! It is what a crash at its start would have left: the checkpoint, the table, and the journal as
//! far as it was synced. The format file comes last, so an unfinished copy is never served.

use std::path::Path;
use std::sync::Arc;

use crate::disk::name::Name;
use crate::disk::volume::{File, Volume};
use crate::segments::Pin;
use crate::state::table::Table;
use crate::{Directory, Result};

/// Holds back the removal of each file until it is copied. Dropping it gives up.
pub struct Backup {
    checkpoint: File,
    generation: u64,
    table: (Table, Arc<()>),
    files: Vec<(Pin, u64)>,
    destination: Arc<Directory>,
    source: Arc<Volume>,
}

impl Backup {
    pub(crate) fn new(
        source: Arc<Volume>,
        generation: u64,
        table: (Table, Arc<()>),
        files: Vec<(Pin, u64)>,
        destination: &Path,
    ) -> Result<Backup> {
        let checkpoint = source.open(Name::Checkpoint)?;
        let destination = Arc::new(Directory::create(destination)?);
        Ok(Backup { checkpoint, generation, table, files, destination, source })
    }

    /// Makes the copy, syncs it and returns its size in bytes. Run it beside the index's thread.
    pub fn run(self) -> Result<u64> {
        let target = Volume::new(self.destination.clone(), self.source.options);
        let copy = Table::create(&target, self.generation)?;
        self.table.0.copy(&copy, &mut Vec::new(), usize::MAX)?;
        drop(self.table);

        let mut bytes = copy.size()?;
        bytes += Volume::copy(&self.checkpoint, u64::MAX, &target.create(Name::Checkpoint)?)?;
        for (name, size) in self.files {
            bytes += Volume::copy(&self.source.open(*name)?, size, &target.create(*name)?)?;
        }
        target.sync()?;
        self.destination.write_format()?;
        Ok(bytes)
    }
}
