//! The flags by which a command finds a broker, and logs in to it.

use std::env;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::value_parser;
use troika_clients::bench::MqttVersion;
use troika_clients::remote::{Login, Options, Scheme, Url};
use troika_config::{Address, Flags, Listen, ListenerName};

#[derive(clap::Args)]
pub struct Dialing {
    /// The local broker's settings, for when no URL is given [default: $TROIKA_CONFIG]
    #[arg(long, value_name = "FILE", help_heading = "Connection")]
    config: Option<PathBuf>,
    /// The certificate authorities to trust, as PEM [default: the system's]
    #[arg(long, value_name = "FILE", help_heading = "Connection")]
    ca_file: Option<PathBuf>,
    /// How long the broker may take to answer
    #[arg(long, value_name = "SECONDS", default_value = "30", help_heading = "Connection")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    timeout: u32,
}

impl Dialing {
    pub fn options(&self, mqtt_version: MqttVersion) -> Options {
        let timeout = Duration::from_secs(self.timeout.into());
        Options { ca_file: self.ca_file.clone(), timeout, mqtt_version }
    }

    /// The URL that was given, or else that of the local broker's listener for `scheme`. One with
    /// no login takes it from the environment.
    pub fn locate(&self, given: Option<&str>, scheme: Scheme) -> Result<Url> {
        self.locate_with(given, scheme, |_| match scheme {
            Scheme::Mqtt => ListenerName::Mqtt,
            Scheme::Amqp => ListenerName::Amqp,
            Scheme::Stomp => ListenerName::Stomp,
            Scheme::Http => ListenerName::Http,
        })
    }

    pub fn locate_with(
        &self,
        given: Option<&str>,
        scheme: Scheme,
        pick: impl FnOnce(&Listen) -> ListenerName,
    ) -> Result<Url> {
        let mut url = given.map_or_else(|| self.local(scheme, pick), str::parse)?;
        if given.is_none() || url.login.is_none() {
            url.login = login_from_environment()?.or(url.login);
        }
        Ok(url)
    }

    fn local(&self, scheme: Scheme, pick: impl FnOnce(&Listen) -> ListenerName) -> Result<Url> {
        let flags = Flags { config: self.config.clone(), data_dir: None };
        let settings = troika_config::load(&flags, env::vars_os())?.settings;
        let first = settings.listen.addresses(pick(&settings.listen)).0.first().cloned();
        let Address { host, port } = first.context("that listener is off here; give a URL")?;
        let is_any = host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
        let address = Address { host: if is_any { "localhost".into() } else { host }, port };
        let login = settings.default_user.zip(settings.default_pass);
        let login = login.map(|(user, password)| Login { user, password: password.into() });
        // Unlike the others, an AMQP client cannot leave the virtual host to the broker.
        let path = (scheme == Scheme::Amqp).then_some(settings.default_vhost);
        Ok(Url { scheme, has_tls: false, login, address, path })
    }
}

/// Unlike a command line, the environment is hidden from the machine's other users.
fn login_from_environment() -> Result<Option<Login>> {
    let read = |name| env::var(name).ok().filter(|text| !text.is_empty());
    match (read("TROIKA_USER"), read("TROIKA_PASSWORD")) {
        (Some(user), Some(password)) => Ok(Some(Login { user, password })),
        (None, None) => Ok(None),
        _ => bail!("give both TROIKA_USER and TROIKA_PASSWORD"),
    }
}
