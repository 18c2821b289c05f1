//! `troika serve`.

use anyhow::{Context, Result};
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tracing::{info, warn};
use troika_admin::control;
use troika_admin::definitions::Files;
use troika_broker::Broker;
use troika_clients::{bench, bridge};
use troika_config::{Flags, ListenFlags, LogFormat};
use troika_pipelines::Pipelines;
use troika_transport::Server;

use crate::console::say;
use crate::listeners::Listeners;
use crate::{allocator, data_dir, logins, token_keys};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    listen: ListenFlags,
}

pub fn run(args: Args) -> Result<()> {
    let mut settings = super::configure(&args.flags)?;
    args.listen.apply(&mut settings);
    if let Err(error) = bench::raise_open_file_limit() {
        warn!("{error:#}");
    }

    let runtime = Runtime::new().context("cannot start threads")?;
    let context = runtime.enter();
    // From here on, a signal waits for recovery to finish and then takes the clean way out.
    let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let listeners = Listeners::bind(&settings)?;
    let broker = data_dir::open(settings)?;
    allocator::release();

    let outcome = runtime.block_on(serve(&broker, listeners, signals));
    broker.stop();
    drop(context);
    // A name lookup that hangs must not hold the exit up.
    runtime.shutdown_background();
    outcome
}

async fn serve(broker: &Broker, listeners: Listeners, signals: [Signal; 2]) -> Result<()> {
    let settings = broker.settings();
    let files = Files::read(&settings.import).map_err(anyhow::Error::msg)?;
    bridge::check(settings)?;
    broker.apply_settings().await.context("settings")?;
    logins::prepare(broker, listeners.are_on_loopback()).await?;
    // Imported users must not keep the first administrator from being made.
    let imported = files.import(broker).await.map_err(anyhow::Error::msg).context("import")?;
    // Last, since a bridge may be in a declared or imported virtual host.
    let bridges = bridge::start(broker).await?;

    let mut tasks = JoinSet::new();
    token_keys::start(broker, &mut tasks).await?;
    tasks.spawn(allocator::keep_releasing());
    match control::Socket::bind(&settings.data_dir) {
        Ok(socket) => _ = tasks.spawn(socket.serve(broker.clone())),
        // Some file systems hold no sockets, and a full one no new file. Consumers need neither.
        Err(cause) => warn!("no control socket, so no backups of this run: {cause}"),
    }
    // Nothing that can fail comes after this, so they are always stopped before the core is.
    let pipelines = Pipelines::start(broker).await?;
    imported.import(&pipelines).await;
    let server = Server::new(broker.clone());
    listeners.describe().for_each(|line| announce(line, settings.log_format));
    listeners.serve(&server, broker, &pipelines);
    announce(format!("troika {} is ready", env!("CARGO_PKG_VERSION")), settings.log_format);

    let [mut terminate, mut interrupt] = signals;
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    info!("shutting down");
    tasks.shutdown().await;
    drop(bridges);
    pipelines.stop().await;
    server.shut_down().await;
    Ok(())
}

/// A broker whose output goes to a full disk must still start, so that consumers can empty it.
fn announce(line: String, format: LogFormat) {
    // Whatever collects JSON takes both streams, and wants nothing else in them.
    if format == LogFormat::Json {
        info!("{line}");
    } else if let Err(error) = say(line) {
        warn!("{error:#}");
    }
}
