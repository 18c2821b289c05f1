//! The running broker: the state machine behind one lock, and three threads that serve it.
//!
//! The journal's thread writes and syncs, the index's thread reads pages and checkpoints, and the
//! clock's thread fires timers and watches memory and disk. None of them holds the lock for I/O.

mod clock;
mod connection;
mod gathering;
mod import;
mod index;
mod inspection;
mod journal;
mod login;
mod management;
mod memory;
mod sampler;
mod shared;
mod wakers;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

pub use connection::{Connection, LocalConnection};
pub use login::TokenKeys;
use parking_lot::Mutex;
pub use sampler::SAMPLE_INTERVAL_MS;
use tokio::sync::oneshot;
use troika_config::Settings;
use troika_storage::{Directory, Disk, Opened, Options};

use self::index::{Job, Jobs};
use self::login::Logins;
use self::memory::Memory;
use self::shared::Shared;
use crate::machine::{Core, Recovered, RecoveryError};
use crate::queue::Policies;
use crate::{Command, Dialects, Request};

/// Queues keep at most this much in memory, and no more than a part of the memory limit.
const MAX_BUDGET_BYTES: u64 = 64 << 20;
const LIMIT_PER_BUDGET: u64 = 8;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}")]
    Policy(String),
    #[error(transparent)]
    Storage(#[from] troika_storage::Error),
    #[error(transparent)]
    Recovery(#[from] RecoveryError),
    #[error("cannot measure memory: {0}")]
    Memory(#[from] sysinfo::Error),
    #[error("cannot start a thread: {0}")]
    Thread(#[from] std::io::Error),
}

/// A handle to the broker, cheap to clone.
#[derive(Clone)]
pub struct Broker(Arc<Service>);

struct Service {
    shared: Arc<Shared>,
    settings: Arc<Settings>,
    memory_limit_bytes: u64,
    dialects: Dialects,
    jobs: Jobs,
    /// The clock's, the journal's and the index's: the order in which they stop.
    threads: Mutex<Vec<JoinHandle<()>>>,
    logins: Logins,
    inexpressible: AtomicU64,
}

impl Broker {
    /// Finds what would be refused in the settings, as far as that needs no stored data.
    pub fn check(settings: &Settings) -> Result<(), String> {
        Policies::new(&settings.policies)?;
        management::declared_changes(settings).iter().try_for_each(Self::check_change)
    }

    /// Opens the data directory and recovers what it holds.
    pub fn start(mut settings: Settings, dialects: Dialects) -> Result<Self, StartError> {
        let policies = Policies::new(&settings.policies).map_err(StartError::Policy)?;
        let disk: Arc<dyn Disk> = Arc::new(Directory::open(&settings.data_dir)?);
        let options =
            Options { kept_free_bytes: settings.limits.free_disk_bytes, ..Options::default() };
        let Opened { pending, journal, mut index, rows, lanes } =
            troika_storage::open(disk.clone(), options)?;
        let mut memory = Memory::new(settings.limits.memory_bytes)?;
        memory.fit(&mut settings.limits);
        let memory_limit_bytes = memory.limit_bytes;
        let budget_bytes = MAX_BUDGET_BYTES.min(memory.limit_bytes / LIMIT_PER_BUDGET) as usize;
        let (settings, recovered) =
            (Arc::new(settings), Recovered { pending, rows, lanes, index: &mut index });
        let core = Core::recover(
            settings.clone(),
            dialects.clone(),
            policies,
            recovered,
            clock::wall_ms(),
            budget_bytes,
        )?;

        let shared = Shared::new(core, disk);
        shared.measure_disk();
        let used_bytes = memory.used_bytes();
        shared.with(|core| core.set_memory(used_bytes, memory.limit_bytes));
        let (sender, receiver) = mpsc::channel();
        let load = Arc::new(index::Load::default());
        let its_load = load.clone();
        let index =
            shared.spawn("index", move |shared| index::run(shared, index, &receiver, &its_load))?;
        let jobs = Jobs::new(sender, index.thread().clone(), load);
        let journal = journal::start(&shared, journal, jobs.clone())?;
        let clock = shared.spawn("clock", move |shared| clock::run(shared, memory))?;
        Ok(Self(Arc::new(Service {
            shared,
            settings,
            memory_limit_bytes,
            dialects,
            jobs,
            threads: Mutex::new(vec![clock, journal, index]),
            logins: Logins::default(),
            inexpressible: AtomicU64::new(0),
        })))
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// `limits.memory_bytes`, or what stands for it on this machine.
    pub fn memory_limit_bytes(&self) -> u64 {
        self.0.memory_limit_bytes
    }

    pub fn dialects(&self) -> &Dialects {
        &self.0.dialects
    }

    /// Counts a message that a consumer's protocol cannot express as it is. Returns the total.
    pub fn count_inexpressible(&self) -> u64 {
        self.0.inexpressible.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Copies all that was acknowledged before the call to `destination`, which must be absent or
    /// empty. Returns the size of the copy.
    pub async fn backup(&self, destination: PathBuf) -> Result<u64, troika_storage::Error> {
        self.sync().await;
        let (sender, receiver) = oneshot::channel();
        self.0.jobs.send(Job::Backup(destination, sender));
        let backup = receiver.await.expect("the index's thread answers every job")?;
        tokio::task::spawn_blocking(|| backup.run()).await.expect("a backup does not panic")
    }

    /// Waits until all that was recorded so far is on disk.
    async fn sync(&self) {
        let mut local = self.connect_local();
        local.send(Request { channel: 0, wants_reply: true, command: Command::Barrier });
        local.next().await;
    }

    /// Asks every connection, and each that comes later, to end.
    pub fn end_connections(&self) {
        self.0.shared.with(Core::shut_down);
    }

    /// Syncs and checkpoints everything, and closes the data directory. It blocks.
    pub fn stop(&self) {
        self.0.shared.stop();
        for thread in self.0.threads.lock().drain(..) {
            thread.thread().unpark();
            thread.join().expect("no thread of the broker panics");
        }
    }
}

/// After a failed write, sync or read, only recovery knows what to trust.
fn or_exit<T>(result: troika_storage::Result<T>) -> T {
    result.unwrap_or_else(|error| {
        tracing::error!("stopping: {error}");
        std::process::exit(1)
    })
}
