//! How each broker is set up and started.
//!
//! A peer keeps its default durability. It is changed only to listen on loopback and to lift the limits that would
//! drop or throttle a workload's messages. Every path in its settings is relative to the directory that it runs in.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use troika_clients::bench::MqttVersion;

use super::installed::{ACTIVEMQ_ARGUMENTS, search_path, which};
use super::{Broker, Installed};
use crate::certificate::Certificate;
use crate::ports::{Ports, loopback};
use crate::testbed::Transport;

pub(crate) struct Setup<'a> {
    pub directory: &'a Path,
    pub ports: Ports,
    pub transport: &'a Transport,
    pub mqtt_version: MqttVersion,
}

impl Setup<'_> {
    /// Writes the broker's settings into the directory, and gives the commands to start there: the broker's comes last.
    pub fn commands(&self, installed: &Installed) -> Result<Vec<Command>> {
        if let Some(Certificate { cert_file, key_file, .. }) = self.transport.certificate() {
            fs::copy(cert_file, self.directory.join("cert.pem"))?;
            fs::copy(key_file, self.directory.join("key.pem"))?;
        }
        let (mut commands, mut broker) = (Vec::new(), tethered(&installed.program));
        match installed.broker {
            Broker::Troika => self.troika(&mut broker),
            Broker::Mosquitto => self.mosquitto(&mut broker)?,
            Broker::Rumqttd => self.rumqttd(&mut broker)?,
            Broker::Nats => self.nats(&mut broker)?,
            Broker::Rabbitmq => commands.push(self.rabbitmq(&mut broker, "classic")?),
            Broker::RabbitmqQuorum => commands.push(self.rabbitmq(&mut broker, "quorum")?),
            Broker::Activemq => self.activemq(&mut broker)?,
        }
        commands.push(broker);
        Ok(commands)
    }

    fn troika(&self, broker: &mut Command) {
        let Ports { mqtt, amqp, stomp, http, .. } = self.ports;
        broker.args(["serve", "--data-dir", "data", "--http", &loopback(http)]);
        for (name, port) in [("mqtt", mqtt), ("amqp", amqp), ("stomp", stomp)] {
            let address = loopback(port);
            broker.arg(format!("--{name}={}", self.if_tls("off", &address)));
            broker.args(self.if_tls(Some(format!("--{name}s={address}")), None));
        }
        broker.env("TROIKA_TLS_CERT_FILE", self.if_tls("cert.pem", ""));
        broker.env("TROIKA_TLS_KEY_FILE", self.if_tls("key.pem", ""));
    }

    fn mosquitto(&self, broker: &mut Command) -> Result<()> {
        broker.args(["-c", "broker.conf"]);
        let settings: &[&str] = &[
            &format!("listener {} 127.0.0.1", self.ports.mqtt),
            self.if_tls("certfile cert.pem\nkeyfile key.pem", ""),
            "max_inflight_messages 1000",
            "max_queued_messages 0",
            "allow_anonymous true",
            // It only counts for root, who would otherwise give way to a user that cannot write here.
            "user root",
            "persistence true",
            "set_tcp_nodelay true",
            "log_type error",
        ];
        self.write("broker.conf", settings)
    }

    fn rumqttd(&self, broker: &mut Command) -> Result<()> {
        broker.args(["--quiet", "--config", "broker.toml"]);
        let section = match (self.transport, self.mqtt_version) {
            (Transport::WebSocket, _) => "[ws.bench]",
            (_, MqttVersion::V3) => "[v4.bench]",
            (_, MqttVersion::V5) => "[v5.bench]",
        };
        let settings = [
            "id = 0",
            "router.max_connections = 20_000",
            "router.max_outgoing_packet_count = 200",
            "router.max_segment_count = 10",
            "router.max_segment_size = 104_857_600",
            section,
            "name = 'bench'",
            &format!("listen = '{}'", loopback(self.ports.mqtt)),
            "next_connection_delay_ms = 0",
            "connections.connection_timeout_ms = 60_000",
            "connections.dynamic_filters = true",
            "connections.max_inflight_count = 1_000",
            "connections.max_payload_size = 104_857_600",
        ];
        self.write("broker.toml", &settings)
    }

    fn nats(&self, broker: &mut Command) -> Result<()> {
        broker.args(["--config", "broker.conf", "--name", "bench"]);
        broker.args(["--jetstream", "--store_dir", "data"]);
        broker.args(["--addr", "127.0.0.1", "--port", &self.ports.native.to_string()]);
        let mqtt = loopback(self.ports.mqtt);
        self.write(
            "broker.conf",
            &[&format!("mqtt {{ max_ack_pending = 1000, listen = '{mqtt}' }}")],
        )
    }

    /// Gives the command of its port mapper. Erlang would otherwise use someone else's, or leave
    /// one behind as a daemon.
    fn rabbitmq(&self, broker: &mut Command, queue_type: &str) -> Result<Command> {
        let Self { directory, ports, .. } = *self;
        let listener = |plugin: &str, port| {
            let (key, address) = (format!("{plugin}listeners"), loopback(port));
            let secure = format!("{key}.tcp = none\n{key}.ssl.bench = {address}");
            self.if_tls(secure, format!("{key}.tcp.bench = {address}"))
        };
        let settings: &[&str] = &[
            &format!("default_queue_type = {queue_type}"),
            &format!("mqtt.durable_queue_type = {queue_type}"),
            &listener("", ports.amqp),
            &listener("mqtt.", ports.mqtt),
            &listener("stomp.", ports.stomp),
            self.if_tls("ssl_options.certfile = cert.pem\nssl_options.keyfile = key.pem", ""),
            &format!("management.tcp.port = {}", ports.http),
            "management.tcp.ip = 127.0.0.1",
            "distribution.listener.interface = 127.0.0.1",
            // Past this limit it drops QoS 0 messages.
            "mqtt.mailbox_soft_limit = 0",
            "stomp.max_frame_size = 104857600",
            "log.console.level = warning",
        ];
        self.write("broker.conf", settings)?;
        self.write("plugins", &["[rabbitmq_management, rabbitmq_mqtt, rabbitmq_stomp]."])?;
        broker.env("HOME", directory).env("RABBITMQ_NODENAME", "bench@localhost");
        broker.env("RABBITMQ_CONFIG_FILE", directory.join("broker.conf"));
        broker.env("RABBITMQ_ENABLED_PLUGINS_FILE", directory.join("plugins"));
        broker.env("RABBITMQ_MNESIA_BASE", directory.join("data"));
        broker.env("RABBITMQ_LOG_BASE", directory);
        broker.env("RABBITMQ_DIST_PORT", ports.native.to_string());
        // This makes the start script replace itself with the broker, so that there is one process to stop.
        broker.env("RUNNING_UNDER_SYSTEMD", "true");
        let mut epmd = tethered(&which("epmd").context("Erlang's epmd is not installed")?);
        for command in [&mut epmd, broker] {
            command.env("ERL_EPMD_ADDRESS", "127.0.0.1");
            command.env("ERL_EPMD_PORT", ports.epmd.to_string());
            command.env("PATH", search_path()?);
        }
        Ok(epmd)
    }

    fn activemq(&self, broker: &mut Command) -> Result<()> {
        broker.args(["-Dactivemq.base=.", "-Dactivemq.conf=.", "-Dactivemq.data=data", "-Xmx2g"]);
        broker.args(ACTIVEMQ_ARGUMENTS).args(["start", "xbean:file:broker.xml"]);
        let spring = "http://www.springframework.org/schema/beans";
        let core = "http://activemq.apache.org/schema/core";
        let schemas = format!("{spring} {spring}/spring-beans.xsd {core} {core}/activemq-core.xsd");
        let settings = [
            &format!("<s:beans xmlns:s='{spring}' xmlns='{core}'"),
            "  xmlns:i='http://www.w3.org/2001/XMLSchema-instance'",
            &format!("  i:schemaLocation='{schemas}'>"),
            "<broker brokerName='bench' dataDirectory='data' useJmx='false'>",
            "<persistenceAdapter><kahaDB directory='data/journal'/></persistenceAdapter>",
            "<transportConnectors>",
            &format!("<transportConnector uri='stomp://{}'/>", loopback(self.ports.stomp)),
            "</transportConnectors></broker></s:beans>",
        ];
        self.write("broker.xml", &settings)
    }

    fn if_tls<T>(&self, secure: T, plain: T) -> T {
        if self.transport.certificate().is_some() { secure } else { plain }
    }

    fn write(&self, name: &str, lines: &[&str]) -> Result<()> {
        Ok(fs::write(self.directory.join(name), lines.join("\n") + "\n")?)
    }
}

/// A command whose process dies with this one, however this one ends.
fn tethered(program: &Path) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", "--"]).arg(program);
    command
}
