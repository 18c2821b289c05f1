//! Policies that an operator puts while the broker runs. They are stored, and reach the queues that
//! exist a slice at a time.

use std::sync::Arc;

use troika_config::Policy;

use super::Core;
use super::timers::Timer;
use crate::keys::{Id, NEVER, QueueKey, VhostKey};
use crate::queue::Rule;
use crate::store::rows;
use crate::{PolicyView, Refusal, RefusalKind};

/// Matching a queue's name against the policies costs about as much as this many entries.
const QUEUE_WORK: usize = 64;

impl Core {
    pub fn policy_views(&self) -> Vec<PolicyView> {
        self.policies.views().cloned().collect()
    }

    fn compile_policy(name: &str, policy: Policy) -> Result<Rule, Refusal> {
        Rule::new(PolicyView { name: name.into(), policy, is_stored: true }).map_err(|cause| {
            RefusalKind::PreconditionFailed.because(format!("policy {name:?}: {cause}"))
        })
    }

    /// Says whether it is new.
    pub fn put_policy(&mut self, name: &str, policy: Policy) -> Result<bool, Refusal> {
        let vhost_name = policy.vhost.clone().unwrap_or_default();
        let vhost = self.find_vhost(&vhost_name).ok_or_else(|| {
            RefusalKind::NotFound.because(format!("no vhost '{}'", vhost_name.escape_debug()))
        })?;
        let row = rows::Policy::new(self.vhosts[vhost].id, name, &policy);
        let rule = Self::compile_policy(name, policy)?;
        let old_id = self.policies.remove(&vhost_name, name);
        let id = old_id.unwrap_or_else(|| self.store.new_id());
        self.store.put(id, &row);
        self.policies.add(id, rule);
        self.review_policies();
        Ok(old_id.is_none())
    }

    /// Says whether there was one.
    pub fn delete_policy(&mut self, vhost: &str, name: &str) -> bool {
        let Some(id) = self.policies.remove(vhost, name) else { return false };
        self.store.delete::<rows::Policy>(id);
        self.review_policies();
        true
    }

    pub(super) fn delete_policies_of(&mut self, vhost: &str) {
        let views = self.policies.views();
        let own = views.filter(|view| view.policy.vhost.as_deref() == Some(vhost));
        for name in own.map(|view| view.name.clone()).collect::<Vec<_>>() {
            self.delete_policy(vhost, &name);
        }
    }

    pub(super) fn recover_policy(
        &mut self,
        id: Id,
        vhost: VhostKey,
        row: rows::Policy,
    ) -> Result<(), String> {
        let policy = row.to_policy(&self.vhosts[vhost].name).ok_or("an unknown kind of policy")?;
        let rule = Self::compile_policy(&row.name, policy).map_err(|refusal| refusal.text)?;
        self.policies.add(id, rule);
        Ok(())
    }

    fn review_policies(&mut self) {
        self.policies.unreviewed = None;
        self.timers.insert((self.now, Timer::Policies));
    }

    pub fn is_reviewing_policies(&self) -> bool {
        self.policies.unreviewed.as_ref().is_none_or(|queues| !queues.is_empty())
    }

    pub(super) fn continue_review(&mut self) {
        let mut queues = self.policies.unreviewed.take().unwrap_or_else(|| self.queue_keys());
        while self.work > 0
            && let Some(key) = queues.pop()
        {
            self.spend(QUEUE_WORK);
            self.review_queue(key);
        }
        if queues.is_empty() {
            queues = Vec::new();
        } else {
            self.timers.insert((self.now, Timer::Policies));
        }
        self.policies.unreviewed = Some(queues);
    }

    fn review_queue(&mut self, key: QueueKey) {
        let Some(old) = self.queues.get(key).map(|queue| queue.settings.clone()) else { return };
        self.apply_policy(key);
        let queue = &mut self.queues[key];
        if queue.settings.expires_ms != old.expires_ms {
            match &queue.session {
                Some(session) if session.connection.is_none() => self.start_expiry(key),
                Some(_) => {}
                None => {
                    queue.ends_at = NEVER;
                    self.note_use(key);
                }
            }
        }
        if self.queues[key].settings != old {
            self.mark_dirty(key);
        }
    }

    pub(super) fn apply_policy(&mut self, key: QueueKey) {
        let queue = &mut self.queues[key];
        let rule = self.policies.find(&self.vhosts[queue.vhost].name, &queue.name);
        queue.policy = rule.map(|rule| rule.view.clone());
        queue.settings = match rule {
            Some(rule) => Arc::new(rule.apply(&queue.declared)),
            None => queue.declared.clone(),
        };
    }
}
