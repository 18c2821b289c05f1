//! Tables and pipelines, on their way into a document and out of one.

use tokio::task::block_in_place;
use troika_broker::Identity;
use troika_pipelines::{Actor, Definition, Error, Pipelines};

use super::Report;
use super::document::{Document, Pipeline, Table};

/// Those of the settings are left out, as their policies are.
pub(super) fn export(document: &mut Document, pipelines: &Pipelines, only: Option<&str>) {
    let place = |vhost: String| only.is_none().then_some(vhost);
    for view in pipelines.tables(only).into_iter().filter(|view| !view.is_declared) {
        let Some(csv) = pipelines.csv(&view.vhost, &view.name) else { continue };
        let csv = String::from_utf8_lossy(&csv).into();
        document.tables.push(Table { vhost: place(view.vhost), name: view.name, csv });
    }
    for view in pipelines.list(only).into_iter().filter(|view| !view.is_declared) {
        let (Definition { sql, error_topic }, user) = (view.definition, user_of(&view.creator));
        let (vhost, name) = (place(view.vhost), view.name);
        document.pipelines.push(Pipeline { vhost, name, sql, error_topic, user });
    }
}

/// The user whose rights bound it.
fn user_of(creator: &Identity) -> Option<String> {
    let is_bounded = !matches!(creator, Identity::Guest | Identity::Broker(_));
    creator.name().filter(|_| is_bounded).map(String::from)
}

/// The part of an import that needs its users and queues to be there, and the pipelines to run.
#[derive(Default)]
pub struct PipelineImport {
    tables: Vec<(Place, Vec<u8>)>,
    pipelines: Vec<(Place, Definition, Option<String>)>,
}

/// A virtual host, and a name in it.
type Place = (String, String);

impl PipelineImport {
    pub(super) fn add_table(&mut self, vhost: &str, Table { name, csv, .. }: &Table) {
        self.tables.push(((vhost.into(), name.clone()), csv.clone().into()));
    }

    pub(super) fn add_pipeline(&mut self, vhost: &str, pipeline: &Pipeline) {
        let Pipeline { name, sql, error_topic, user, .. } = pipeline;
        let definition = Definition { sql: sql.clone(), error_topic: error_topic.clone() };
        self.pipelines.push(((vhost.into(), name.clone()), definition, user.clone()));
    }

    /// Logs what it did, if there was anything to do.
    pub async fn import(self, pipelines: &Pipelines) {
        if !self.tables.is_empty() || !self.pipelines.is_empty() {
            self.carry_out(pipelines, Report::default()).await.log();
        }
    }

    /// What is already as the document says is left to run undisturbed.
    pub(super) async fn carry_out(self, pipelines: &Pipelines, mut report: Report) -> Report {
        let mut note =
            |kind: &str, (vhost, name): &Place, outcome: Result<bool, Error>| match outcome {
                Ok(_) => report.count(&format!("{kind}s")),
                Err(error) => {
                    let cause = error.to_string();
                    let cause = cause.lines().next().unwrap_or_default();
                    report.skip(format!("{kind} {name:?} in vhost {vhost:?}"), cause);
                }
            };
        for (place, csv) in self.tables {
            let (vhost, name) = &place;
            let outcome = match block_in_place(|| pipelines.csv(vhost, name)) {
                Some(stored) if stored == csv => Ok(false),
                _ => pipelines.put_table(vhost, name.clone(), csv).await,
            };
            note("table", &place, outcome);
        }
        for (place, definition, user) in self.pipelines {
            note("pipeline", &place, put(pipelines, &place, definition, user).await);
        }
        report
    }
}

async fn put(
    pipelines: &Pipelines,
    (vhost, name): &Place,
    definition: Definition,
    user: Option<String>,
) -> Result<bool, Error> {
    match pipelines.get(vhost, name).ok().filter(|old| !old.is_declared) {
        // It would keep its creator, and its state is of that user's messages.
        Some(old) if user_of(&old.creator) != user => {
            Err(Error::Invalid("the one of that name runs as another user; delete it first".into()))
        }
        Some(old) if old.definition == definition => Ok(false),
        _ => {
            let identity = user.map_or_else(|| Identity::Broker("import".into()), Identity::User);
            let actor = Actor { identity, is_administrator: true };
            pipelines.put(vhost, name.clone(), definition, actor).await
        }
    }
}
