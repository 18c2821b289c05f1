//! What the settings declare, and how a virtual host starts from that and what is stored.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use tracing::{error, info};
use troika_broker::Identity;
use troika_config::{DeclaredPipeline, DeclaredTable, Settings};
use troika_query::{Query, Running};

use super::tables::Kept;
use super::{Site, own_identity, rules};
use crate::endpoint::Endpoint;
use crate::run::Record;
use crate::{Definition, Error};

/// For one virtual host, by name.
#[derive(Default)]
pub(crate) struct Declared {
    pub endpoints: BTreeMap<String, Endpoint>,
    tables: BTreeMap<String, Kept>,
    pipelines: BTreeMap<String, (Record, Query)>,
}

fn about<Cause: Display>(kind: &str, name: &str) -> impl Fn(Cause) -> Error {
    move |cause| Error::Invalid(format!("{kind} {name:?}: {cause}"))
}

fn add<T>(all: &mut BTreeMap<String, T>, name: &str, item: T) -> Result<(), Error> {
    let twice = |_| Err(Error::Invalid("it is declared twice".into()));
    all.insert(name.into(), item).map_or(Ok(()), twice)
}

impl Declared {
    /// By virtual host. It finds all that is wrong, as far as that needs no stored data.
    pub fn read(settings: &Settings) -> Result<BTreeMap<String, Self>, Error> {
        let mut all = BTreeMap::<String, Self>::new();
        let vhost =
            |vhost: &Option<String>| vhost.clone().unwrap_or(settings.default_vhost.clone());
        for sink in &settings.http_sinks {
            let endpoints = &mut all.entry(vhost(&sink.vhost)).or_default().endpoints;
            let endpoint = Endpoint::new(sink).map_err(Error::Invalid);
            let added = endpoint.and_then(|endpoint| add(endpoints, &sink.name, endpoint));
            added.map_err(about("http sink", &sink.name))?;
        }
        for table in &settings.tables {
            let added = all.entry(vhost(&table.vhost)).or_default().add_table(table);
            added.map_err(about("table", &table.name))?;
        }
        for pipeline in &settings.pipelines {
            let added = all.entry(vhost(&pipeline.vhost)).or_default().add_pipeline(pipeline);
            added.map_err(about("pipeline", &pipeline.name))?;
        }
        Ok(all)
    }

    fn add_table(&mut self, DeclaredTable { name, file, .. }: &DeclaredTable) -> Result<(), Error> {
        rules::check_name("table", name)?;
        let unreadable = |cause| Error::Invalid(format!("{file:?} cannot be read: {cause}"));
        add(&mut self.tables, name, Kept::parse(&std::fs::read(file).map_err(unreadable)?, true)?)
    }

    fn add_pipeline(&mut self, pipeline: &DeclaredPipeline) -> Result<(), Error> {
        let DeclaredPipeline { name, sql, user, error_topic, .. } = pipeline.clone();
        let definition = Definition { sql, error_topic };
        let query = rules::parse(&name, &definition)?;
        rules::check_endpoint(&query, &self.endpoints)?;
        // Any other table may be a stored one.
        if query.tables().into_iter().all(|table| self.tables.contains_key(table)) {
            Running::new(&query, 0, &|table| Some(self.tables.get(table)?.table.clone()))?;
        }
        let creator = user.map_or_else(own_identity, Identity::User);
        let fingerprint = query.fingerprint();
        let record = Record { definition, creator, is_declared: true, fingerprint };
        add(&mut self.pipelines, &name, (record, query))?;
        let all = self.pipelines.iter().map(|(name, (_, query))| (name.as_str(), query));
        rules::check_cycle(&all.collect(), &name)
    }
}

impl Site {
    /// Starts the stored pipelines, and makes those of the settings what the settings now say.
    pub async fn resume(self: &Arc<Self>, declared: Declared) -> Result<(), Error> {
        let (mut tasks, vhost) = (self.tasks.lock().await, &self.vhost);
        self.load_tables();
        self.tables.lock().extend(declared.tables);
        let mut replaced = BTreeMap::new();
        for (name, record) in self.stored_records() {
            if declared.pipelines.contains_key(&name) {
                replaced.insert(name, record);
            } else if record.is_declared {
                self.remove(&mut tasks, &name).await?;
                info!(vhost, "pipeline {name} is deleted, as it has left the settings");
            } else {
                match Query::parse(&record.definition.sql) {
                    Ok(query) => self.launch(&mut tasks, self.assemble(name, record, query).into()),
                    Err(error) => error!(vhost, "pipeline {name} cannot run: {}", error.cause),
                }
            }
        }
        for (name, (record, query)) in declared.pipelines {
            if self.is_orphan(&record.creator) {
                let user = record.creator.name().unwrap_or_default();
                return Err(about("pipeline", &name)(Error::Missing("user", user.into())));
            }
            let pipeline = self.assemble(name.clone(), record, query);
            let installed = self.install(&mut tasks, pipeline, replaced.get(&name)).await;
            installed.map_err(about("pipeline", &name))?;
        }
        Ok(())
    }
}
