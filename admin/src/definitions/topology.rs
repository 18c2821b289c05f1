//! What a document has in its virtual hosts.

use std::collections::BTreeMap;

use serde_json::Value;
use troika_broker::{
    BindingDefinition, Destination, ExchangeDefinition, Object, QueueDefinition, QueueName,
    QueueSettings,
};
use troika_config::{DEFINITION_KEYS, PolicyTarget};

use super::document::{Binding, DestinationType, Document, Exchange, Policy, Queue};
use super::plan::{NO_MEANING, Plan};
use crate::api::json::table_from_json;

/// RabbitMQ's plug-ins make these. Nothing here would consume them, so they would only grow.
const PLUGIN_QUEUES: [&str; 4] =
    ["mqtt-subscription-", "mqtt-will-", "stomp-subscription-", "federation: "];
/// They are understood even where a queue's settings do not show them, being at their default.
const ARGUMENTS_WITH_DEFAULTS: [&str; 4] =
    ["x-queue-type", "x-max-priority", "x-single-active-consumer", "x-delivery-limit"];

/// `home` is the virtual host of entries that name none.
pub(super) fn add(plan: &mut Plan, document: &Document, home: &str, is_only_home: bool) {
    let mut elsewhere = 0;
    let mut place = |vhost: &Option<String>| {
        let vhost = vhost.as_deref().unwrap_or(home);
        elsewhere += u64::from(is_only_home && vhost != home);
        (!is_only_home || vhost == home).then(|| vhost.to_owned())
    };
    for policy in &document.policies {
        place(&policy.vhost).inspect(|vhost| add_policy(plan, vhost, policy, document));
    }
    for exchange in &document.exchanges {
        place(&exchange.vhost).inspect(|vhost| plan.declare(vhost, exchange_of(exchange)));
    }
    let mut ignored = BTreeMap::new();
    for queue in &document.queues {
        place(&queue.vhost).inspect(|vhost| add_queue(plan, vhost, queue, document, &mut ignored));
    }
    for binding in &document.bindings {
        place(&binding.vhost).inspect(|vhost| plan.declare(vhost, binding_of(binding)));
    }
    for table in &document.tables {
        place(&table.vhost).inspect(|vhost| plan.later.add_table(vhost, table));
    }
    for pipeline in &document.pipelines {
        place(&pipeline.vhost).inspect(|vhost| plan.later.add_pipeline(vhost, pipeline));
    }
    for (argument, count) in ignored {
        plan.skip(format!("the argument {argument:?} on {count} of the queues"), NO_MEANING);
    }
    if elsewhere > 0 {
        plan.skip(format!("{elsewhere} of the entries"), "they are in other vhosts");
    }
}

fn add_policy(plan: &mut Plan, vhost: &str, policy: &Policy, document: &Document) {
    let Policy { name, pattern, priority, .. } = policy;
    let what = format!("policy {name:?} in vhost {vhost:?}");
    if plan.declared_policies.contains(name) {
        return plan.skip(what, "the settings declare one of that name");
    }
    let apply_to = match policy.apply_to.as_deref().unwrap_or("all") {
        "all" if document.troika_version.is_some() => PolicyTarget::All,
        // Here "all" would reach MQTT sessions too, by names that the pattern never met.
        "all" | "queues" => PolicyTarget::Queues,
        "sessions" => PolicyTarget::Sessions,
        "subscriptions" => PolicyTarget::Subscriptions,
        other => {
            return plan.skip(what, format!("a policy here cannot apply to {other:?} alone"));
        }
    };
    let (mut definition, mut ignored) = (BTreeMap::new(), Vec::new());
    for (key, value) in &policy.definition {
        match serde_json::from_value(Value::clone(value)) {
            Ok(value) if DEFINITION_KEYS.contains(&&**key) => {
                _ = definition.insert(key.clone(), value)
            }
            _ => ignored.push(format!("{key:?}")),
        }
    }
    if !ignored.is_empty() {
        plan.skip(format!("{} in {what}", ignored.join(", ")), NO_MEANING);
    }
    // Even with nothing left in it, it keeps a lower policy's limits away from its queues.
    let outranks = |other: &Policy| other.vhost == policy.vhost && other.priority < *priority;
    if !definition.is_empty() || ignored.is_empty() || document.policies.iter().any(outranks) {
        let (pattern, priority) = (pattern.clone(), *priority);
        let policy = troika_config::Policy {
            pattern,
            vhost: Some(vhost.into()),
            apply_to,
            priority,
            definition,
        };
        plan.declare(vhost, Object::Policy(name.clone(), policy));
    }
}

fn exchange_of(exchange: &Exchange) -> Object {
    Object::Exchange(ExchangeDefinition {
        name: exchange.name.clone(),
        kind: exchange.kind.clone(),
        durable: exchange.durable.unwrap_or(true),
        auto_delete: exchange.auto_delete,
        internal: exchange.internal,
        arguments: table_from_json(&exchange.arguments),
    })
}

/// Counts in `ignored` each argument that has no effect.
fn add_queue<'a>(
    plan: &mut Plan,
    vhost: &str,
    queue: &'a Queue,
    document: &Document,
    ignored: &mut BTreeMap<&'a str, u64>,
) {
    let what = format!("queue {:?} in vhost {vhost:?}", queue.name);
    let is_plugins = PLUGIN_QUEUES.iter().any(|prefix| queue.name.starts_with(prefix));
    if is_plugins && document.troika_version.is_none() {
        return plan.skip(what, "it belongs to a plug-in, and its client must subscribe again");
    }
    let settings = match QueueSettings::from_arguments(&table_from_json(&queue.arguments)) {
        Ok(settings) => settings,
        Err(refusal) => return plan.skip(what, refusal.text),
    };
    let kept = settings.to_arguments();
    for name in queue.arguments.keys() {
        if !ARGUMENTS_WITH_DEFAULTS.contains(&&**name) && kept.iter().all(|(key, _)| key != name) {
            *ignored.entry(name).or_default() += 1;
        }
    }
    let definition = QueueDefinition {
        name: QueueName::Public(queue.name.clone()),
        durable: queue.durable.unwrap_or(true),
        exclusive: false,
        auto_delete: queue.auto_delete,
        settings,
    };
    plan.declare(vhost, Object::Queue(definition));
}

fn binding_of(binding: &Binding) -> Object {
    let name = binding.destination.clone();
    let definition = BindingDefinition {
        exchange: binding.source.clone(),
        destination: match binding.destination_type {
            DestinationType::Queue => Destination::Queue(QueueName::Public(name)),
            DestinationType::Exchange => Destination::Exchange(name),
        },
        key: binding.routing_key.clone(),
        arguments: table_from_json(&binding.arguments),
        selector: binding.selector.clone(),
    };
    Object::Binding { definition, user: binding.user.clone() }
}

/// The name of its kind in a report, and words for the thing itself.
pub(super) fn describe(object: &Object, vhost: &str) -> (&'static str, String) {
    let (kind, what) = match object {
        Object::Policy(name, _) => ("policies", format!("policy {name:?}")),
        Object::Exchange(exchange) => ("exchanges", format!("exchange {:?}", exchange.name)),
        Object::Queue(queue) => ("queues", queue.name.to_string()),
        Object::Binding { definition: BindingDefinition { exchange, key, .. }, .. } => {
            ("bindings", format!("binding {key:?} from {exchange:?}"))
        }
    };
    (kind, format!("{what} in vhost {vhost:?}"))
}
