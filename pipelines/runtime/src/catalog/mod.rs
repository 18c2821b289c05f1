//! The pipelines and tables of one virtual host: what is stored of them, and their tasks.

mod changes;
mod declared;
mod graph;
mod rules;
mod tables;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use troika_broker::{Broker, Client, Identity, Refusal, RefusalKind};
use troika_query::{Query, Running, Sink};

pub(crate) use self::declared::Declared;
use self::tables::Kept;
use crate::endpoint::Endpoint;
use crate::link::Link;
use crate::run::{Backoff, Pipeline, input_queue, work};
use crate::{Error, PipelineView, Status};

/// The spaces that list the pipelines and the tables, by name.
const PIPELINES: &str = "pipelines";
const TABLES: &str = "tables";
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

pub(crate) struct Site {
    pub broker: Broker,
    pub vhost: String,
    /// It ends with the virtual host, even if another of that name follows.
    sentinel: Link,
    endpoints: BTreeMap<String, Endpoint>,
    pipelines: Mutex<BTreeMap<String, Arc<Pipeline>>>,
    tables: Mutex<BTreeMap<String, Kept>>,
    /// Locked for the whole of a change, so that changes come one at a time.
    tasks: tokio::sync::Mutex<Tasks>,
}

type Tasks = BTreeMap<String, JoinHandle<()>>;

fn own_identity() -> Identity {
    Identity::Broker(PIPELINES.into())
}

impl Site {
    /// An empty one.
    pub async fn new(
        broker: &Broker,
        vhost: &str,
        endpoints: BTreeMap<String, Endpoint>,
    ) -> Result<Self, Refusal> {
        let sentinel = Link::open(broker, own_identity(), vhost).await?;
        let (pipelines, tables, tasks) = Default::default();
        let (broker, vhost) = (broker.clone(), vhost.into());
        Ok(Self { broker, vhost, sentinel, endpoints, pipelines, tables, tasks })
    }

    pub fn has_stored(broker: &Broker, vhost: &str) -> bool {
        [PIPELINES, TABLES].iter().any(|space| !broker.state(vhost, space).is_empty())
    }

    /// Its virtual host was deleted, with all that was stored, or the broker is shutting down.
    pub fn is_gone(&self) -> bool {
        let turn = self.sentinel.connection.turn(&mut VecDeque::new(), Client::Busy, Waker::noop());
        turn.ending.is_some()
    }

    pub async fn link(&self, identity: Identity) -> Result<Link, Refusal> {
        let link = Link::open(&self.broker, identity, &self.vhost).await?;
        if self.is_gone() {
            return Err(RefusalKind::UnknownVhost.because("the vhost was deleted"));
        }
        Ok(link)
    }

    pub fn pipeline(&self, name: &str) -> Result<Arc<Pipeline>, Error> {
        let found = self.pipelines.lock().get(name).cloned();
        found.ok_or_else(|| Error::Missing("pipeline", name.into()))
    }

    fn all(&self) -> Vec<Arc<Pipeline>> {
        self.pipelines.lock().values().cloned().collect()
    }

    /// With no state.
    pub fn new_engine(&self, query: &Query) -> Result<Running, Error> {
        let limit_bytes = self.broker.settings().limits.pipeline_state_bytes;
        Ok(Running::new(query, limit_bytes, &|name| self.table(name))?)
    }

    /// Fails if a table or an endpoint is missing, as one of the settings may be after a restart.
    pub fn check_needs(&self, pipeline: &Pipeline) -> Result<(), Error> {
        rules::check_endpoint(&pipeline.query, &self.endpoints)?;
        tokio::task::block_in_place(|| self.new_engine(&pipeline.query)).map(drop)
    }

    fn endpoint_of(&self, query: &Query) -> Option<Endpoint> {
        if let Sink::Http(name) = query.sink() { self.endpoints.get(name).cloned() } else { None }
    }

    pub fn views(&self) -> Vec<PipelineView> {
        self.all().iter().map(|pipeline| self.view(pipeline)).collect()
    }

    pub fn view(&self, pipeline: &Pipeline) -> PipelineView {
        let Pipeline { name, record, query, error_topic, .. } = pipeline;
        let fed = self.all().into_iter().filter(|other| graph::feeds(query, &other.query));
        let backlog = || {
            let queue = self.broker.queue(&self.vhost, &input_queue(pipeline));
            queue.map_or(0, |queue| queue.ready + queue.unacked)
        };
        PipelineView {
            vhost: self.vhost.clone(),
            name: name.clone(),
            definition: record.definition.clone(),
            creator: record.creator.clone(),
            is_declared: record.is_declared,
            source: query.source().into(),
            sink: query.sink().into(),
            error_topic: error_topic.clone(),
            tables: query.tables().into_iter().map(String::from).collect(),
            feeds: fed.map(|other| other.name.clone()).collect(),
            lag: pipeline.lag().unwrap_or_else(backlog),
            progress: pipeline.progress.lock().clone(),
        }
    }

    fn launch(self: &Arc<Self>, tasks: &mut Tasks, pipeline: Arc<Pipeline>) {
        pipeline.set_status(&self.vhost, Status::Starting);
        self.pipelines.lock().insert(pipeline.name.clone(), pipeline.clone());
        tasks.insert(pipeline.name.clone(), tokio::spawn(self.clone().supervise(pipeline)));
    }

    async fn supervise(self: Arc<Self>, pipeline: Arc<Pipeline>) {
        let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
        while !self.is_orphan(&pipeline.record.creator) {
            let started = Instant::now();
            let Err(error) = work(&self, &pipeline).await;
            if self.is_gone() {
                return;
            }
            if started.elapsed() > LONGEST_RETRY {
                backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
            }
            if !self.is_orphan(&pipeline.record.creator) {
                let reason = error.to_string().lines().next().unwrap_or_default().into();
                pipeline.set_status(&self.vhost, Status::Failing(reason));
                backoff.pause().await;
            }
        }
        // In a task of its own, since it stops this one.
        tokio::spawn(self.remove_orphan(pipeline));
    }

    fn is_orphan(&self, creator: &Identity) -> bool {
        matches!(creator, Identity::User(name) if self.broker.user(name).is_none())
    }

    pub async fn stop(&self) {
        let tasks = std::mem::take(&mut *self.tasks.lock().await);
        for task in tasks.into_values() {
            halt(Some(task)).await;
        }
    }
}

/// When it returns, what the pipeline had not committed is back in its source.
async fn halt(task: Option<JoinHandle<()>>) {
    if let Some(task) = task {
        task.abort();
        let _ = task.await;
    }
}
