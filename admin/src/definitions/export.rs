//! A broker's definitions, as a document.

use std::collections::HashSet;

use serde_json::{Value, to_value};
use troika_broker::{Broker, Destination, Grant, Grantee, QueueName, Table};
use troika_pipelines::Pipelines;

use super::document::*;
use crate::api::json::table_to_json;
use crate::users::limits_to_json;

/// With `only`, there is no user or right in it, and its entries name no virtual host.
pub(super) fn export(broker: &Broker, pipelines: &Pipelines, only: Option<&str>) -> Document {
    let mut document = Document {
        troika_version: Some(env!("CARGO_PKG_VERSION").into()),
        original_vhost_name: only.map(String::from),
        ..Document::default()
    };
    add_topology(&mut document, broker, only);
    super::pipelines::export(&mut document, pipelines, only);
    if only.is_none() {
        document.users = broker.users().into_iter().map(user).collect();
        let vhosts = broker.vhosts().into_iter();
        document.vhosts =
            vhosts.map(|it| Vhost { name: it.name, stored_bytes: it.stored_bytes }).collect();
        broker.grants().into_iter().for_each(|grant| add_grant(&mut document, grant));
    }
    document
}

fn user(user: troika_broker::User) -> User {
    let hash = user.password_hash.unwrap_or_default();
    let mut known = RABBITMQ_HASHES.into_iter();
    let (algorithm, hash) = match known.find(|(_, prefix)| hash.starts_with(prefix)) {
        Some((algorithm, prefix)) => (algorithm, hash[prefix.len()..].into()),
        None if hash.is_empty() => (RABBITMQ_HASHES[0].0, hash),
        None => (OWN_HASH, hash),
    };
    User {
        limits: limits_to_json(user.limits),
        name: user.name,
        password: None,
        password_hash: Some(hash),
        hashing_algorithm: Some(algorithm.into()),
        tags: user.tags,
    }
}

fn add_grant(document: &mut Document, Grant { grantee, vhost, permission, topics }: Grant) {
    let written = || match grantee.clone() {
        Grantee::User(user) => super::document::Grantee::User { user },
        Grantee::Tag(tag) => super::document::Grantee::Tag { tag },
    };
    if let Some(troika_broker::Permission { configure, write, read, needs_amq_default }) =
        permission
    {
        let list = match grantee {
            Grantee::User(_) => &mut document.permissions,
            Grantee::Tag(_) => &mut document.tag_permissions,
        };
        list.push(Permission {
            grantee: written(),
            vhost: vhost.clone(),
            configure,
            write,
            read,
            needs_amq_default,
        });
    }
    if !topics.is_empty() {
        let troika_broker::TopicRules {
            publish,
            subscribe,
            deny_publish,
            deny_subscribe,
            needs_permission,
        } = topics;
        let grantee = written();
        let rules = TopicRules {
            grantee,
            vhost,
            publish,
            subscribe,
            deny_publish,
            deny_subscribe,
            needs_permission,
        };
        document.topic_rules.push(rules);
    }
}

/// Sorted, so that two exports can be compared.
fn add_topology(document: &mut Document, broker: &Broker, only: Option<&str>) {
    let place = |vhost: String| only.is_none().then_some(vhost);
    for view in broker.policies().into_iter().filter(|view| view.is_stored) {
        let troika_config::Policy { pattern, vhost, apply_to, priority, definition } = view.policy;
        if only.is_none() || only == vhost.as_deref() {
            let apply_to = to_value(apply_to).ok().and_then(|word| Some(word.as_str()?.into()));
            let (vhost, name) = (vhost.and_then(place), view.name);
            let definition = object(to_value(definition).unwrap_or_default());
            document.policies.push(Policy { vhost, name, pattern, apply_to, priority, definition });
        }
    }
    for view in broker.exchanges(only) {
        let troika_broker::ExchangeDefinition { name, kind, auto_delete, internal, .. } =
            view.definition;
        if !name.is_empty() && !name.starts_with("amq.") {
            let (vhost, durable) = (place(view.vhost), Some(view.definition.durable));
            let arguments = fields(&view.definition.arguments);
            let exchange =
                Exchange { vhost, name, kind, durable, auto_delete, internal, arguments };
            document.exchanges.push(exchange);
        }
    }
    let mut queues = HashSet::new();
    for view in broker.queues(only).into_iter().filter(|view| !view.is_exclusive) {
        let QueueName::Public(name) = view.name else { continue };
        queues.insert((view.vhost.clone(), name.clone()));
        let (vhost, arguments) = (place(view.vhost), fields(&view.declared.to_arguments()));
        let (durable, auto_delete) = (Some(view.durable), view.auto_delete);
        document.queues.push(Queue { vhost, name, durable, auto_delete, arguments });
    }
    for (view, user) in broker.bindings_with_users(only) {
        let troika_broker::BindingDefinition { exchange, key, arguments, selector, destination } =
            view.definition;
        let (destination, destination_type) = match destination {
            Destination::Exchange(name) => (name, DestinationType::Exchange),
            Destination::Queue(QueueName::Public(name))
                if queues.contains(&(view.vhost.clone(), name.clone())) =>
            {
                (name, DestinationType::Queue)
            }
            Destination::Queue(_) => continue,
        };
        document.bindings.push(Binding {
            vhost: place(view.vhost),
            source: exchange,
            destination,
            destination_type,
            routing_key: key,
            arguments: fields(&arguments),
            selector,
            user,
        });
    }
    document.policies.sort_by_cached_key(|it| (it.vhost.clone(), it.name.clone()));
    document.exchanges.sort_by_cached_key(|it| (it.vhost.clone(), it.name.clone()));
    document.queues.sort_by_cached_key(|it| (it.vhost.clone(), it.name.clone()));
    document.bindings.sort_by_cached_key(|it| serde_json::to_string(it).unwrap_or_default());
}

fn fields(table: &Table) -> Fields {
    object(table_to_json(table))
}

fn object(value: Value) -> Fields {
    serde_json::from_value(value).unwrap_or_default()
}
