//! A running broker. Dropping it stops the processes that it started, and no others, and deletes its data.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;
use troika_clients::bench::{self, Args, MqttVersion, Protocol, Report, Target};
use troika_clients::remote::{Http, Options};

use crate::brokers::{Broker, Installed, Setup};
use crate::machine::{Cores, spawn};
use crate::ports::{Ports, loopback};
use crate::{Mqtt, Process, Session, Testbed};

/// RabbitMQ can take most of a minute on one busy core.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// Enough for an error and its cause.
const LOG_LINES_SHOWN: usize = 15;
const LOG_FILE: &str = "output.log";

pub struct Server {
    broker: Broker,
    ports: Ports,
    target: Target,
    cores: Option<Cores>,
    /// In both, the broker's own comes last.
    commands: Vec<Command>,
    processes: Vec<Child>,
    directory: TempDir,
}

impl Server {
    pub fn start(
        testbed: &Testbed,
        installed: &Installed,
        mqtt_version: MqttVersion,
    ) -> Result<Self> {
        let Testbed { ports, cores, .. } = *testbed;
        // Otherwise the load could go to whatever is listening there.
        for port in ports.mqtt..=ports.epmd {
            TcpListener::bind((Ipv4Addr::LOCALHOST, port))
                .with_context(|| format!("port {port} is not free: choose another --base-port"))?;
        }
        let directory = TempDir::with_prefix_in("broker-", &testbed.data_dir)?;
        let log = File::create(directory.path().join(LOG_FILE))?;
        let transport = &testbed.transport;
        let setup = Setup { directory: directory.path(), ports, transport, mqtt_version };
        let mut commands = setup.commands(installed)?;
        for command in &mut commands {
            command.current_dir(&directory).stdin(Stdio::null());
            command.envs(testbed.preload().map(|library| ("LD_PRELOAD", library)));
            command.stdout(log.try_clone()?).stderr(log.try_clone()?);
        }
        let broker = installed.broker;
        let target = broker.target(ports, transport);
        let mut server =
            Self { broker, ports, target, cores, commands, processes: Vec::new(), directory };
        server.launch().context("cannot start the broker")?;
        Ok(server)
    }

    /// Kills the broker as `kill -9` does, starts it on the same data, and gives the time that it took to be ready.
    pub fn restart(&mut self) -> Result<Duration> {
        self.kill();
        let started = Instant::now();
        self.launch().context("cannot restart the broker")?;
        Ok(started.elapsed())
    }

    pub fn target(&self) -> Target {
        self.target.clone()
    }

    pub fn port(&self, protocol: Protocol) -> u16 {
        self.ports.of(protocol)
    }

    /// Only Troika and RabbitMQ have one.
    pub fn api(&self) -> Result<Http> {
        let options =
            Options { ca_file: None, timeout: START_TIMEOUT, mqtt_version: MqttVersion::V3 };
        Http::new(format!("http://{}", loopback(self.ports.http)).parse()?, &options)
    }

    /// Runs what would follow `troika bench`.
    pub fn bench(&self, command_line: &str) -> Result<Report> {
        let args = Args { target: self.target(), ..Args::parse(command_line)? };
        // Without an address, the generator would go to the protocol's usual port, whoever is there.
        let can_run = self.broker.can_run(&args.workload, args.overrides.mqtt_version);
        ensure!(can_run, "this broker cannot run {}", args.workload.name);
        bench::measure(&args).with_context(|| command_line.to_owned())
    }

    pub fn mqtt(&self, client_id: &str, session: Session) -> Result<Mqtt> {
        let address = self.target.mqtt.as_ref().context("this broker does not speak MQTT")?;
        Mqtt::connect(address, client_id, session)
            .with_context(|| format!("cannot connect as {client_id}"))
    }

    fn launch(&mut self) -> Result<()> {
        for command in &mut self.commands {
            self.processes.push(spawn(command, self.cores)?);
        }
        self.await_ready().inspect_err(|_| self.print_log())
    }

    fn kill(&mut self) {
        for mut process in self.processes.drain(..).rev() {
            if let Err(error) = process.kill().and_then(|()| process.wait()) {
                eprintln!("cannot stop process {}: {error}", process.id());
            }
        }
    }

    fn await_ready(&mut self) -> Result<()> {
        let (broker, ports, api) = (self.broker, self.ports, self.api()?);
        let listens = |port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok();
        let is_ready = || match broker {
            Broker::Troika => api.probe("/healthz").is_ok(),
            _ if broker.is_rabbitmq() && !listens(ports.http) => false,
            _ => broker.protocols().iter().all(|&protocol| listens(ports.of(protocol))),
        };
        let started = Instant::now();
        while !is_ready() {
            for process in &mut self.processes {
                if let Some(status) = process.try_wait()? {
                    bail!("it ended with {status}");
                }
            }
            ensure!(started.elapsed() < START_TIMEOUT, "it was not ready after {START_TIMEOUT:?}");
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// The broker's own, until the next restart.
    pub fn process(&self) -> Process {
        Process { id: self.processes.last().expect("it was started").id() }
    }

    /// The space that its files take.
    pub fn disk_bytes(&self) -> u64 {
        disk_bytes(self.directory.path())
    }

    pub fn print_log(&self) {
        let log = fs::read(self.directory.path().join(LOG_FILE)).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        for line in log.lines().skip(log.lines().count().saturating_sub(LOG_LINES_SHOWN)) {
            eprintln!("  log: {line}");
        }
    }
}

impl Drop for Server {
    /// Its data is about to be deleted, so there is nothing to gain from a clean stop.
    fn drop(&mut self) {
        self.kill();
    }
}

/// A file that the broker deletes meanwhile takes none.
fn disk_bytes(path: &Path) -> u64 {
    let own_bytes = path.symlink_metadata().map_or(0, |metadata| metadata.blocks() * 512);
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    own_bytes + entries.map(|entry| disk_bytes(&entry.path())).sum::<u64>()
}
