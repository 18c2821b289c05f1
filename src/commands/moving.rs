//! `troika move`.

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use troika_clients::bench::MqttVersion;
use troika_clients::remote::transfer::{Drained, Queues, copy_retained};
use troika_clients::remote::{Options, Scheme, Url};

use super::remote::Dialing;
use crate::console::printable;
use crate::{progress, table};

/// Mosquitto holds 1,000 messages for a subscriber by default, beyond those in flight.
const SAFE_RETAINED_V3: u64 = 1_000;
const SAFE_RETAINED_V5: u64 = u16::MAX as u64;

#[derive(clap::Args)]
pub struct Args {
    /// The queues to drain; or over MQTT, the filters of the topics to copy [default: #]
    #[arg(value_name = "QUEUE|FILTER")]
    names: Vec<String>,
    /// The old broker: {amqp,mqtt}[s]://[USER:PASSWORD@]HOST[:PORT][/VHOST]
    #[arg(long, value_name = "URL")]
    from: String,
    /// The new one, over the same protocol [default: the local broker, in the same vhost]
    #[arg(long, value_name = "URL")]
    to: Option<String>,
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
    /// The MQTT version to speak
    #[arg(long, value_name = "VERSION", default_value = "5", help_heading = "Connection")]
    mqtt_version: MqttVersion,
    #[command(flatten)]
    dialing: Dialing,
}

pub fn run(args: &Args) -> Result<()> {
    // The login in the environment is Troika's, so the old broker never gets it.
    let from: Url = args.from.parse().context("--from")?;
    let mut to = args.dialing.locate(args.to.as_deref(), from.scheme).context("--to")?;
    if args.to.is_none() {
        to.path.clone_from(&from.path);
    }
    ensure!(from.scheme == to.scheme, "--from and --to must name the same protocol");
    let place = |url: &Url| (url.address.clone(), url.path.clone().unwrap_or("/".into()));
    ensure!(place(&from) != place(&to), "--from and --to are both {to}");
    let options = args.dialing.options(args.mqtt_version);
    match from.scheme {
        Scheme::Amqp => drain(&Queues { from: &from, to: &to, options: &options }, args),
        Scheme::Mqtt => copy(&from, &to, &options, args),
        _ => bail!("--from takes amqp:// to drain queues, or mqtt:// to copy retained messages"),
    }
}

fn drain(queues: &Queues, args: &Args) -> Result<()> {
    ensure!(!args.names.is_empty(), "name the queues; `troika queues --names` lists them");
    let counts = queues.count(&args.names)?;
    let template = "{msg} {wide_bar} {human_pos}/{human_len} messages, {eta} left";
    let bar = progress::bar(Some(counts.iter().sum()), template)?;
    let mut rows = Vec::new();
    for (queue, count) in args.names.iter().zip(counts) {
        bar.set_message(printable(queue));
        let drained = queues.drain(queue, count, |messages| bar.inc(messages));
        let Drained { moved, left } = drained.with_context(|| {
            format!("stopped in {queue:?} after {} messages; the rest stay", bar.position())
        })?;
        rows.push(json!({ "queue": queue, "moved": moved, "left": left }));
    }
    drop(bar);
    table::print(&rows, &[("QUEUE", "/queue"), ("MOVED", "/moved"), ("LEFT", "/left")], args.json)
}

fn copy(from: &Url, to: &Url, options: &Options, args: &Args) -> Result<()> {
    let everything = ["#".to_owned()];
    let filters = if args.names.is_empty() { &everything } else { &args.names[..] };
    let safe_count = match args.mqtt_version {
        MqttVersion::V3 => SAFE_RETAINED_V3,
        MqttVersion::V5 => SAFE_RETAINED_V5,
    };
    let bar = progress::bar(None, "{spinner} {msg} {human_pos} retained messages")?;
    let (mut rows, mut most) = (Vec::new(), 0);
    for filter in filters {
        bar.set_message(printable(filter));
        let copied = copy_retained(from, to, options, filter, |messages| bar.inc(messages))?;
        most = most.max(copied);
        rows.push(json!({ "filter": filter, "copied": copied }));
    }
    drop(bar);
    table::print(&rows, &[("FILTER", "/filter"), ("COPIED", "/copied")], args.json)?;
    ensure!(
        most < safe_count,
        "the copy may be incomplete: Mosquitto silently drops what a filter gives beyond \
         {safe_count} messages in this version of MQTT; give narrower filters"
    );
    Ok(())
}
