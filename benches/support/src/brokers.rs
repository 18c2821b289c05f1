//! Each broker: where it is installed, what it can run, and how it is set up.
//!
//! A peer keeps its default durability. It is changed only to listen on loopback and to lift the limits that would
//! drop or throttle a workload's messages. Every path in its settings is relative to the directory that it runs in.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs};

use anyhow::{Context, Result};
use clap::ValueEnum;
use troika_clients::bench::{Feature, MqttVersion, Protocol, Target, Workload};

use crate::certificate::Certificate;
use crate::testbed::Transport;

const ACTIVEMQ_HOME: &str = "/usr/share/activemq";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Broker {
    #[value(skip)]
    Troika,
    Mosquitto,
    Rabbitmq,
    RabbitmqQuorum,
    Rumqttd,
    Nats,
    Activemq,
}

impl fmt::Display for Broker {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Troika => "Troika",
            Self::Mosquitto => "Mosquitto",
            Self::Rabbitmq => "RabbitMQ",
            Self::RabbitmqQuorum => "RabbitMQ (quorum queues)",
            Self::Rumqttd => "rumqttd",
            Self::Nats => "NATS",
            Self::Activemq => "ActiveMQ",
        })
    }
}

#[derive(Clone, Copy)]
pub struct Ports {
    pub mqtt: u16,
    pub amqp: u16,
    pub stomp: u16,
    pub http: u16,
    /// For a listener that the broker cannot do without: NATS's own protocol, Erlang's distribution.
    pub native: u16,
    pub epmd: u16,
}

impl Ports {
    pub fn starting_at(base: u16) -> Self {
        Self {
            mqtt: base,
            amqp: base + 1,
            stomp: base + 2,
            http: base + 3,
            native: base + 4,
            epmd: base + 5,
        }
    }

    pub fn of(self, protocol: Protocol) -> u16 {
        match protocol {
            Protocol::Mqtt => self.mqtt,
            Protocol::Amqp => self.amqp,
            Protocol::Stomp => self.stomp,
        }
    }
}

pub struct Installed {
    pub broker: Broker,
    pub version: String,
    program: PathBuf,
}

impl Broker {
    pub fn protocols(self) -> &'static [Protocol] {
        match self {
            Self::Troika | Self::Rabbitmq | Self::RabbitmqQuorum => {
                &[Protocol::Mqtt, Protocol::Amqp, Protocol::Stomp]
            }
            Self::Mosquitto | Self::Rumqttd | Self::Nats => &[Protocol::Mqtt],
            Self::Activemq => &[Protocol::Stomp],
        }
    }

    pub fn syncs_before_acknowledging(self) -> bool {
        matches!(self, Self::Troika | Self::RabbitmqQuorum | Self::Activemq)
    }

    pub fn is_set_up_for_tls(self) -> bool {
        matches!(self, Self::Troika | Self::Mosquitto | Self::Rabbitmq | Self::RabbitmqQuorum)
    }

    /// What it runs in place of `workload`, if it can run anything like it.
    pub fn equivalent(self, workload: Workload, mqtt_version: MqttVersion) -> Option<Workload> {
        match workload.feature {
            _ if !self.can_run(&workload, mqtt_version) => None,
            // RabbitMQ's delayed exchange is a plugin that it does not come with.
            Some(Feature::DelayedExchange) if self != Self::Troika => {
                Some(Workload { feature: Some(Feature::DelayByExpiry), ..workload })
            }
            _ => Some(workload),
        }
    }

    pub(crate) fn can_run(self, workload: &Workload, mqtt_version: MqttVersion) -> bool {
        let speaks = [workload.publish_over, workload.consume_over]
            .iter()
            .all(|used| self.protocols().contains(used));
        speaks
            && match self {
                Self::Rabbitmq => workload.qos < 2,
                // A clean MQTT session has no quorum queue, so it would only repeat the row above.
                Self::RabbitmqQuorum if workload.consume_over == Protocol::Mqtt => {
                    workload.qos == 1
                }
                // Quorum queues refuse `x-max-priority`, are not meant to come in thousands, and
                // have no part in a stream.
                Self::RabbitmqQuorum => {
                    !matches!(workload.feature, Some(Feature::Priorities | Feature::Stream))
                        && workload.shape.queues == 1
                }
                Self::Nats => workload.qos < 2 && mqtt_version == MqttVersion::V3,
                _ => true,
            }
    }

    pub(crate) fn target(self, ports: Ports, transport: &Transport) -> Target {
        let (tls, websocket) = (transport.certificate(), matches!(transport, Transport::WebSocket));
        let ports = Ports {
            mqtt: if websocket && self == Self::Troika { ports.http } else { ports.mqtt },
            ..ports
        };
        let address =
            |protocol| self.protocols().contains(&protocol).then(|| loopback(ports.of(protocol)));
        let [mqtt, amqp, stomp] = [Protocol::Mqtt, Protocol::Amqp, Protocol::Stomp].map(address);
        let ca_file = tls.map(|certificate| certificate.cert_file.clone());
        Target { mqtt, amqp, stomp, tls: tls.is_some(), ca_file, websocket, ..Target::default() }
    }

    pub(crate) fn find(self, troika: &Path) -> Result<Option<Installed>> {
        let program = match self {
            Self::Troika => Some(troika.into()),
            Self::Mosquitto => which("mosquitto"),
            Self::Rabbitmq | Self::RabbitmqQuorum => which("rabbitmq-server"),
            Self::Rumqttd => which("rumqttd"),
            Self::Nats => which("nats-server"),
            Self::Activemq => which("java").filter(|_| Path::new(&activemq_jar()).is_file()),
        };
        let Some(program) = program else { return Ok(None) };
        let version = self
            .version(&program)
            .with_context(|| format!("cannot tell the version of {program:?}"))?;
        Ok(Some(Installed { broker: self, version, program }))
    }

    fn version(self, program: &Path) -> Result<String> {
        let text = match self {
            Self::Mosquitto => output(program, &["-h"])?,
            Self::Troika | Self::Rumqttd | Self::Nats => output(program, &["--version"])?,
            Self::Activemq => {
                let text =
                    output(program, &[&activemq_home(), "-jar", &activemq_jar(), "--version"])?;
                text.lines().filter(|line| line.starts_with("ActiveMQ ")).collect()
            }
            // Its command-line tools would start an Erlang node to answer.
            Self::Rabbitmq | Self::RabbitmqQuorum => {
                fs::read_dir(program.canonicalize()?.with_file_name("../plugins"))?
                    .find_map(|entry| {
                        Some(entry.ok()?.file_name().to_str()?.strip_prefix("rabbit-")?.to_owned())
                    })
                    .unwrap_or_default()
            }
        };
        let mut words = text.split_whitespace().map(|word| word.trim_start_matches('v'));
        let version = words.find(|word| word.starts_with(|first: char| first.is_ascii_digit()));
        version.map(String::from).context("it names none")
    }
}

impl Installed {
    /// Writes the broker's settings into `directory`, and gives the commands to start there: the broker's comes last.
    pub(crate) fn configure(
        &self,
        directory: &Path,
        ports: Ports,
        transport: &Transport,
        mqtt_version: MqttVersion,
    ) -> Result<Vec<Command>> {
        let (tls, websocket) = (transport.certificate(), matches!(transport, Transport::WebSocket));
        let [mqtt, amqp, stomp, http] =
            [ports.mqtt, ports.amqp, ports.stomp, ports.http].map(loopback);
        let write =
            |name: &str, lines: &[&str]| fs::write(directory.join(name), lines.join("\n") + "\n");
        if let Some(Certificate { cert_file, key_file, .. }) = tls {
            fs::copy(cert_file, directory.join("cert.pem"))?;
            fs::copy(key_file, directory.join("key.pem"))?;
        }
        let if_tls = |secure, plain| if tls.is_some() { secure } else { plain };
        let mut commands = Vec::new();
        let mut broker = tethered(&self.program);
        match self.broker {
            Broker::Troika => {
                broker.args(["serve", "--data-dir", "data", "--http", &http]);
                for (name, address) in [("mqtt", &mqtt), ("amqp", &amqp), ("stomp", &stomp)] {
                    broker.arg(format!("--{name}={}", if_tls("off", address)));
                    broker.args(tls.map(|_| format!("--{name}s={address}")));
                }
                broker.env("TROIKA_TLS_CERT_FILE", if_tls("cert.pem", ""));
                broker.env("TROIKA_TLS_KEY_FILE", if_tls("key.pem", ""));
            }
            Broker::Mosquitto => {
                let listener = format!("listener {} 127.0.0.1", ports.mqtt);
                let limits = "max_inflight_messages 1000\nmax_queued_messages 0";
                // `user` only counts for root, who would otherwise give way to a user that cannot write here.
                let access = "allow_anonymous true\nuser root";
                let rest = "persistence true\nset_tcp_nodelay true\nlog_type error";
                let files = if_tls("certfile cert.pem\nkeyfile key.pem", "");
                write("broker.conf", &[&listener, files, limits, access, rest])?;
                broker.args(["-c", "broker.conf"]);
            }
            Broker::Rumqttd => {
                let section = match mqtt_version {
                    _ if websocket => "[ws.bench]",
                    MqttVersion::V3 => "[v4.bench]",
                    MqttVersion::V5 => "[v5.bench]",
                };
                let settings = [
                    "id = 0",
                    "router.max_connections = 20_000",
                    "router.max_outgoing_packet_count = 200",
                    "router.max_segment_count = 10",
                    "router.max_segment_size = 104_857_600",
                    section,
                    "name = 'bench'",
                    &format!("listen = '{mqtt}'"),
                    "next_connection_delay_ms = 0",
                    "connections.connection_timeout_ms = 60_000",
                    "connections.dynamic_filters = true",
                    "connections.max_inflight_count = 1_000",
                    "connections.max_payload_size = 104_857_600",
                ];
                write("broker.toml", &settings)?;
                broker.args(["--quiet", "--config", "broker.toml"]);
            }
            Broker::Nats => {
                write(
                    "broker.conf",
                    &[&format!("mqtt {{ max_ack_pending = 1000, listen = '{mqtt}' }}")],
                )?;
                broker.args([
                    "--config",
                    "broker.conf",
                    "--name",
                    "bench",
                    "--jetstream",
                    "--store_dir",
                    "data",
                ]);
                broker.args(["--addr", "127.0.0.1", "--port", &ports.native.to_string()]);
            }
            Broker::Rabbitmq | Broker::RabbitmqQuorum => {
                let queue_type =
                    if self.broker == Broker::RabbitmqQuorum { "quorum" } else { "classic" };
                let listener = |plugin: &str, address: &str| match tls {
                    Some(_) => format!(
                        "{plugin}listeners.tcp = none\n{plugin}listeners.ssl.bench = {address}"
                    ),
                    None => format!("{plugin}listeners.tcp.bench = {address}"),
                };
                let settings = [
                    &format!(
                        "default_queue_type = {queue_type}\nmqtt.durable_queue_type = {queue_type}"
                    ),
                    &listener("", &amqp),
                    &listener("mqtt.", &mqtt),
                    &listener("stomp.", &stomp),
                    if_tls("ssl_options.certfile = cert.pem\nssl_options.keyfile = key.pem", ""),
                    &format!("management.tcp.port = {}\nmanagement.tcp.ip = 127.0.0.1", ports.http),
                    "distribution.listener.interface = 127.0.0.1",
                    // Past this limit it drops QoS 0 messages.
                    "mqtt.mailbox_soft_limit = 0",
                    "log.console.level = warning",
                ];
                write("broker.conf", &settings)?;
                write("plugins", &["[rabbitmq_management, rabbitmq_mqtt, rabbitmq_stomp]."])?;
                broker.env("HOME", directory).env("RABBITMQ_NODENAME", "bench@localhost");
                broker.env("RABBITMQ_CONFIG_FILE", directory.join("broker.conf"));
                broker.env("RABBITMQ_ENABLED_PLUGINS_FILE", directory.join("plugins"));
                broker
                    .env("RABBITMQ_MNESIA_BASE", directory.join("data"))
                    .env("RABBITMQ_LOG_BASE", directory);
                broker.env("RABBITMQ_DIST_PORT", ports.native.to_string());
                // This makes the start script replace itself with the broker, so that there is one process to stop.
                broker.env("RUNNING_UNDER_SYSTEMD", "true");
                // Erlang would otherwise use a port mapper that is someone else's, or leave one behind as a daemon.
                let mut epmd = tethered(&which("epmd").context("Erlang's epmd is not installed")?);
                for command in [&mut epmd, &mut broker] {
                    command
                        .env("ERL_EPMD_ADDRESS", "127.0.0.1")
                        .env("ERL_EPMD_PORT", ports.epmd.to_string());
                    command.env("PATH", search_path()?);
                }
                commands.push(epmd);
            }
            Broker::Activemq => {
                let (spring, core) = (
                    "http://www.springframework.org/schema/beans",
                    "http://activemq.apache.org/schema/core",
                );
                let settings = [
                    &format!("<s:beans xmlns:s='{spring}' xmlns='{core}'"),
                    "  xmlns:i='http://www.w3.org/2001/XMLSchema-instance'",
                    &format!(
                        "  i:schemaLocation='{spring} {spring}/spring-beans.xsd {core} {core}/activemq-core.xsd'>"
                    ),
                    "<broker brokerName='bench' dataDirectory='data' useJmx='false'>",
                    "<persistenceAdapter><kahaDB directory='data/journal'/></persistenceAdapter>",
                    &format!(
                        "<transportConnectors><transportConnector uri='stomp://{stomp}'/></transportConnectors>"
                    ),
                    "</broker></s:beans>",
                ];
                write("broker.xml", &settings)?;
                broker.args([
                    &activemq_home(),
                    "-Dactivemq.base=.",
                    "-Dactivemq.conf=.",
                    "-Dactivemq.data=data",
                ]);
                broker.args(["-Xmx2g", "-jar", &activemq_jar(), "start", "xbean:file:broker.xml"]);
            }
        }
        commands.push(broker);
        Ok(commands)
    }
}

/// A command whose process dies with this one, however this one ends.
fn tethered(program: &Path) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", "--"]).arg(program);
    command
}

fn loopback(port: u16) -> String {
    format!("127.0.0.1:{port}")
}

fn activemq_home() -> String {
    format!("-Dactivemq.home={ACTIVEMQ_HOME}")
}

fn activemq_jar() -> String {
    format!("{ACTIVEMQ_HOME}/bin/activemq.jar")
}

pub fn peers_directory() -> PathBuf {
    let default = || env::home_dir().unwrap_or_default().join(".cache/troika-peers");
    env::var_os("PEERS").map_or_else(default, PathBuf::from)
}

/// `$PEERS`, then `$PATH`. RabbitMQ's own scripts come before the wrappers that packages put in front of them.
fn search_path() -> Result<OsString> {
    let peers = std::path::absolute(peers_directory())?;
    let own = ["conda/lib/rabbitmq/sbin", "conda/bin", "conda/sbin", "rumqttd/bin"]
        .map(|part| peers.join(part));
    let path = env::var_os("PATH").unwrap_or_default();
    let system =
        [PathBuf::from("/usr/lib/rabbitmq/bin")].into_iter().chain(env::split_paths(&path));
    // Debian puts servers here, which is not on every user's PATH.
    Ok(env::join_paths(own.into_iter().chain(system).chain(["/usr/sbin".into()]))?)
}

fn which(name: &str) -> Option<PathBuf> {
    env::split_paths(&search_path().ok()?)
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
}

fn output(program: &Path, arguments: &[&str]) -> Result<String> {
    Ok(String::from_utf8_lossy(&Command::new(program).args(arguments).output()?.stdout).into())
}
