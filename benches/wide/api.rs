//! The row of the HTTP API: what the dashboard's pages poll, while messages flow.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use troika_bench_support::sample_during;

use crate::figure::Figure;
use crate::trial::Trial;

/// As from some fifty open pages. At a set pace, a broker is not punished for answering sooner.
const REQUEST_INTERVAL: Duration = Duration::from_millis(20);
const COLUMNS: &str = "kind=all&columns=name,vhost,kind,type,messages,messages_ready,\
                       messages_unacknowledged,consumers,message_stats";
const TRAFFIC: &str = "amqp-durable";

/// Only the calls that RabbitMQ has too. It leaves its queues behind.
pub fn measure(trial: &Trial) -> Result<Vec<Figure>> {
    let api = trial.server.api()?;
    let queue = |number| {
        let name = format!("idle-{number}");
        json!({ "name": name, "vhost": "/", "durable": true, "auto_delete": false, "arguments": {} })
    };
    let queues: Vec<_> = (0..trial.size).map(queue).collect();
    api.call("POST", "/api/definitions", json!({ "queues": queues }).to_string().as_bytes())?;

    // Each with a field that its answer must have, and the least that it can be if it is a count.
    let longest = format!("queues?{COLUMNS}&sort=messages&sort_reverse=true&page=1&page_size=5");
    let calls = [
        ("overview", "/object_totals/queues", trial.size),
        (&longest, "/total_count", trial.size),
        (&format!("queues?{COLUMNS}&page=1&page_size=50"), "/item_count", trial.size.min(50)),
        ("connections?page=1&page_size=50", "/total_count", 0),
        ("queues/%2F/idle-0", "/name", 0),
    ];
    let mut turns = calls.iter().cycle();
    let poll = || {
        let &(call, field, least) = turns.next().expect("a cycle has no end");
        let started = Instant::now();
        let answer = api.get(&format!("/api/{call}")).with_context(|| call.to_owned())?;
        let seconds = started.elapsed().as_secs_f64();
        let found = answer.pointer(field).with_context(|| format!("{call} has no {field}"))?;
        ensure!(found.as_u64().unwrap_or(0) >= least, "{call} has {found} for {field}");
        Ok(seconds)
    };
    // A broker's first run is slower, which would flatter the share.
    trial.timed(TRAFFIC)?;
    let alone = trial.timed(TRAFFIC)?.per_second;
    let (polled, times) = sample_during(REQUEST_INTERVAL, poll, || trial.timed(TRAFFIC))?;
    Ok(vec![
        Figure::time("a request", times.iter().sum::<f64>() / times.len() as f64)
            .for_work(trial.size),
        Figure::rate("messages meanwhile", polled.per_second),
        Figure::share("of their rate alone", polled.per_second / alone),
    ])
}
