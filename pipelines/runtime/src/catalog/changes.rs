//! Making, replacing and deleting pipelines. Each is on disk when it returns.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::task::block_in_place;
use tracing::{error, info, warn};
use troika_broker::{Identity, TransactionStep};
use troika_query::{Query, Source};

use super::{PIPELINES, Site, Tasks, halt, own_identity, rules};
use crate::run::{Pipeline, Record, Spaces, check_output, provision, remove_input_queue, store};
use crate::{Actor, Definition, Error};

impl Site {
    /// Says whether it is new. One that is replaced keeps its creator.
    pub async fn put(
        self: Arc<Self>,
        name: String,
        definition: Definition,
        actor: Actor,
    ) -> Result<bool, Error> {
        let mut tasks = self.tasks.lock().await;
        let old = self.pipeline(&name).ok();
        let creator = match (&old, &actor.identity) {
            (Some(old), _) => check_changeable(old, &actor).map(|()| old.record.creator.clone())?,
            (None, Identity::Token(_)) => {
                let cause = "a pipeline would outlive a token: log in as a stored user";
                return Err(Error::Forbidden(cause.into()));
            }
            (None, identity) => identity.clone(),
        };
        let query = block_in_place(|| rules::parse(&name, &definition))?;
        let fingerprint = query.fingerprint();
        let record = Record { definition, creator, is_declared: false, fingerprint };
        let mut pipeline = self.assemble(name, record, query);
        if let Some(old) = &old {
            pipeline.progress = old.progress.clone();
        }
        let old = old.as_ref().map(|old| &old.record);
        self.install(&mut tasks, pipeline, old).await?;
        Ok(old.is_none())
    }

    pub async fn delete(self: Arc<Self>, name: String, actor: Actor) -> Result<(), Error> {
        let mut tasks = self.tasks.lock().await;
        check_changeable(&*self.pipeline(&name)?, &actor)?;
        self.remove(&mut tasks, &name).await
    }

    pub(super) async fn remove_orphan(self: Arc<Self>, pipeline: Arc<Pipeline>) {
        let (mut tasks, name, vhost) = (self.tasks.lock().await, &pipeline.name, &self.vhost);
        if self.pipeline(name).is_ok_and(|current| Arc::ptr_eq(&current, &pipeline)) {
            match self.remove(&mut tasks, name).await {
                Ok(()) => info!(vhost, "pipeline {name} is deleted, as its user was"),
                Err(cause) => warn!(vhost, "pipeline {name} has outlived its user: {cause}"),
            }
        }
    }

    pub(super) fn assemble(&self, name: String, record: Record, query: Query) -> Pipeline {
        let endpoint = self.endpoint_of(&query);
        Pipeline::new(name, record, query, endpoint)
    }

    pub(super) fn stored_records(&self) -> BTreeMap<String, Record> {
        let read = |(key, value): (Box<[u8]>, Arc<[u8]>)| {
            let name = String::from_utf8_lossy(&key).into_owned();
            let complain = |cause: &_| error!("pipeline {name} cannot be read: {cause}");
            let record = minicbor::decode(&value).inspect_err(complain).ok()?;
            Some((name, record))
        };
        self.broker.state(&self.vhost, PIPELINES).into_iter().filter_map(read).collect()
    }

    /// `old` is what is stored under its name. On failure that stays, and runs if it did.
    pub(super) async fn install(
        self: &Arc<Self>,
        tasks: &mut Tasks,
        pipeline: Pipeline,
        old: Option<&Record>,
    ) -> Result<(), Error> {
        self.check_place(&pipeline)?;
        self.check_needs(&pipeline)?;
        let name = pipeline.name.clone();
        halt(tasks.remove(&name)).await;
        let outcome = self.establish(&pipeline, old).await;
        match (&outcome, self.pipeline(&name)) {
            (Ok(()), _) => self.launch(tasks, Arc::new(pipeline)),
            (Err(_), Ok(previous)) => self.launch(tasks, previous),
            (Err(_), Err(_)) if old.is_none() => self.remove(tasks, &name).await?,
            (Err(_), Err(_)) => {}
        }
        outcome
    }

    fn check_place(&self, pipeline: &Pipeline) -> Result<(), Error> {
        let others = self.all();
        let all = others.iter().map(|other| &**other).chain([pipeline]);
        let all: BTreeMap<_, _> = all.map(|each| (each.name.as_str(), &each.query)).collect();
        let limit = self.broker.settings().limits.pipelines;
        if all.len() > limit.max(others.len()) {
            let cause = format!("the vhost has {limit} pipelines already (limits.pipelines)");
            return Err(Error::Invalid(cause));
        }
        rules::check_cycle(&all, &pipeline.name)
    }

    async fn establish(&self, pipeline: &Pipeline, old: Option<&Record>) -> Result<(), Error> {
        let Pipeline { name, record, query, .. } = pipeline;
        let mut link = self.link(record.creator.clone()).await?;
        check_output(&link, pipeline)?;
        let stored =
            || store::put(&PIPELINES.into(), vec![store::encoded(name.as_bytes(), record)]);
        match old {
            // Stored first, so that no crash leaves a queue to fill with no pipeline to delete.
            None => link.store(erasures(name).into_iter().chain([stored()]).collect()).await?,
            Some(old) if old.creator != record.creator => {
                let removed = remove_input_queue(&self.broker, &self.vhost, name, true).await;
                let cause = "messages wait for its old user: let it work them off first";
                removed.map_err(|_| Error::Invalid(cause.into()))?;
            }
            Some(_) => {}
        }
        provision(&self.broker, &self.vhost, &mut link, pipeline).await?;
        let Some(old) = old else { return Ok(()) };
        if !matches!(query.source(), Source::Topic(_)) {
            remove_input_queue(&self.broker, &self.vhost, name, false).await?;
        }
        let is_unfit = old.fingerprint != record.fingerprint;
        let cleared = is_unfit.then(|| store::clear(&Spaces::of(name).state));
        Ok(link.store(cleared.into_iter().chain([stored()]).collect()).await?)
    }

    pub(super) async fn remove(&self, tasks: &mut Tasks, name: &str) -> Result<(), Error> {
        let mut link = self.link(own_identity()).await?;
        halt(tasks.remove(name)).await;
        remove_input_queue(&self.broker, &self.vhost, name, false).await?;
        let unlisted = store::put(&PIPELINES.into(), vec![(name.as_bytes().into(), None)]);
        link.store(erasures(name).into_iter().chain([unlisted]).collect()).await?;
        self.pipelines.lock().remove(name);
        Ok(())
    }
}

fn erasures(pipeline: &str) -> [TransactionStep; 3] {
    let Spaces { state, position, outbox } = Spaces::of(pipeline);
    [state, position, outbox].each_ref().map(store::clear)
}

fn check_changeable(pipeline: &Pipeline, actor: &Actor) -> Result<(), Error> {
    if pipeline.record.is_declared {
        let cause = "this pipeline comes from the settings file; change it there";
        return Err(Error::Invalid(cause.into()));
    }
    pipeline.check_commands(actor)
}
