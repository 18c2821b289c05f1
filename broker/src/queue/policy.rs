//! Policies, and how they combine with a queue's own arguments.

use std::sync::Arc;

use regex_lite::Regex;
use troika_config::{Policy, PolicyTarget, PolicyValue};

use crate::keys::{Id, QueueKey};
use crate::{PolicyView, QueueName, QueueSettings, Table, Value};

/// The rest shape a queue's storage or its consumers, so they cannot change under it.
const KEYS: [&str; 9] = [
    "max-age",
    "message-ttl",
    "expires",
    "max-length",
    "max-length-bytes",
    "overflow",
    "dead-letter-exchange",
    "dead-letter-routing-key",
    "delivery-limit",
];

pub(crate) struct Policies {
    /// Highest priority first. Those that are stored have ids.
    rules: Vec<(Option<Id>, Rule)>,
    /// Queues that a change has yet to reach. `None` is all of them.
    pub unreviewed: Option<Vec<QueueKey>>,
}

/// A policy that has been checked.
pub(crate) struct Rule {
    pub view: Arc<PolicyView>,
    pattern: Regex,
    settings: QueueSettings,
}

impl Policies {
    /// Those of the settings file.
    pub fn new(policies: &[Policy]) -> Result<Self, String> {
        let mut all = Self { rules: Vec::new(), unreviewed: Some(Vec::new()) };
        for (number, policy) in (1..).zip(policies) {
            let name = format!("settings-{number}");
            let rule = Rule::new(PolicyView { name, policy: policy.clone(), is_stored: false });
            all.insert(
                None,
                rule.map_err(|cause| format!("policy {:?}: {cause}", policy.pattern))?,
            );
        }
        Ok(all)
    }

    pub fn add(&mut self, id: Id, rule: Rule) {
        self.insert(Some(id), rule);
    }

    /// Among equals the older wins, as it will after a restart.
    fn insert(&mut self, id: Option<Id>, rule: Rule) {
        let rank = |id, rule: &Rule| (std::cmp::Reverse(rule.view.policy.priority), id);
        let index = self.rules.partition_point(|(other, its)| rank(*other, its) <= rank(id, &rule));
        self.rules.insert(index, (id, rule));
    }

    /// Removes a stored policy, and gives its id.
    pub fn remove(&mut self, vhost: &str, name: &str) -> Option<Id> {
        let index = self.views().position(|PolicyView { name: own, policy, is_stored }| {
            *is_stored && own == name && policy.vhost.as_deref() == Some(vhost)
        })?;
        self.rules.remove(index).0
    }

    pub fn views(&self) -> impl Iterator<Item = &PolicyView> {
        self.rules.iter().map(|(_, rule)| &*rule.view)
    }

    pub fn find(&self, vhost: &str, name: &QueueName) -> Option<&Rule> {
        let (target, name) = match name {
            QueueName::Public(name) => (PolicyTarget::Queues, name),
            QueueName::Subscription(name) => (PolicyTarget::Subscriptions, name),
            QueueName::Session(name) | QueueName::ShareGroup { group: name, .. } => {
                (PolicyTarget::Sessions, name)
            }
            QueueName::Delay(_) => return None,
        };
        self.rules.iter().map(|(_, rule)| rule).find(|Rule { view, pattern, .. }| {
            [PolicyTarget::All, target].contains(&view.policy.apply_to)
                && view.policy.vhost.as_ref().is_none_or(|only| only == vhost)
                && pattern.is_match(name)
        })
    }
}

impl Rule {
    pub fn new(view: PolicyView) -> Result<Self, String> {
        let pattern = Regex::new(&view.policy.pattern).map_err(|error| error.to_string())?;
        Ok(Self { pattern, settings: settings(&view.policy)?, view: Arc::new(view) })
    }

    /// As in RabbitMQ, the lower of two limits counts, and otherwise the queue's own argument.
    pub fn apply(&self, own: &QueueSettings) -> QueueSettings {
        let policy = &self.settings;
        let lower = |limit: fn(&QueueSettings) -> Option<u64>| {
            limit(own).into_iter().chain(limit(policy)).min()
        };
        let first = |text: fn(&QueueSettings) -> &Option<String>| {
            text(own).clone().or(text(policy).clone())
        };
        let settings = QueueSettings {
            max_age_ms: lower(|settings| settings.max_age_ms).filter(|_| own.is_stream),
            message_ttl_ms: lower(|settings| settings.message_ttl_ms),
            expires_ms: lower(|settings| settings.expires_ms),
            max_length: lower(|settings| settings.max_length),
            max_length_bytes: lower(|settings| settings.max_length_bytes),
            delivery_limit: lower(|settings| settings.delivery_limit),
            overflow: own.overflow.or(policy.overflow),
            dead_letter_exchange: first(|settings| &settings.dead_letter_exchange),
            dead_letter_key: first(|settings| &settings.dead_letter_key),
            ..own.clone()
        };
        if own.is_stream { settings.for_stream() } else { settings }
    }
}

fn settings(policy: &Policy) -> Result<QueueSettings, String> {
    let mut arguments = Table::new();
    for (key, value) in &policy.definition {
        let name = key.to_lowercase().replace('_', "-");
        if !KEYS.contains(&name.as_str()) {
            return Err(format!("unknown key {key:?}; a policy can set {}", KEYS.join(", ")));
        }
        let value = match value {
            PolicyValue::Number(number) => Value::Integer(*number),
            PolicyValue::Text(text) => Value::Text(text.clone()),
        };
        arguments.push((format!("x-{name}"), value));
    }
    QueueSettings::read(&arguments, true).map_err(|refusal| refusal.text)
}
