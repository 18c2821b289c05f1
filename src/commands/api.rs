//! The flags of the commands that use the HTTP API.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use troika_clients::bench::MqttVersion;
use troika_clients::remote::{Http, Scheme, encode};
use troika_config::{Listen, ListenerName};

use super::remote::Dialing;
use crate::table::{self, Column};

#[derive(clap::Args)]
pub struct Api {
    /// http[s]://[USER:PASSWORD@]HOST[:PORT] [default: the local broker]
    #[arg(short, long, help_heading = "Connection")]
    url: Option<String>,
    #[command(flatten)]
    dialing: Dialing,
}

impl Api {
    pub fn connect(&self) -> Result<Http> {
        self.connect_to(|_| ListenerName::Http)
    }

    /// The port for metrics has the probes too, for a broker whose HTTP port is not for plain use.
    pub fn connect_to_probes(&self) -> Result<Http> {
        self.connect_to(|listen| {
            let is_proxied = listen.proxy_protocol.contains(&ListenerName::Http);
            let is_usable = !listen.http.0.is_empty() && !is_proxied;
            if is_usable { ListenerName::Http } else { ListenerName::Metrics }
        })
    }

    fn connect_to(&self, pick: impl FnOnce(&Listen) -> ListenerName) -> Result<Http> {
        let url = self.dialing.locate_with(self.url.as_deref(), Scheme::Http, pick)?;
        ensure!(url.scheme == Scheme::Http, "this needs an http:// or https:// URL, not {url}");
        Http::new(url, &self.dialing.options(MqttVersion::V5))
    }
}

/// For a command that acts in one virtual host.
#[derive(clap::Args)]
pub struct Place {
    /// The virtual host
    #[arg(long, default_value = "/")]
    pub vhost: String,
    #[command(flatten)]
    api: Api,
}

impl Place {
    /// Calls `/api/KIND/VHOST`, followed by `rest`.
    pub fn call(&self, method: &str, kind: &str, rest: &str, body: &str) -> Result<Value> {
        let path = format!("/api/{kind}{}{rest}", segment(&self.vhost));
        self.api.connect()?.call(method, &path, body.as_bytes())
    }
}

/// For a command that prints a list.
#[derive(clap::Args)]
pub struct List {
    /// Print all that the API says of each
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    api: Api,
}

impl List {
    pub fn fetch(&self, path: &str) -> Result<Vec<Value>> {
        rows(&self.api.connect()?, path)
    }

    pub fn print(&self, path: &str, columns: &[Column]) -> Result<()> {
        table::print(&self.fetch(path)?, columns, self.json)
    }
}

/// For a list of what virtual hosts hold.
#[derive(clap::Args)]
pub struct VhostList {
    /// Only those in this virtual host
    #[arg(long)]
    pub vhost: Option<String>,
    #[command(flatten)]
    pub list: List,
}

pub fn rows(http: &Http, path: &str) -> Result<Vec<Value>> {
    serde_json::from_value(http.get(path)?).context("the broker did not answer with a list")
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// `name` as one more segment of a path.
pub fn segment(name: &str) -> String {
    format!("/{}", encode(name))
}

/// `path`, narrowed to `vhost` if there is one.
pub fn within(path: &str, vhost: Option<&str>) -> String {
    format!("{path}{}", vhost.map(segment).unwrap_or_default())
}
