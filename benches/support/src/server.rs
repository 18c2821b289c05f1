//! A running broker. Dropping it stops the processes that it started, and no others, and deletes its data.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;
use troika_clients::bench::{self, Args, MqttVersion, Report, Target};

use crate::brokers::{Broker, Installed, Ports};
use crate::machine::{Cores, spawn};
use crate::{Mqtt, Session, Testbed};

/// RabbitMQ can take most of a minute on one busy core.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// Enough for an error and its cause.
const LOG_LINES_SHOWN: usize = 15;
const LOG_FILE: &str = "output.log";

#[derive(Clone, Copy)]
pub struct Memory {
    pub at_rest_bytes: u64,
    pub peak_bytes: u64,
}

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
        let mut commands = installed.configure(directory.path(), ports, transport, mqtt_version)?;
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

    pub fn mqtt_port(&self) -> u16 {
        self.ports.mqtt
    }

    pub fn http_port(&self) -> u16 {
        self.ports.http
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
        let Self { broker, ports, .. } = *self;
        let is_ready = || match broker {
            Broker::Troika => is_healthy(ports.http).unwrap_or(false),
            _ => broker.protocols().iter().all(|&protocol| connect(ports.of(protocol)).is_ok()),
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

    /// Samples the broker's resident memory before and during `work`.
    pub fn watch_memory<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Memory)> {
        let at_rest_bytes = self.resident_bytes()?;
        thread::scope(|scope| {
            let (working, finished) = mpsc::channel::<()>();
            let sampler = scope.spawn(move || -> Result<u64> {
                let mut peak_bytes = at_rest_bytes;
                while finished.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    peak_bytes = peak_bytes.max(self.resident_bytes()?);
                }
                Ok(peak_bytes)
            });
            let outcome = work();
            drop(working);
            let outcome = outcome?;
            let peak_bytes = sampler.join().expect("the sampler does not panic")?;
            Ok((outcome, Memory { at_rest_bytes, peak_bytes }))
        })
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        Ok(self.statistic("status", "VmRSS:")? * 1024)
    }

    /// What the broker has had written to the disk since it started, short of the file system's own journal.
    pub fn written_bytes(&self) -> Result<u64> {
        self.statistic("io", "write_bytes:")
    }

    /// The space that its files take.
    pub fn disk_bytes(&self) -> u64 {
        disk_bytes(self.directory.path())
    }

    pub fn open_descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(self.process_file("fd")?).context("the broker has died")?.count())
    }

    /// Also gives the share of one core that the broker used during `work`.
    pub fn watch_cpu<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
        let (started, before) = (Instant::now(), self.cpu_time()?);
        let outcome = work()?;
        Ok((outcome, (self.cpu_time()? - before).div_duration_f64(started.elapsed())))
    }

    /// The processor time that it has used, the kernel's included.
    fn cpu_time(&self) -> Result<Duration> {
        let text = fs::read_to_string(self.process_file("stat")?).context("the broker has died")?;
        // utime and stime, counted from the end of the name, which may hold spaces.
        let fields =
            text.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        let ticks: u64 = fields.map(str::parse::<u64>).sum::<Result<_, _>>()?;
        Ok(Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
    }

    fn process_file(&self, file: &str) -> Result<String> {
        let broker = self.processes.last().context("the broker was not started")?;
        Ok(format!("/proc/{}/{file}", broker.id()))
    }

    fn statistic(&self, file: &str, label: &str) -> Result<u64> {
        let path = self.process_file(file)?;
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        let value = text.lines().find_map(|line| line.strip_prefix(label));
        Ok(value.context("the broker has died")?.trim_end_matches("kB").trim().parse()?)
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

fn connect(port: u16) -> io::Result<TcpStream> {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port))
}

fn is_healthy(http_port: u16) -> io::Result<bool> {
    let mut stream = connect(http_port)?;
    stream.set_read_timeout(Some(START_TIMEOUT))?;
    stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")?;
    let mut status_line = [0; 12];
    stream.read_exact(&mut status_line)?;
    Ok(status_line.ends_with(b" 200"))
}
