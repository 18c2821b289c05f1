//! `troika health`, `status`, `queues` and `clients`.

use std::time::Duration;

use anyhow::Result;
use indicatif::{HumanBytes, HumanDuration};
use serde_json::{Value, json};
use troika_clients::remote::encode;

use super::api::{Api, VhostList, items, segment, within};
use crate::console::{self, say};
use crate::table::{Column, cell};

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
struct Search {
    /// Only those whose name holds this text, in any letter case
    text: Option<String>,
    #[command(flatten)]
    scope: VhostList,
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
    search: Search,
}

#[derive(clap::Args)]
pub struct ClientsArgs {
    /// Those that left or were refused, newest first, and why
    #[arg(long)]
    gone: bool,
    #[command(flatten)]
    search: Search,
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
    let listeners = items(&overview["listeners"]).map(|listener| {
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

pub fn queues(QueuesArgs { all, names, search }: &QueuesArgs) -> Result<()> {
    let VhostList { vhost, list } = &search.scope;
    let (query, kind): (_, &[Column]) =
        if *all { ("&kind=all", &[("KIND", "/kind")]) } else { ("", &[]) };
    let path = within("/api/queues", vhost.as_deref()) + &search.query() + query;
    if *names {
        return list.fetch(&path)?.iter().try_for_each(|row| console::list(cell(&row["name"])));
    }
    list.print(&path, &[kind, QUEUE_COLUMNS].concat())
}

pub fn clients(ClientsArgs { gone, search }: &ClientsArgs) -> Result<()> {
    let VhostList { vhost, list } = &search.scope;
    let path = match vhost {
        _ if *gone => within("/api/disconnections", vhost.as_deref()),
        Some(vhost) => format!("/api/vhosts{}/connections", segment(vhost)),
        None => "/api/connections".into(),
    };
    let last: &[Column] = match gone {
        true => &[("REASON", "/reason")],
        false => &[("CONSUMERS", "/consumers"), ("STATE", "/state")],
    };
    list.print(&(path + &search.query()), &[CLIENT_COLUMNS, last].concat())
}

impl Search {
    fn query(&self) -> String {
        self.text.as_ref().map_or("?".into(), |text| format!("?name={}", encode(text)))
    }
}
