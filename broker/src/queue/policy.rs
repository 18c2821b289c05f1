//! Policies from the settings file, and how they combine with a queue's own arguments.

use regex_lite::Regex;
use troika_config::{Policy, PolicyTarget, PolicyValue};

use crate::{QueueName, QueueSettings, Table, Value};

/// The rest shape a queue's storage or its consumers, so they cannot change at a restart.
const KEYS: [&str; 8] = [
    "message-ttl",
    "expires",
    "max-length",
    "max-length-bytes",
    "overflow",
    "dead-letter-exchange",
    "dead-letter-routing-key",
    "delivery-limit",
];

/// Highest priority first.
pub(crate) struct Policies(Vec<(Policy, Regex, QueueSettings)>);

impl Policies {
    pub fn new(policies: &[Policy]) -> Result<Self, String> {
        let compile = |policy: &Policy| {
            let pattern = Regex::new(&policy.pattern).map_err(|error| error.to_string())?;
            Ok((policy.clone(), pattern, settings(policy)?))
        };
        let named = |policy: &Policy| {
            compile(policy).map_err(|cause: String| format!("policy {:?}: {cause}", policy.pattern))
        };
        let mut compiled = policies.iter().map(named).collect::<Result<Vec<_>, _>>()?;
        compiled.sort_by_key(|(policy, ..)| std::cmp::Reverse(policy.priority));
        Ok(Self(compiled))
    }

    /// As in RabbitMQ, the lower of two limits counts, and otherwise the queue's own argument.
    pub fn apply(
        &self,
        vhost: &str,
        name: &QueueName,
        own: &QueueSettings,
    ) -> Option<QueueSettings> {
        let (target, name) = match name {
            QueueName::Public(name) => (PolicyTarget::Queues, name),
            QueueName::Subscription(name) => (PolicyTarget::Subscriptions, name),
            QueueName::Session(name) | QueueName::ShareGroup { group: name, .. } => {
                (PolicyTarget::Sessions, name)
            }
            QueueName::Delay(_) => return None,
        };
        let (.., policy) = self.0.iter().find(|(policy, pattern, _)| {
            [PolicyTarget::All, target].contains(&policy.apply_to)
                && policy.vhost.as_ref().is_none_or(|only| only == vhost)
                && pattern.is_match(name)
        })?;
        let lower = |limit: fn(&QueueSettings) -> Option<u64>| {
            limit(own).into_iter().chain(limit(policy)).min()
        };
        let first = |text: fn(&QueueSettings) -> &Option<String>| {
            text(own).clone().or(text(policy).clone())
        };
        Some(QueueSettings {
            message_ttl_ms: lower(|settings| settings.message_ttl_ms),
            expires_ms: lower(|settings| settings.expires_ms),
            max_length: lower(|settings| settings.max_length),
            max_length_bytes: lower(|settings| settings.max_length_bytes),
            delivery_limit: lower(|settings| settings.delivery_limit),
            overflow: own.overflow.or(policy.overflow),
            dead_letter_exchange: first(|settings| &settings.dead_letter_exchange),
            dead_letter_key: first(|settings| &settings.dead_letter_key),
            ..own.clone()
        })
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
    QueueSettings::from_arguments(&arguments).map_err(|refusal| refusal.text)
}
