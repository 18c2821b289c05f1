//! The files that the settings name, which are imported at each start.

use std::path::Path;

use troika_broker::Broker;
use troika_config::ImportSettings;

use super::PipelineImport;
use super::document::Document;
use super::mosquitto::{self, Acl, Passwords};
use super::plan::Plan;

pub struct Files {
    definitions: Option<Document>,
    passwords: Option<Passwords>,
    acl: Option<Acl>,
}

impl Files {
    pub fn read(settings: &ImportSettings) -> Result<Self, String> {
        fn parse<T>(
            file: Option<&Path>,
            parse: fn(&str) -> Result<T, String>,
        ) -> Result<Option<T>, String> {
            let parse = |file: &Path| {
                parse(&read_text(file)?).map_err(|problem| format!("{}: {problem}", file.display()))
            };
            file.map(parse).transpose()
        }
        Ok(Self {
            definitions: parse(settings.definitions.as_deref(), Document::parse)?,
            passwords: parse(settings.mosquitto_passwords.as_deref(), Passwords::parse)?,
            acl: parse(settings.mosquitto_acl.as_deref(), Acl::parse)?,
        })
    }

    /// All of them, or none. What it gives is to be imported once the pipelines have started.
    pub async fn import(self, broker: &Broker) -> Result<PipelineImport, String> {
        let has_mosquitto = self.passwords.is_some() || self.acl.is_some();
        if self.definitions.is_none() && !has_mosquitto {
            return Ok(PipelineImport::default());
        }
        let mut plan = Plan::new(broker);
        self.definitions.inspect(|document| plan.add_document(document, None));
        if has_mosquitto {
            mosquitto::add(&mut plan, self.passwords.as_ref(), self.acl.as_ref(), None);
        }
        let (report, later) = plan.carry_out().await.map_err(|refusal| refusal.text)?;
        report.log();
        Ok(later)
    }
}

pub fn read_text(file: &Path) -> Result<String, String> {
    let name = file.display();
    let bytes = std::fs::read(file).map_err(|cause| format!("cannot read {name}: {cause}"))?;
    String::from_utf8(bytes).map_err(|_| format!("{name} must be saved as UTF-8"))
}
