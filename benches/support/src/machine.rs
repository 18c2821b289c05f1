//! The cores and the disk that the runs use.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// What statfs(2) calls tmpfs and ramfs.
const MEMORY_FILE_SYSTEMS: [u32; 2] = [0x0102_1994, 0x8584_58f6];
/// Enough for a steady median, and only seconds on a spinning disk.
const SYNC_SAMPLES: usize = 201;
const PAGE_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub struct Cores {
    pub broker: usize,
    pub generator: usize,
}

impl Cores {
    /// The first two that this process may use.
    pub fn choose() -> Result<Self> {
        let allowed = sched_getaffinity(None)?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        let (Some(broker), Some(generator)) = (cores.next(), cores.next()) else {
            bail!("pinning needs two cores: use --unpinned");
        };
        Ok(Self { broker, generator })
    }
}

/// Starts `command` on the broker's core, and leaves this thread on the generator's.
pub fn spawn(command: &mut Command, cores: Option<Cores>) -> Result<Child> {
    cores.map(|cores| pin_to(cores.broker)).transpose()?;
    let process = command.spawn();
    cores.map(|cores| pin_to(cores.generator)).transpose()?;
    process.with_context(|| format!("cannot run {:?}", command.get_program()))
}

/// Confines this thread, and the processes that it starts from now on, to one core.
fn pin_to(core: usize) -> Result<()> {
    let mut set = CpuSet::new();
    set.set(core);
    sched_setaffinity(None, &set).with_context(|| format!("cannot pin to core {core}"))
}

/// Refuses a directory in memory, and gives the median time to overwrite a page there and `fdatasync` it.
pub fn check_disk(directory: &Path) -> Result<Duration> {
    fs::create_dir_all(directory).with_context(|| format!("cannot create {directory:?}"))?;
    let in_memory = MEMORY_FILE_SYSTEMS.contains(&(rustix::fs::statfs(directory)?.f_type as u32));
    ensure!(
        !in_memory,
        "{directory:?} is in memory, where a sync costs nothing: give a --data-dir on a disk"
    );

    let file = tempfile::tempfile_in(directory)
        .with_context(|| format!("cannot write to {directory:?}"))?;
    file.write_all_at(&vec![0; SYNC_SAMPLES * PAGE_BYTES], 0)?;
    file.sync_all()?;
    let mut times = Vec::new();
    for page in 0..SYNC_SAMPLES {
        let started = Instant::now();
        file.write_all_at(&[1; PAGE_BYTES], (page * PAGE_BYTES) as u64)?;
        file.sync_data()?;
        times.push(started.elapsed());
    }
    times.sort();
    Ok(times[SYNC_SAMPLES / 2])
}
