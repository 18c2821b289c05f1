//! The handlers, a module for each kind of object. [`routes`](super::routes) gives their paths.

pub(super) mod bindings;
pub(super) mod clients;
pub(super) mod exchanges;
pub(super) mod health;
pub(super) mod login;
pub(super) mod messages;
pub(super) mod moves;
pub(super) mod overview;
pub(super) mod pipelines;
pub(super) mod policies;
mod queue_kinds;
pub(super) mod queues;
pub(super) mod rights;
pub(super) mod sessions;
pub(super) mod streams;
pub(super) mod topic_permissions;
pub(super) mod topics;
pub(super) mod users;
pub(super) mod vhosts;

use std::sync::LazyLock;

/// RabbitMQ's tools expect a cluster, so the broker is one of a single node.
static NODE: LazyLock<String> = LazyLock::new(|| {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname");
    format!("troika@{}", host.as_deref().map_or("localhost", str::trim))
});
