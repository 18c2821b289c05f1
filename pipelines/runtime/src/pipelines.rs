//! All the pipelines of a broker.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::task::block_in_place;
use troika_broker::Broker;
use troika_config::Settings;
use troika_query::{Page, Query};

use crate::catalog::{Declared, Site};
use crate::endpoint::Endpoint;
use crate::{Actor, Definition, Error, PipelineView, Sample, TableView, Trial, trial};

/// A handle, cheap to clone.
#[derive(Clone)]
pub struct Pipelines(Arc<Shared>);

struct Shared {
    broker: Broker,
    /// By virtual host, and then by name.
    endpoints: BTreeMap<String, BTreeMap<String, Endpoint>>,
    /// A virtual host has one from the first time that it needs it.
    sites: Mutex<BTreeMap<String, Arc<Site>>>,
}

impl Pipelines {
    /// Finds what [`Pipelines::start`] would refuse, as far as that needs no stored data.
    pub fn check(settings: &Settings) -> Result<(), Error> {
        Declared::read(settings).map(drop)
    }

    /// Returns once every source is being recorded, without waiting for any state to load.
    pub async fn start(broker: &Broker) -> Result<Self, Error> {
        let mut declared = Declared::read(broker.settings())?;
        let endpoints = declared.iter().map(|(vhost, it)| (vhost.clone(), it.endpoints.clone()));
        let (endpoints, sites) = (endpoints.collect(), Mutex::default());
        let pipelines = Self(Arc::new(Shared { broker: broker.clone(), endpoints, sites }));
        for vhost in broker.vhosts().into_iter().filter(|it| Site::has_stored(broker, &it.name)) {
            declared.entry(vhost.name).or_default();
        }
        for (vhost, declared) in declared {
            let resumed = async { pipelines.site(&vhost).await?.resume(declared).await };
            if let Err(error) = resumed.await {
                pipelines.stop().await;
                return Err(error);
            }
        }
        Ok(pipelines)
    }

    /// What they have not committed goes back to their sources.
    pub async fn stop(&self) {
        for site in self.sites(None) {
            site.stop().await;
        }
    }

    pub fn list(&self, vhost: Option<&str>) -> Vec<PipelineView> {
        self.sites(vhost).iter().flat_map(|site| site.views()).collect()
    }

    pub fn get(&self, vhost: &str, name: &str) -> Result<PipelineView, Error> {
        let site = self.site_of(vhost, name)?;
        Ok(site.view(&*site.pipeline(name)?))
    }

    /// Says whether it is new.
    pub async fn put(
        &self,
        vhost: &str,
        name: String,
        definition: Definition,
        actor: Actor,
    ) -> Result<bool, Error> {
        see_through(self.site(vhost).await?.put(name, definition, actor)).await
    }

    pub async fn delete(&self, vhost: &str, name: String, actor: Actor) -> Result<(), Error> {
        see_through(self.site_of(vhost, &name)?.delete(name, actor)).await
    }

    /// The current rows of one key, or with no `key` of the first `limit` keys.
    pub fn values(
        &self,
        vhost: &str,
        name: &str,
        key: &[String],
        limit: usize,
        actor: &Actor,
    ) -> Result<Page, Error> {
        let pipeline = self.site_of(vhost, name)?.pipeline(name)?;
        pipeline.check_commands(actor)?;
        block_in_place(|| pipeline.values(key, limit))
    }

    pub async fn try_out(
        &self,
        vhost: &str,
        sql: &str,
        samples: Vec<Sample>,
        actor: Actor,
    ) -> Result<Trial, Error> {
        let site = self.site(vhost).await?;
        let link = site.link(actor.identity).await?;
        block_in_place(|| {
            let query = Query::parse(sql)?;
            Ok(trial::run(&query, site.new_engine(&query)?, samples, &link.connection))
        })
    }

    pub fn tables(&self, vhost: Option<&str>) -> Vec<TableView> {
        self.sites(vhost).iter().flat_map(|site| site.table_views()).collect()
    }

    /// As it was put. A table of the settings has none.
    pub fn csv(&self, vhost: &str, name: &str) -> Option<Vec<u8>> {
        Some(self.sites(Some(vhost)).pop()?.stored_csv(name)).filter(|csv| !csv.is_empty())
    }

    /// Says whether it is new.
    pub async fn put_table(&self, vhost: &str, name: String, csv: Vec<u8>) -> Result<bool, Error> {
        see_through(self.site(vhost).await?.put_table(name, csv)).await
    }

    pub async fn delete_table(&self, vhost: &str, name: String) -> Result<(), Error> {
        see_through(self.site(vhost).await?.delete_table(name)).await
    }

    /// Those of deleted virtual hosts go here. Their tasks have ended by themselves.
    fn sites(&self, vhost: Option<&str>) -> Vec<Arc<Site>> {
        let mut sites = self.0.sites.lock();
        let is_asked = |name: &str| vhost.is_none_or(|vhost| vhost == name);
        sites.retain(|name, site| !(is_asked(name) && site.is_gone()));
        sites.values().filter(|site| is_asked(&site.vhost)).cloned().collect()
    }

    fn site_of(&self, vhost: &str, pipeline: &str) -> Result<Arc<Site>, Error> {
        self.sites(Some(vhost)).pop().ok_or_else(|| Error::Missing("pipeline", pipeline.into()))
    }

    async fn site(&self, vhost: &str) -> Result<Arc<Site>, Error> {
        if let Some(site) = self.sites(Some(vhost)).pop() {
            return Ok(site);
        }
        let endpoints = self.0.endpoints.get(vhost).cloned().unwrap_or_default();
        let site = Arc::new(Site::new(&self.0.broker, vhost, endpoints).await?);
        Ok(self.0.sites.lock().entry(vhost.into()).or_insert(site).clone())
    }
}

/// A change that has begun is finished, even if whoever asked for it hangs up.
async fn see_through<T: Send + 'static>(change: impl Future<Output = T> + Send + 'static) -> T {
    tokio::spawn(change).await.expect("a change does not panic")
}
