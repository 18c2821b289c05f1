//! A broker of a test's own: free ports, and a data directory that goes when it does.

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;

use crate::wait::block_until;
use crate::{Process, troika};

/// How to start a broker.
pub struct Setup {
    directory: TempDir,
    settings: String,
    environment: Vec<(String, OsString)>,
    arguments: Vec<OsString>,
    data_dir: PathBuf,
}

impl Setup {
    /// The text of the TOML file. Listeners are set by the environment, which beats it.
    pub fn settings(mut self, toml: &str) -> Self {
        self.settings = toml.into();
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.environment.retain(|(other, _)| other != name);
        self
    }

    pub fn flag(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.arguments.extend([name.into(), value.as_ref().into()]);
        self
    }

    /// Serves from `data_dir`, which the test must remove itself.
    pub fn in_directory(mut self, data_dir: impl Into<PathBuf>) -> Self {
        self.data_dir = data_dir.into();
        self
    }

    pub fn data_dir(&self) -> PathBuf {
        self.data_dir.clone()
    }

    /// Starts `troika serve` without waiting for it, as for a start that should fail.
    pub fn spawn(&self) -> Process {
        let file = self.directory.path().join("troika.toml");
        std::fs::write(&file, &self.settings).unwrap();
        let mut command = troika();
        command.arg("serve").arg("--config").arg(file).args(&self.arguments);
        command.env("TROIKA_DATA_DIR", self.data_dir());
        command.envs(self.environment.iter().cloned());
        Process::spawn(command)
    }

    pub fn start(self) -> Broker {
        Broker { process: self.spawn_until_ready(), setup: self }
    }

    fn spawn_until_ready(&self) -> Process {
        let mut process = self.spawn();
        block_until("the broker to be ready", || {
            assert!(process.is_running(), "the broker did not start");
            process.log_line(" is ready")
        });
        process
    }
}

/// A running broker. Its log and signals are those of the [`Process`] that it dereferences to.
pub struct Broker {
    process: Process,
    setup: Setup,
}

impl Broker {
    /// Starts one with default settings.
    pub fn start() -> Self {
        Self::setup().start()
    }

    pub fn setup() -> Setup {
        let directory = TempDir::new().unwrap();
        Setup {
            data_dir: directory.path().join("data"),
            directory,
            settings: String::new(),
            environment: ["MQTT", "AMQP", "STOMP", "HTTP"]
                .map(|listener| (format!("TROIKA_LISTEN_{listener}"), "127.0.0.1:0".into()))
                .into(),
            arguments: Vec::new(),
        }
    }

    /// Kills it if it still runs, and starts it on the same directory, with new ports and log.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = self.setup.spawn_until_ready();
    }

    /// Kills it if it still runs, starts it, and kills that start after `delay`.
    pub fn kill_while_starting(&mut self, delay: Duration) {
        self.process.kill();
        self.process = self.setup.spawn();
        std::thread::sleep(delay);
        assert!(self.process.is_running(), "the broker did not start");
        self.process.kill();
    }

    /// Kills it if it still runs, and keeps the directory for a start with other settings.
    pub fn into_setup(self) -> Setup {
        self.setup
    }

    pub fn data_dir(&self) -> PathBuf {
        self.setup.data_dir()
    }

    /// The addresses that start-up printed for `listener`.
    pub fn addresses(&self, listener: &str) -> Vec<SocketAddr> {
        let prefix = format!("{listener} listens on ");
        let log = self.log();
        let addresses = log.lines().filter_map(|line| line.strip_prefix(&prefix));
        addresses.flat_map(|list| list.split(", ")).map(|text| text.parse().unwrap()).collect()
    }

    pub fn address(&self, listener: &str) -> SocketAddr {
        *self.addresses(listener).first().unwrap_or_else(|| panic!("no {listener} listener"))
    }

    pub fn mqtt(&self) -> SocketAddr {
        self.address("mqtt")
    }

    pub fn amqp(&self) -> SocketAddr {
        self.address("amqp")
    }

    pub fn stomp(&self) -> SocketAddr {
        self.address("stomp")
    }

    pub fn http(&self) -> SocketAddr {
        self.address("http")
    }
}

impl Deref for Broker {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Broker {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
