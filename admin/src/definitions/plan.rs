//! What an import is about to do.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;

use troika_broker::{
    Broker, Change, Grantee, Object, Password, Refusal, TopicRules, User, VirtualHost,
};

use super::document::Document;
use super::{PipelineImport, Report, rights, topology};

pub(super) const NO_MEANING: &str = "it has no meaning here";
/// RabbitMQ's notes about itself, which nobody would miss.
const OWN_NOTES: [&str; 4] =
    ["cluster_name", "cluster_tags", "internal_cluster_id", "imported_definition_hash_value"];

pub(super) struct Plan<'a> {
    pub broker: &'a Broker,
    /// As they were before the import.
    pub users: BTreeMap<String, User>,
    /// Those that there will be after it.
    pub vhosts: BTreeSet<String>,
    pub declared_policies: HashSet<String>,
    pub later: PipelineImport,
    declared_users: HashSet<&'a str>,
    changes: Vec<Change>,
    objects: Vec<(String, Object)>,
    report: Report,
}

impl<'a> Plan<'a> {
    pub fn new(broker: &'a Broker) -> Self {
        let declared = broker.policies().into_iter().filter(|view| !view.is_stored);
        Self {
            broker,
            users: broker.users().into_iter().map(|user| (user.name.clone(), user)).collect(),
            vhosts: broker.vhosts().into_iter().map(|vhost| vhost.name).collect(),
            declared_policies: declared.map(|view| view.name).collect(),
            declared_users: broker.settings().users.iter().map(|user| &*user.name).collect(),
            later: PipelineImport::default(),
            changes: Vec::new(),
            objects: Vec::new(),
            report: Report::default(),
        }
    }

    /// With `only`, it takes what is in that virtual host or names none, and no user or right.
    pub fn add_document(&mut self, document: &Document, only: Option<&str>) {
        let home = self.enter(only.or(document.original_vhost_name.as_deref()));
        if only.is_none() {
            for vhost in &document.vhosts {
                self.put_vhost(&vhost.name, vhost.stored_bytes);
                self.count("vhosts");
            }
            rights::add(self, document);
        } else if !document.users.is_empty() || !document.permissions.is_empty() {
            self.skip("users and rights", "an import into one vhost takes none");
        }
        topology::add(self, document, &home, only.is_some());
        for parameter in &document.parameters {
            let component = parameter.component.as_deref().unwrap_or("parameter").escape_debug();
            let (name, vhost) = (&parameter.name, parameter.vhost.as_ref().unwrap_or(&home));
            self.skip(format!("{component} {name:?} in vhost {vhost:?}"), NO_MEANING);
        }
        for name in document.global_parameters.iter().map(|parameter| &*parameter.name) {
            if !OWN_NOTES.contains(&name) {
                self.skip(format!("global parameter {name:?}"), NO_MEANING);
            }
        }
        document.unknown.iter().for_each(|key| self.skip(format!("the list {key:?}"), NO_MEANING));
    }

    /// The name of the virtual host, which is created if need be, or else of the default one.
    pub fn enter(&mut self, vhost: Option<&str>) -> String {
        let name = vhost.unwrap_or(&self.broker.settings().default_vhost);
        self.put_vhost(name, None);
        name.into()
    }

    fn put_vhost(&mut self, name: &str, stored_bytes: Option<u64>) {
        if self.vhosts.insert(name.into()) || stored_bytes.is_some() {
            self.change(Change::PutVhost(VirtualHost { name: name.into(), stored_bytes }));
        }
    }

    /// Says so and names it, if the settings have the last word on this user.
    pub fn skips_declared(&mut self, name: &str) -> bool {
        let is_declared = self.declared_users.contains(name);
        if is_declared {
            self.skip(format!("user {name:?} and its rights"), "the settings declare it");
        }
        is_declared
    }

    /// The hash, unless no login could be checked against it.
    pub fn usable_hash(&mut self, name: &str, hash: Option<String>, remedy: &str) -> Password {
        let password = hash.map(Password::Hash).filter(|password| {
            let (name, tags, limits) = ("user".into(), Vec::new(), Default::default());
            let user = Change::PutUser { name, tags, password: password.clone(), limits };
            Broker::check_change(&user).is_ok()
        });
        password.unwrap_or_else(|| {
            let why = format!("it is no hash that Troika reads; {remedy}");
            self.skip(format!("the password of user {name:?}"), why);
            // A password that was set here since must outlast the next import.
            Password::Keep
        })
    }

    pub fn change(&mut self, change: Change) {
        self.changes.push(change);
    }

    pub fn declare(&mut self, vhost: &str, object: Object) {
        self.objects.push((vhost.into(), object));
    }

    pub fn count(&mut self, kind: &str) {
        self.report.count(kind);
    }

    pub fn skip(&mut self, what: impl fmt::Display, why: impl fmt::Display) {
        self.report.skip(what, why);
    }

    /// Does all that the core holds, and gives what is left.
    pub async fn carry_out(mut self) -> Result<(Report, PipelineImport), Refusal> {
        let (changes, objects) =
            (std::mem::take(&mut self.changes), std::mem::take(&mut self.objects));
        let outcomes = self.broker.import(changes, &objects).await?;
        for ((vhost, object), outcome) in objects.iter().zip(outcomes) {
            let (kind, what) = topology::describe(object, vhost);
            match outcome {
                Ok(()) => self.count(kind),
                Err(refusal) => self.skip(what, refusal.text),
            }
        }
        Ok((self.report, self.later))
    }
}

/// Whether a topic rule could hold it.
pub(super) fn check_filter(filter: &str) -> Result<(), String> {
    let topics = TopicRules { publish: vec![filter.into()], ..TopicRules::default() };
    let (grantee, vhost) = (Grantee::Tag(String::new()), String::new());
    Broker::check_change(&Change::SetTopicRules { grantee, vhost, topics })
}
