//! Where each broker is installed, and in which version.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use super::Broker;

const ACTIVEMQ_JAR: &str = "/usr/share/activemq/bin/activemq.jar";
/// What makes `java` run it.
pub(super) const ACTIVEMQ_ARGUMENTS: [&str; 3] =
    ["-Dactivemq.home=/usr/share/activemq", "-jar", ACTIVEMQ_JAR];

pub struct Installed {
    pub broker: Broker,
    pub version: String,
    pub(super) program: PathBuf,
}

impl Broker {
    pub(crate) fn find(self, troika: &Path) -> Result<Option<Installed>> {
        let program = match self {
            Self::Troika => Some(troika.into()),
            Self::Mosquitto => which("mosquitto"),
            Self::Rabbitmq | Self::RabbitmqQuorum => which("rabbitmq-server"),
            Self::Rumqttd => which("rumqttd"),
            Self::Nats => which("nats-server"),
            Self::Activemq => which("java").filter(|_| Path::new(ACTIVEMQ_JAR).is_file()),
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
                let text = output(program, &[&ACTIVEMQ_ARGUMENTS[..], &["--version"]].concat())?;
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

pub fn peers_directory() -> PathBuf {
    let default = || env::home_dir().unwrap_or_default().join(".cache/troika-peers");
    env::var_os("PEERS").map_or_else(default, PathBuf::from)
}

/// `$PEERS`, then `$PATH`. RabbitMQ's own scripts come before the wrappers that packages put in front of them.
pub(super) fn search_path() -> Result<OsString> {
    let peers = std::path::absolute(peers_directory())?;
    let own = ["conda/lib/rabbitmq/sbin", "conda/bin", "conda/sbin", "rumqttd/bin"]
        .map(|part| peers.join(part));
    let path = env::var_os("PATH").unwrap_or_default();
    let system =
        [PathBuf::from("/usr/lib/rabbitmq/bin")].into_iter().chain(env::split_paths(&path));
    // Debian puts servers here, which is not on every user's PATH.
    Ok(env::join_paths(own.into_iter().chain(system).chain(["/usr/sbin".into()]))?)
}

pub(super) fn which(name: &str) -> Option<PathBuf> {
    env::split_paths(&search_path().ok()?)
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
}

fn output(program: &Path, arguments: &[&str]) -> Result<String> {
    Ok(String::from_utf8_lossy(&Command::new(program).args(arguments).output()?.stdout).into())
}
