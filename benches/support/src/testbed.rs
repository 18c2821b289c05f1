//! The conditions under which every broker of a benchmark runs.

use std::fmt;
use std::path::{PathBuf, absolute};
use std::process::{self, Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use troika_clients::bench::raise_open_file_limit;

use crate::brokers::{Broker, Installed};
use crate::certificate::Certificate;
use crate::machine::{self, Cores};
use crate::ports::Ports;

const SLOW_SYNC_LIBRARY: &str = "slow_sync.so";

#[derive(clap::Args)]
#[command(next_help_heading = "Conditions")]
pub struct Conditions {
    /// The Troika binary to measure [default: the one built with this benchmark]
    #[arg(long, value_name = "FILE")]
    troika: Option<PathBuf>,
    /// Let the broker and the generator use every core, instead of one each
    #[arg(long)]
    unpinned: bool,
    /// Where the brokers keep their data while they run; it must be on a disk [default: target/tmp]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The first of the six loopback ports that a broker may use
    #[arg(long, value_name = "PORT", default_value_t = 21_000, value_parser = clap::value_parser!(u16).range(1..=65_530))]
    base_port: u16,
    /// Given by `cargo bench`, and not by `cargo test --all-targets`, which must not start an hour of load.
    #[arg(long, hide = true)]
    bench: bool,
}

pub struct Testbed {
    troika: PathBuf,
    pub(crate) cores: Option<Cores>,
    pub(crate) data_dir: PathBuf,
    pub(crate) ports: Ports,
    pub(crate) transport: Transport,
    /// Holds the library that slows a broker's syncs, if they are to be slow.
    slow_disk: Option<TempDir>,
    sync_time: Duration,
}

/// How clients connect.
pub(crate) enum Transport {
    Tcp,
    Tls(Certificate),
    WebSocket,
}

impl Transport {
    pub fn certificate(&self) -> Option<&Certificate> {
        if let Self::Tls(certificate) = self { Some(certificate) } else { None }
    }
}

/// Makes the [`Testbed`] for some [`Conditions`]. It is a macro because Cargo tells only a
/// benchmark's own target where the binary and the scratch directory are.
#[macro_export]
macro_rules! testbed {
    ($conditions:expr) => {
        $crate::Testbed::new(
            $conditions,
            env!("CARGO_CRATE_NAME"),
            env!("CARGO_BIN_EXE_troika"),
            env!("CARGO_TARGET_TMPDIR"),
        )
    };
}

impl Testbed {
    /// For [`testbed!`]. It ends the process, with success, unless `cargo bench` started that.
    pub fn new(
        conditions: &Conditions,
        name: &str,
        built_troika: &str,
        scratch: &str,
    ) -> Result<Self> {
        if !conditions.bench {
            eprintln!("this is a benchmark: run it with `cargo bench --bench {name}`");
            process::exit(0);
        }
        raise_open_file_limit()?;
        let data_dir = absolute(conditions.data_dir.clone().unwrap_or_else(|| scratch.into()))?;
        Ok(Self {
            troika: absolute(conditions.troika.clone().unwrap_or_else(|| built_troika.into()))?,
            cores: (!conditions.unpinned).then(Cores::choose).transpose()?,
            ports: Ports::starting_at(conditions.base_port),
            transport: Transport::Tcp,
            slow_disk: None,
            sync_time: machine::check_disk(&data_dir)?,
            data_dir,
        })
    }

    /// Only for brokers that are [`Broker::is_set_up_for_tls`].
    pub fn use_tls(&mut self) -> Result<()> {
        self.transport = Transport::Tls(Certificate::new(&self.data_dir)?);
        Ok(())
    }

    /// Only for MQTT, on Troika and rumqttd.
    pub fn use_websocket(&mut self) {
        self.transport = Transport::WebSocket;
    }

    /// Makes each of a broker's syncs take `delay` longer. It needs a C compiler.
    pub fn use_slow_disk(&mut self, delay: Duration) -> Result<()> {
        let directory = TempDir::with_prefix_in("slow-disk-", &self.data_dir)?;
        std::fs::write(directory.path().join("slow_sync.c"), include_str!("slow_sync.c"))?;
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-o", SLOW_SYNC_LIBRARY, "slow_sync.c"]);
        compiler.arg(format!("-DDELAY_US={}", delay.as_micros())).current_dir(&directory);
        ensure!(compiler.status().context("cannot run cc")?.success(), "cc failed");
        self.slow_disk = Some(directory);
        Ok(())
    }

    /// Undoes the three above.
    pub fn use_defaults(&mut self) {
        (self.transport, self.slow_disk) = (Transport::Tcp, None);
    }

    pub(crate) fn preload(&self) -> Option<PathBuf> {
        self.slow_disk.as_ref().map(|directory| directory.path().join(SLOW_SYNC_LIBRARY))
    }

    /// Starts `command` on the broker's core, and leaves this thread on the generator's.
    pub fn spawn(&self, command: &mut Command) -> Result<Child> {
        machine::spawn(command, self.cores)
    }

    pub fn find(&self, broker: Broker) -> Result<Option<Installed>> {
        broker.find(&self.troika)
    }

    pub fn require(&self, broker: Broker) -> Result<Installed> {
        self.find(broker)?.with_context(|| format!("{broker} is not installed"))
    }
}

/// Items of a Markdown list.
impl fmt::Display for Testbed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.cores {
            Some(Cores { broker, generator }) => {
                writeln!(formatter, "- Broker on core {broker}, generator on core {generator}.")?;
            }
            None => writeln!(formatter, "- Broker and generator unpinned.")?,
        }
        if self.transport.certificate().is_some() {
            writeln!(formatter, "- Every connection is over TLS, with a P-256 certificate.")?;
        }
        let (sync_us, directory) = (self.sync_time.as_micros(), &self.data_dir);
        write!(formatter, "- A 4 KiB write and its `fdatasync` take {sync_us} µs in {directory:?}.")
    }
}
