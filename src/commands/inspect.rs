//! `troika health`, `status`, `queues` and `clients`.

use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{HumanBytes, HumanDuration};
use serde_json::{Value, json};
use troika_clients::remote::{Http, encode};

use super::remote::Api;
use crate::console::{self, say};
use crate::table::{self, Column, cell};

const QUEUE_COLUMNS: &[Column] = &[
    ("VHOST", "/vhost"),
    ("NAME", "/name"),
    ("READY", "/messages_ready"),
    ("UNACKED", "/messages_unacknowledged"),
    ("CONSUMERS", "/consumers"),
    ("IN/S", "/message_stats/publish_details/rate"),
    ("OUT/S", "/message_stats/deliver_get_details/rate"),
];
const CLIENT_COLUMNS: &[Column] = &[
    ("PROTOCOL", "/protocol"),
    ("CLIENT ID", "/client_id"),
    ("USER", "/user"),
    ("VHOST", "/vhost"),
    ("HOST", "/peer_host"),
    ("PORT", "/peer_port"),
];

#[derive(clap::Args)]
pub struct StatusArgs {
    /// Print the API's overview, with its nodes
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    api: Api,
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// Only those whose name holds this text, in any letter case
    text: Option<String>,
    /// Only those in this virtual host
    #[arg(long)]
    vhost: Option<String>,
    /// Print all that the API says of each
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    api: Api,
}

#[derive(clap::Args)]
pub struct QueuesArgs {
    /// MQTT sessions, share groups and STOMP subscriptions too
    #[arg(short, long)]
    all: bool,
    /// Print only the names, one a line
    #[arg(long, conflicts_with = "json")]
    names: bool,
    #[command(flatten)]
    list: ListArgs,
}

#[derive(clap::Args)]
pub struct ClientsArgs {
    /// Those that left or were refused, newest first, and why
    #[arg(long)]
    gone: bool,
    #[command(flatten)]
    list: ListArgs,
}

pub fn health(api: &Api) -> Result<()> {
    api.connect_to_probes()?.probe("/healthz")?;
    say("ok")
}

pub fn status(args: &StatusArgs) -> Result<()> {
    let http = args.api.connect()?;
    let status =
        json!({ "overview": http.get("/api/overview")?, "nodes": http.get("/api/nodes")? });
    if args.json {
        return say(status);
    }
    let (overview, node) = (&status["overview"], &status["nodes"][0]);
    let at = |pointer: &str| cell(overview.pointer(pointer).unwrap_or(&Value::Null));
    let rate = |name| at(&format!("/message_stats/{name}_details/rate"));
    let bytes = |name| HumanBytes(node[name].as_u64().unwrap_or_default());
    let uptime = HumanDuration(Duration::from_millis(node["uptime"].as_u64().unwrap_or_default()));
    let listeners = overview["listeners"].as_array().into_iter().flatten();
    let listeners = listeners.map(|listener| {
        let [name, ip, port] = ["protocol", "ip_address", "port"].map(|key| cell(&listener[key]));
        if ip.contains(':') {
            format!("{name} [{ip}]:{port}")
        } else {
            format!("{name} {ip}:{port}")
        }
    });
    let (ready, unacked) =
        (at("/queue_totals/messages_ready"), at("/queue_totals/messages_unacknowledged"));
    let lines = [
        ("Broker", format!("{} {}, up {uptime}", at("/product_name"), at("/product_version"))),
        ("Listeners", listeners.collect::<Vec<_>>().join(", ")),
        ("Objects", counts(&overview["object_totals"])),
        ("Messages", format!("{ready} ready, {unacked} unacknowledged")),
        ("Per second", format!("{} in, {} out", rate("publish"), rate("deliver_get"))),
        ("Dropped", counts(&overview["drops"])),
        ("Refused", counts(&overview["refusals"])),
        ("Memory", format!("{} of {}", bytes("mem_used"), bytes("mem_limit"))),
        ("Disk", format!("{} free", bytes("disk_free"))),
        ("Alarms", at("/alarms")),
    ];
    say(lines.map(|(name, text)| format!("{name:<12}{text}\n")).concat())
}

/// Those that are not zero.
fn counts(object: &Value) -> String {
    let counts = object.as_object().into_iter().flatten().filter(|(_, count)| **count != 0);
    cell(&counts.map(|(name, count)| format!("{} {count}", name.replace('_', " "))).collect())
}

pub fn queues(args: &QueuesArgs) -> Result<()> {
    let (query, kind): (_, &[Column]) =
        if args.all { ("kind=all", &[("KIND", "/kind")]) } else { ("", &[]) };
    let rows = args.list.fetch(|vhost| format!("/api/queues{vhost}?{query}"))?;
    if args.names {
        return rows.iter().try_for_each(|row| console::list(cell(&row["name"])));
    }
    table::print(&rows, &[kind, QUEUE_COLUMNS].concat(), args.list.json)
}

pub fn clients(args: &ClientsArgs) -> Result<()> {
    let rows = args.list.fetch(|vhost| match vhost {
        _ if args.gone => format!("/api/disconnections{vhost}?"),
        "" => "/api/connections?".into(),
        _ => format!("/api/vhosts{vhost}/connections?"),
    })?;
    let last: &[Column] = match args.gone {
        true => &[("REASON", "/reason")],
        false => &[("CONSUMERS", "/consumers"), ("STATE", "/state")],
    };
    table::print(&rows, &[CLIENT_COLUMNS, last].concat(), args.list.json)
}

impl ListArgs {
    /// `path` is given the virtual host as a further segment, or nothing.
    fn fetch(&self, path: impl FnOnce(&str) -> String) -> Result<Vec<Value>> {
        let vhost = self.vhost.as_ref().map(|vhost| format!("/{}", encode(vhost)));
        let filter = self.text.as_ref().map(|text| format!("&name={}", encode(text)));
        list(
            &self.api.connect()?,
            &(path(&vhost.unwrap_or_default()) + &filter.unwrap_or_default()),
        )
    }
}

pub fn list(http: &Http, path: &str) -> Result<Vec<Value>> {
    serde_json::from_value(http.get(path)?).context("the broker did not answer with a list")
}
