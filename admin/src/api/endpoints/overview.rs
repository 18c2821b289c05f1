//! The broker as a whole: now, and over the last minutes.

use axum::extract::{Path, Query};
use rustix::process::{Resource, getrlimit};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::task::block_in_place;
use troika_broker::{Loss, Meter, SAMPLE_INTERVAL_MS, Sample, Step, Syncs, Totals};

use super::{NODE, health};
use crate::api::json::{message_stats, ok, put_metered};
use crate::api::request::Listing;
use crate::api::{Caller, Error, Reply};

/// The release of RabbitMQ whose API this follows. Tools choose their requests by it.
const RABBITMQ_VERSION: &str = "4.2.0";

/// Two samples in a row.
struct Interval<'a>(&'a Sample, &'a Sample);

impl<'a> Interval<'a> {
    fn last(history: &'a [Sample]) -> Option<Self> {
        history.last_chunk().map(|[earlier, later]| Self(earlier, later))
    }

    fn elapsed_ms(&self) -> u64 {
        self.1.status.uptime_ms - self.0.status.uptime_ms
    }

    fn rate(&self, count: impl Fn(&Sample) -> u64) -> f64 {
        (count(self.1) as f64 - count(self.0) as f64) * 1e3 / self.elapsed_ms().max(1) as f64
    }

    fn step_rate(&self, step: Step) -> f64 {
        self.rate(|sample| sample.status.counters.steps[step])
    }

    fn sync_ms(&self) -> Option<f64> {
        mean_ms(&self.0.status.counters.syncs, &self.1.status.counters.syncs)
    }
}

fn mean_ms(earlier: &Syncs, later: &Syncs) -> Option<f64> {
    let count = later.count - earlier.count;
    (count > 0).then(|| (later.time - earlier.time).as_secs_f64() * 1e3 / count as f64)
}

pub async fn overview(caller: Caller) -> Reply {
    let broker = caller.broker();
    let visible =
        block_in_place(|| broker.totals()).into_iter().filter(|(name, _)| caller.sees(name));
    let totals: Totals = visible.map(|(_, totals)| totals).sum();
    let (now, history) = (Sample { status: broker.status(), totals }, broker.history(2));
    // Rates are of the whole broker, which not everyone may see.
    let interval = Interval::last(&history).filter(|_| caller.is_monitor());
    let put = |object: &mut Json, name: &str, count: fn(&Sample) -> u64| {
        put_metered(object, name, count(&now), interval.as_ref().map_or(0.0, |it| it.rate(count)));
    };
    let mut queue_totals = json!({});
    put(&mut queue_totals, "messages", |sample| sample.totals.ready + sample.totals.unacked);
    put(&mut queue_totals, "messages_ready", |sample| sample.totals.ready);
    put(&mut queue_totals, "messages_unacknowledged", |sample| sample.totals.unacked);
    let listeners = caller.api.listeners.iter().map(|(name, address)| {
        let (protocol, ip, port) = (name.to_string(), address.ip().to_string(), address.port());
        json!({ "node": *NODE, "protocol": protocol, "ip_address": ip, "port": port })
    });
    let mut overview = json!({
        "product_name": "Troika",
        "product_version": env!("CARGO_PKG_VERSION"),
        "rabbitmq_version": RABBITMQ_VERSION,
        "management_version": RABBITMQ_VERSION,
        "cluster_name": *NODE,
        "node": *NODE,
        "object_totals": {
            "connections": totals.connections,
            "channels": totals.channels,
            "consumers": totals.consumers,
            "exchanges": totals.exchanges,
            "queues": totals.queues,
            "sessions": totals.sessions,
            "retained": totals.retained,
        },
        "queue_totals": queue_totals,
        "listeners": listeners.collect::<Json>(),
        "alarms": health::alarm_names(&now.status),
        "message_stats": {},
        "drops": {},
        "refusals": {},
    });
    if caller.is_monitor() {
        let (counters, mut meter) = (now.status.counters, Meter::default());
        for &step in Step::ALL {
            meter.counts[step] = counters.steps[step];
            meter.rates[step] = interval.as_ref().map_or(0.0, |interval| interval.step_rate(step));
        }
        let mut stats = message_stats(&meter);
        put(&mut stats, "return_unroutable", |sample| sample.status.counters.returned);
        put(&mut stats, "drop_unroutable", |sample| {
            sample.status.counters.losses[Loss::Unroutable]
        });
        overview["message_stats"] = stats;
        overview["drops"] = counters.losses.labelled().collect();
        overview["refusals"] = counters.refusals.labelled().collect();
        overview["dead_lettered"] = counters.dead_lettered.into();
    }
    ok(overview)
}

fn describe_node(caller: &Caller) -> Json {
    let (broker, status) = (caller.broker(), caller.broker().status());
    let syncs = status.counters.syncs;
    json!({
        "name": *NODE,
        "type": "disc",
        "running": true,
        "partitions": [],
        "os_pid": std::process::id().to_string(),
        "uptime": status.uptime_ms,
        "processors": std::thread::available_parallelism().ok(),
        "mem_used": status.memory_bytes,
        "mem_limit": status.memory_limit_bytes,
        "mem_alarm": status.is_short_of_memory,
        "disk_free": status.free_disk_bytes,
        "disk_free_limit": broker.settings().limits.free_disk_bytes,
        "disk_free_alarm": status.is_short_of_disk,
        "fd_used": std::fs::read_dir("/dev/fd").map(Iterator::count).ok(),
        "fd_total": getrlimit(Resource::Nofile).current,
        "sockets_used": broker.totals().iter().map(|(_, totals)| totals.connections).sum::<u64>(),
        "io_sync_count": syncs.count,
        "io_sync_avg_time": mean_ms(&Syncs::default(), &syncs).unwrap_or(0.0),
    })
}

fn require_node(caller: &Caller, name: &str) -> Result<(), Error> {
    caller.require_monitor()?;
    if name == *NODE { Ok(()) } else { Err(Error::missing("node", name)) }
}

pub async fn nodes(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    caller.require_monitor()?;
    listing.reply(&caller, || vec![describe_node(&caller)]).await
}

pub async fn node(caller: Caller, Path(name): Path<String>) -> Reply {
    require_node(&caller, &name)?;
    ok(block_in_place(|| describe_node(&caller)))
}

pub async fn node_memory(caller: Caller, Path(name): Path<String>) -> Reply {
    require_node(&caller, &name)?;
    let total = json!({ "rss": caller.broker().status().memory_bytes });
    ok(json!({ "memory": { "strategy": "rss", "total": total } }))
}

/// Telegraf asks for these by default, and takes a 404 for a failure.
pub async fn federation_links(caller: Caller) -> Reply {
    caller.require_monitor()?;
    ok(json!([]))
}

#[derive(Deserialize)]
pub struct Since {
    #[serde(default)]
    since: u64,
}

pub async fn history(caller: Caller, Query(Since { since }): Query<Since>) -> Reply {
    caller.require_monitor()?;
    let history = caller.broker().history(usize::MAX);
    let samples = history.windows(2).filter(|pair| pair[1].status.time > since).map(|pair| {
        let (interval, Sample { status, totals }) = (Interval(&pair[0], &pair[1]), &pair[1]);
        json!({
            "time": status.time,
            "publish_rate": interval.step_rate(Step::Published),
            "deliver_rate": interval.step_rate(Step::Delivered),
            "ack_rate": interval.step_rate(Step::Acknowledged),
            "drop_rate": interval.step_rate(Step::Dropped),
            "messages_ready": totals.ready,
            "messages_unacknowledged": totals.unacked,
            "connections": totals.connections,
            "sync_rate": interval.rate(|sample| sample.status.counters.syncs.count),
            "sync_ms": interval.sync_ms(),
            "mem_used": status.memory_bytes,
            "mem_limit": status.memory_limit_bytes,
            "disk_free": status.free_disk_bytes,
        })
    });
    ok(json!({ "interval_ms": SAMPLE_INTERVAL_MS, "samples": samples.collect::<Json>() }))
}

pub async fn metrics(caller: Caller) -> Reply {
    caller.require_monitor()?;
    Ok(caller.api.scrape().await)
}
