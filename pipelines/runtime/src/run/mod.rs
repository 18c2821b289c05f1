//! One pipeline at work.

mod commit;
mod outbox;
mod output;
mod spaces;
mod topology;
mod trail;
mod worker;

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use minicbor::{Decode, Encode};
use parking_lot::Mutex;
use tracing::{info, warn};
use troika_broker::{Connection, Identity};
use troika_query::{Host, Page, Query, Rejection, Running};

pub(crate) use self::spaces::{Spaces, store};
pub(crate) use self::topology::{check_output, input_queue, provision, remove_input_queue};
pub(crate) use self::worker::work;
use crate::endpoint::Endpoint;
use crate::{Actor, Definition, Error, Progress, Status};

/// What is stored of a pipeline.
#[derive(Clone, Debug, Encode, Decode)]
#[rustfmt::skip]
pub(crate) struct Record {
    #[n(0)] pub definition: Definition,
    #[n(1)] pub creator: Identity,
    #[n(2)] pub is_declared: bool,
    /// That of the statement that its stored state is from.
    #[n(3)] pub fingerprint: u64,
}

pub(crate) struct Pipeline {
    pub name: String,
    pub record: Record,
    pub query: Query,
    pub error_topic: String,
    pub endpoint: Option<Endpoint>,
    /// It goes on to the pipeline that replaces this one.
    pub progress: Arc<Mutex<Progress>>,
    /// While it runs. Its task holds the lock for a slice of work, and never across an `await`.
    pub engine: Mutex<Option<Running>>,
    live: Mutex<Live>,
}

#[derive(Default)]
struct Live {
    connection: Option<Arc<Connection>>,
    parked_rows: usize,
    /// A hold-up that comes and goes is logged once.
    last_logged: Option<String>,
}

impl Pipeline {
    pub fn new(name: String, record: Record, query: Query, endpoint: Option<Endpoint>) -> Self {
        let usual = || format!("pipelines/{name}/errors");
        let error_topic = record.definition.error_topic.clone().unwrap_or_else(usual);
        let (progress, engine, live) = Default::default();
        Self { name, record, query, error_topic, endpoint, progress, engine, live }
    }

    pub fn check_commands(&self, actor: &Actor) -> Result<(), Error> {
        if actor.commands(&self.record.creator) {
            return Ok(());
        }
        let creator = self.record.creator.name().unwrap_or_default().escape_debug();
        Err(Error::Forbidden(format!("this is for its creator '{creator}', or an administrator")))
    }

    /// `None` while it has no consumer.
    pub fn lag(&self) -> Option<u64> {
        let live = self.live.lock();
        Some(live.connection.as_ref()?.lag() + live.parked_rows as u64)
    }

    /// The current rows of one key, or with no `key` of the first `limit` keys. It blocks.
    pub fn values(&self, key: &[String], limit: usize) -> Result<Page, Error> {
        let names = self.query.key_names();
        if !key.is_empty() && key.len() != names.len() {
            let names = names.join(", ");
            return Err(Error::Invalid(format!("give no key, or one key for each of: {names}")));
        }
        let connection = self.live.lock().connection.clone();
        let engine = self.engine.lock();
        let (Some(running), Some(connection)) = (&*engine, &connection) else {
            return Err(Error::Unavailable(format!("pipeline '{}' is not running", self.name)));
        };
        let (key, host) = (Vec::from_iter(key.iter().map(String::as_str)), &Reader(connection));
        let page =
            if key.is_empty() { running.list(0, limit, host) } else { running.current(&key, host) };
        page.map_err(|overwork| Error::Invalid(overwork.to_string()))
    }

    pub fn set_status(&self, vhost: &str, status: Status) {
        let before = std::mem::replace(&mut self.progress.lock().status, status.clone());
        let (name, last_logged) = (&self.name, &mut self.live.lock().last_logged);
        match (before, status) {
            (_, Status::Waiting(why) | Status::Failing(why))
                if last_logged.as_ref() != Some(&why) =>
            {
                warn!(vhost, "pipeline {name} is held up: {}", last_logged.insert(why));
            }
            (Status::Failing(_), Status::Running) => info!(vhost, "pipeline {name} runs again"),
            _ => {}
        }
    }
}

/// A host for questions, which emit nothing.
struct Reader<'a>(&'a Connection);

impl Host for Reader<'_> {
    fn emit(&mut self, _: &str, _: &[u8]) {}

    fn reject(&mut self, _: Rejection<'_>) {}

    fn retained(&self, topic: &str) -> Option<Vec<u8>> {
        retained(self.0, topic)
    }
}

/// A value that may not be read is as one that is not there.
pub(crate) fn retained(connection: &Connection, topic: &str) -> Option<Vec<u8>> {
    Some(connection.retained(topic).ok()??.body().to_vec())
}

pub(crate) fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// Pauses that double, up to a longest.
pub(crate) struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self { next: first, longest }
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next).await;
        self.next = self.longest.min(2 * self.next);
    }
}
