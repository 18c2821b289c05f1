//! Carries a change of rights to the connections, queues, bindings and wills that hold a copy.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::checks::Check;
use crate::access::{Holder, Rights, Verb};
use crate::connection::{Consumer, Role};
use crate::keys::{BindingKey, ConnectionKey, VhostKey};
use crate::machine::Core;
use crate::machine::commands::Caller;
use crate::{Grantee, Identity, Notice};

#[derive(Default)]
pub(super) struct Affected {
    everyone: bool,
    users: HashSet<String>,
    pub deleted: HashSet<String>,
}

impl Affected {
    pub fn add(&mut self, grantee: &Grantee) {
        match grantee {
            Grantee::User(name) => self.users.extend([name.clone()]),
            Grantee::Tag(_) => self.everyone = true,
        }
    }

    fn is_deleted(&self, rights: &Rights) -> bool {
        matches!(&rights.identity, Identity::User(name) | Identity::Certified(name) if self.deleted.contains(name))
    }

    fn pick(&self, holder: &Holder) -> Option<Arc<Rights>> {
        let rights = holder.as_ref()?;
        (self.everyone || self.users.contains(rights.user()) || self.is_deleted(rights))
            .then(|| rights.clone())
    }
}

/// New rights by the address of the old, which are kept so that no address is used twice. What
/// shared one copy then shares the next.
#[derive(Default)]
struct Successors(HashMap<*const Rights, (Arc<Rights>, Holder)>);

impl Successors {
    fn of(&mut self, old: &Arc<Rights>, vhost: VhostKey, core: &Core) -> Holder {
        let new =
            || (old.clone(), core.rights_of(Some(&old.identity), vhost, old.client_id.as_deref()));
        self.0.entry(Arc::as_ptr(old)).or_insert_with(new).1.clone()
    }
}

impl Core {
    pub(super) fn review(&mut self, affected: &Affected) {
        if !affected.everyone && affected.users.is_empty() && affected.deleted.is_empty() {
            return;
        }
        let successors = &mut Successors::default();
        affected.users.iter().for_each(|user| self.forget_usage(user));
        // Wills and bindings first, since ending a connection publishes.
        self.review_wills(affected, successors);
        let bindings = self.bindings.all.iter();
        let bindings = bindings.filter_map(|(key, it)| Some((key, affected.pick(&it.holder)?)));
        for (key, old) in bindings.collect::<Vec<_>>() {
            self.review_binding(key, &old, affected, successors);
        }

        let connections = self.connections.all.iter();
        let connections =
            connections.filter_map(|(key, it)| Some((key, it.vhost?, affected.pick(&it.rights)?)));
        for (key, vhost, old) in connections.collect::<Vec<_>>() {
            if affected.is_deleted(&old) {
                self.expel(key);
            } else {
                let new = successors.of(&old, vhost, self);
                self.replace_rights(key, new);
            }
        }

        for key in if affected.deleted.is_empty() { Vec::new() } else { self.queue_keys() } {
            self.forget_bookmarks(key, |name| {
                name.user().is_some_and(|user| affected.deleted.contains(user))
            });
        }
        let queues = self.queues.iter();
        let queues = queues.filter_map(|(key, it)| Some((key, affected.pick(&it.holder)?)));
        for (key, old) in queues.collect::<Vec<_>>() {
            let Some(queue) = self.queues.get(key) else { continue };
            match (affected.is_deleted(&old), queue.is_private()) {
                (true, true) => self.remove_queue(key),
                (true, false) => self.hold_queue(key, None),
                (false, _) => {
                    let new = successors.of(&old, queue.vhost, self);
                    self.hold_queue(key, new);
                }
            }
        }
    }

    fn review_wills(&mut self, affected: &Affected, successors: &mut Successors) {
        let mut wills = Vec::new();
        for (vhost, client_id, will) in self.vhosts.iter().flat_map(|(key, vhost)| {
            vhost.wills.iter().map(move |(client_id, will)| (key, client_id, will))
        }) {
            let Some(old) = affected.pick(&will.holder) else { continue };
            let new = successors.of(&old, vhost, self);
            let allows = |rights: &Arc<Rights>| {
                Check { core: self, rights, vhost, caller: None }.message(&will.message).is_ok()
            };
            if affected.is_deleted(&old) || !new.as_ref().is_none_or(allows) {
                wills.push((vhost, client_id.clone()));
            }
        }
        wills.into_iter().for_each(|(vhost, client_id)| drop(self.take_will(vhost, &client_id)));
    }

    /// A deleted user's binding stays if it was wholly allowed: others may depend on it.
    fn review_binding(
        &mut self,
        key: BindingKey,
        old: &Arc<Rights>,
        affected: &Affected,
        successors: &mut Successors,
    ) {
        let Some(binding) = self.bindings.all.get(key) else { return };
        let (vhost, was_guarded) = (self.exchanges[binding.exchange].vhost, binding.is_guarded);
        match (affected.is_deleted(old), was_guarded) {
            (true, true) => self.remove_binding(key),
            (true, false) => self.hold_binding(key, None),
            (false, _) => {
                let new = successors.of(old, vhost, self);
                self.hold_binding(key, new);
                let binding = &self.bindings.all[key];
                if binding.is_guarded && !was_guarded && old.client_id.is_none() {
                    let (user, key) = (old.user(), &binding.key);
                    tracing::warn!("the binding {key:?} now carries only what {user:?} may read");
                }
            }
        }
    }

    pub(super) fn cancel_forbidden_consumers(&mut self, key: ConnectionKey) {
        let connection = &self.connections[key];
        let Some(vhost) = connection.vhost else { return };
        let Some(check) = self.check(Caller { connection: key, channel: 0, vhost }) else { return };
        let shared = connection.attachment.map(|attachment| attachment.shared_channel);
        let channels = connection.channels.values().copied().chain(shared);
        let consumers = channels.filter_map(|channel| self.channels.get(channel));
        let mut forbidden: Vec<_> = consumers
            .flat_map(|channel| channel.consumers.keys())
            .filter(|&it| {
                check.queue(Verb::Read, &self.queues[self.consumers[it].queue].name).is_err()
            })
            .collect();
        forbidden.sort_unstable();
        for consumer_key in forbidden {
            let Some(&Consumer { channel, id: consumer, role, .. }) =
                self.consumers.get(consumer_key)
            else {
                continue;
            };
            // Like its other subscriptions, a session's share falls silent.
            if !matches!(role, Role::Member(_)) {
                self.notify(
                    key,
                    Notice::Cancelled { channel: self.channels[channel].id, consumer },
                );
            }
            self.remove_consumer(consumer_key);
        }
    }
}
