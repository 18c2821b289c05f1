//! Metrics in Prometheus's text format. A scrape reads counts that the core keeps anyway, and no
//! client can make it longer: every label has a fixed set of values, but for the longest queues and
//! the pipelines, which have a limit.

use std::cmp::Reverse;
use std::fmt::{Display, Write};

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use troika_broker::{Broker, Counters, QueueName, QueueView, Status, Step, Syncs, Totals};
use troika_pipelines::{PipelineView, Pipelines};

/// How many queues have series of their own.
const LONGEST_QUEUES: usize = 100;

pub(crate) fn scrape(broker: &Broker, pipelines: &Pipelines) -> Response {
    let mut page = Page::default();
    tokio::task::block_in_place(|| {
        let status = broker.status();
        page.messages(&status.counters, status.inexpressible);
        page.machine(&status, broker.settings().limits.free_disk_bytes);
        page.syncs(&status.counters.syncs);
        page.totals(&broker.totals().into_iter().map(|(_, totals)| totals).sum());
        page.queues(broker.queues(None));
        page.pipelines(&pipelines.list(None));
    });
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.0).into_response()
}

#[derive(Default)]
struct Page(String);

impl Page {
    /// Starts a family. Names that end in `_total` are counters.
    fn family(&mut self, name: &str, help: &str) {
        self.typed(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
    }

    fn typed(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.0, "# HELP troika_{name} {help}\n# TYPE troika_{name} {kind}");
    }

    fn sample(&mut self, name: &str, labels: &[(&str, &str)], value: impl Display) {
        let escape =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let pairs = labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escape(text)));
        let _ = match pairs.collect::<Vec<_>>().join(",") {
            pairs if pairs.is_empty() => writeln!(self.0, "troika_{name} {value}"),
            pairs => writeln!(self.0, "troika_{name}{{{pairs}}} {value}"),
        };
    }

    fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help);
        self.sample(name, &[], value);
    }

    fn by<'a>(
        &mut self,
        label: &str,
        name: &str,
        help: &str,
        values: impl IntoIterator<Item = (&'a str, u64)>,
    ) {
        self.family(name, help);
        values.into_iter().for_each(|(text, value)| self.sample(name, &[(label, text)], value));
    }

    #[rustfmt::skip]
    fn messages(&mut self, counters: &Counters, inexpressible: u64) {
        let steps = counters.steps;
        self.one("messages_published_total", "Messages taken from publishers.", steps[Step::Published]);
        self.one("messages_delivered_total", "Deliveries to consumers.", steps[Step::Delivered]);
        self.one("messages_redelivered_total", "Deliveries that may be repeats.", steps[Step::Redelivered]);
        self.one("messages_acknowledged_total", "Deliveries that were acknowledged.", steps[Step::Acknowledged]);
        self.one("messages_requeued_total", "Deliveries that went back to their queues.", counters.requeued);
        self.one("messages_returned_total", "Unroutable messages given back to publishers.", counters.returned);
        self.one("messages_dead_lettered_total", "Messages sent to dead-letter exchanges.", counters.dead_lettered);
        self.one("messages_inexpressible_total", "Deliveries that a protocol could not carry whole.", inexpressible);
        self.by("reason", "messages_dropped_total", "Messages that went unconsumed.", counters.losses.labelled());
        self.one("published_bytes_total", "Bodies taken from publishers.", counters.published_bytes);
        self.one("delivered_bytes_total", "Bodies delivered to consumers.", counters.delivered_bytes);
        self.by("reason", "refusals_total", "Logins and commands that were refused.", counters.refusals.labelled());
        self.one("logins_total", "Connections that logged in.", counters.logins);
        self.by("reason", "disconnections_total", "Connections that ended.", counters.partings.labelled());
    }

    #[rustfmt::skip]
    fn machine(&mut self, status: &Status, disk_limit_bytes: u64) {
        let alarms = [("memory", status.is_short_of_memory.into()), ("disk", status.is_short_of_disk.into())];
        self.by("version", "build_info", "Always 1.", [(env!("CARGO_PKG_VERSION"), 1)]);
        self.one("uptime_seconds", "Time since the start.", status.uptime_ms as f64 / 1e3);
        self.one("memory_bytes", "Resident memory.", status.memory_bytes);
        self.one("memory_limit_bytes", "Publishers are held back above this.", status.memory_limit_bytes);
        self.one("disk_free_bytes", "Free space under the data directory.", status.free_disk_bytes);
        self.one("disk_free_limit_bytes", "Publishers are held back as free space nears this.", disk_limit_bytes);
        self.by("resource", "alarm", "1 while the resource is past its limit.", alarms);
        self.one("network_received_bytes_total", "Read from clients.", status.traffic_bytes.0);
        self.one("network_sent_bytes_total", "Written to clients.", status.traffic_bytes.1);
    }

    fn syncs(&mut self, syncs: &Syncs) {
        self.typed("sync_seconds", "histogram", "How long the journal's syncs took.");
        let bounds = syncs.buckets().map(|(bound, count)| (bound.as_secs_f64().to_string(), count));
        for (bound, count) in bounds.chain([("+Inf".into(), syncs.count)]) {
            self.sample("sync_seconds_bucket", &[("le", &bound)], count);
        }
        self.sample("sync_seconds_sum", &[], syncs.time.as_secs_f64());
        self.sample("sync_seconds_count", &[], syncs.count);
    }

    #[rustfmt::skip]
    fn totals(&mut self, totals: &Totals) {
        self.one("connections", "Open connections.", totals.connections);
        self.one("connections_blocked", "Connections whose publishes are held back.", totals.blocked_connections);
        self.one("consumers", "Consumers, those of sessions included.", totals.consumers);
        self.one("queues", "Queues with public names.", totals.queues);
        self.one("sessions", "MQTT sessions, connected or not.", totals.sessions);
        self.one("messages_retained", "Retained messages.", totals.retained);
        self.one("messages_ready", "Messages that wait in any queue or session.", totals.ready);
        self.one("messages_unacknowledged", "Deliveries that await acknowledgement.", totals.unacked);
        self.one("backlog_bytes", "Bodies of the ready and the unacknowledged messages.", totals.body_bytes);
    }

    #[rustfmt::skip]
    fn pipelines(&mut self, all: &[PipelineView]) {
        let mut each = |family, help, value: fn(&PipelineView) -> u64| {
            self.family(family, help);
            for view in all {
                self.sample(family, &[("vhost", &view.vhost), ("pipeline", &view.name)], value(view));
            }
        };
        each("pipeline_messages_in_total", "Messages that a pipeline took.", |it| it.progress.messages_in);
        each("pipeline_messages_out_total", "Rows that its sink took.", |it| it.progress.messages_out);
        each("pipeline_errors_total", "Messages and rows that it could not use.", |it| it.progress.errors);
        each("pipeline_lag", "Messages and rows that wait for it.", |it| it.lag);
        each("pipeline_state_bytes", "Its windows and aggregates.", |it| it.progress.state_bytes as u64);
        each("pipeline_running", "0 while it waits or fails.", |it| it.progress.status.reason().is_none().into());
    }

    /// Only queues that last, since each name that comes and goes would be a series for good.
    fn queues(&mut self, all: Vec<QueueView>) {
        let mut lasting: Vec<_> = (all.iter().filter(|queue| queue.durable && !queue.auto_delete))
            .filter_map(|queue| match &queue.name {
                QueueName::Public(name) => Some((name, queue)),
                _ => None,
            })
            .collect();
        lasting.sort_by_key(|&(name, queue)| (Reverse(queue.ready + queue.unacked), name));
        lasting.truncate(LONGEST_QUEUES);
        let mut each = |family, help, value: fn(&QueueView) -> u64| {
            self.family(family, help);
            for (name, queue) in &lasting {
                self.sample(family, &[("vhost", &queue.vhost), ("queue", name)], value(queue));
            }
        };
        each("queue_messages_ready", "Of the longest durable queues.", |queue| queue.ready);
        each("queue_messages_unacknowledged", "Of the same queues.", |queue| queue.unacked);
        each("queue_consumers", "Of the same queues.", |queue| queue.consumers as u64);
    }
}
