//! Bridges to other MQTT brokers.
//!
//! A bridge owns no message. What goes out waits in a durable queue and is acknowledged there only
//! after the remote's PUBACK; what comes in is acknowledged to the remote only after the core's
//! reply. So a link may fail at any moment, and all its state goes with it.

mod dial;
mod inbound;
mod link;
mod local;
mod outbound;
mod properties;
mod routes;
mod wire;

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::task::JoinSet;
use tracing::{debug, warn};
use troika_broker::Broker;
use troika_config::Settings;

use dial::Dialer;
use routes::Routes;

use crate::codec::mqtt as packets;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// Keeps the names of its queues well within AMQP's 255 bytes.
const MAX_NAME_BYTES: usize = 64;

/// The bridges in the settings. They run until this is dropped.
#[must_use]
pub struct Bridges {
    _tasks: JoinSet<Infallible>,
}

/// Returns once every bridge is buffering, without waiting for any remote broker.
pub async fn start(broker: &Broker) -> Result<Bridges> {
    let (prepared, mut tasks) = (prepare_all(broker.settings())?, JoinSet::new());
    for (settings, (routes, dialer)) in broker.settings().bridges.iter().cloned().zip(prepared) {
        let label = format!("bridge.{}", settings.name);
        let bridge = Bridge { broker: broker.clone(), settings, routes, dialer, label };
        outbound::set_up(&bridge).await.with_context(|| format!("bridge {:?}", bridge.name()))?;
        tasks.spawn(bridge.keep_linked());
    }
    Ok(Bridges { _tasks: tasks })
}

/// Finds what [`start`] would refuse in the settings.
pub fn check(settings: &Settings) -> Result<()> {
    prepare_all(settings).map(drop)
}

fn prepare_all(settings: &Settings) -> Result<Vec<(Routes, Dialer)>> {
    let mut names = HashSet::new();
    let prepared = settings.bridges.iter().map(|settings| {
        let name = &settings.name;
        ensure!(names.insert(name), "two bridges are named {name:?}");
        prepare(settings).with_context(|| format!("bridge {name:?}"))
    });
    prepared.collect()
}

fn prepare(settings: &troika_config::Bridge) -> Result<(Routes, Dialer)> {
    let troika_config::Bridge { name, client_id, user, password, .. } = settings;
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    ensure!(
        plain && (1..=MAX_NAME_BYTES).contains(&name.len()),
        "name must be 1 to {MAX_NAME_BYTES} letters, digits, '-' or '_'"
    );
    ensure!(password.is_none() || user.is_some(), "password needs a user");
    for (key, text) in [
        ("client_id", Some(&**client_id)),
        ("user", user.as_deref()),
        ("password", password.as_deref()),
    ] {
        let fits = text.is_none_or(|text| !text.is_empty() && packets::is_string(text));
        ensure!(fits, "{key} must have from 1 to 65535 bytes, and no NUL");
    }
    Ok((Routes::new(&settings.topics)?, Dialer::new(settings)?))
}

struct Bridge {
    broker: Broker,
    settings: troika_config::Bridge,
    routes: Routes,
    dialer: Dialer,
    /// The name of its queue, and its mark on the messages that must not go back out.
    label: String,
}

impl Bridge {
    fn name(&self) -> &str {
        &self.settings.name
    }

    async fn keep_linked(self) -> Infallible {
        let (mut retry, mut last_cause) = (FIRST_RETRY, String::new());
        loop {
            let mut linked_at = None::<Instant>;
            let Err(error) = link::run(&self, &mut linked_at).await;
            let cause = format!("{error:#}");
            // A link that fails as soon as it is up must back off too.
            if linked_at.is_some_and(|linked_at| linked_at.elapsed() > LONGEST_RETRY) {
                retry = FIRST_RETRY;
            }
            if linked_at.is_some() || cause != last_cause {
                warn!("bridge {} is down: {cause}", self.name());
            } else {
                debug!("bridge {} is still down: {cause}", self.name());
            }
            // Sites that lost the same remote should not all return at once.
            tokio::time::sleep(retry.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            (retry, last_cause) = (LONGEST_RETRY.min(retry * 2), cause);
        }
    }
}
