//! A session's subscriptions. A filter is a binding of its own queue.

use std::sync::Arc;

use foldhash::HashSet;

use crate::keys::{BindingKey, QueueKey, VhostKey};
use crate::machine::Core;
use crate::machine::commands::Caller;
use crate::machine::topology::Bindings;
use crate::queue::{Mark, Queue};
use crate::routing::{Binding, Pattern, Target, Trie};
use crate::{Answer, Envelope, Refusal, SendRetained, Spelling, Subscription, SubscriptionTarget};

impl Core {
    pub fn subscribe(
        &mut self,
        caller: Caller,
        subscriptions: &[Subscription],
    ) -> Result<Answer, Refusal> {
        let key = self.attachment(caller.connection)?.queue;
        let mut scans = Vec::new();
        let subscribe = |subscription: &Subscription| match &subscription.target {
            SubscriptionTarget::Filter(filter) => {
                self.add_filter(caller, key, filter, subscription).map(|scan| scans.extend(scan))
            }
            _ => self.add_membership(caller, key, subscription),
        };
        let outcomes: Vec<_> = subscriptions.iter().map(subscribe).collect();
        // A filter that is repeated gets its retained set once.
        let mut started = HashSet::default();
        for binding in scans {
            if self.bindings.all.contains_key(binding) && started.insert(binding) {
                self.start_scan(caller.connection, key, binding);
            }
        }
        for refusal in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
            self.statistics.counters.refusals.count(refusal.kind);
        }
        Ok(Answer::Subscribed(outcomes))
    }

    pub fn unsubscribe(
        &mut self,
        caller: Caller,
        targets: &[SubscriptionTarget],
    ) -> Result<Answer, Refusal> {
        let key = self.attachment(caller.connection)?.queue;
        let unsubscribe = |target: &SubscriptionTarget| match target {
            SubscriptionTarget::Filter(filter) => {
                let binding = self.bindings.find(&self.filter_binding(caller.vhost, key, filter));
                binding.map(|binding| self.remove_binding(binding)).is_some()
            }
            target => {
                let queue = &mut self.queues[key];
                let (membership, is_durable) =
                    (queue.session_mut().memberships.remove(target), queue.is_durable);
                membership.map(|membership| self.leave(membership, is_durable)).is_some()
            }
        };
        Ok(Answer::Unsubscribed(targets.iter().map(unsubscribe).collect()))
    }

    pub(super) fn filter_binding(&self, vhost: VhostKey, queue: QueueKey, filter: &str) -> Binding {
        Binding::new(
            self.vhosts[vhost].topic_exchange,
            Target::Queue(queue),
            filter,
            Spelling::Slashes,
        )
    }

    pub(super) fn check_room_to_subscribe(&mut self, key: QueueKey) -> Result<(), Refusal> {
        let count =
            self.queues[key].bindings.len() + self.queues[key].session_mut().memberships.len();
        self.check_memory_to_bind(Target::Queue(key))?;
        self.check_subscriptions(count)
    }

    /// Returns the binding if it should get the retained set.
    fn add_filter(
        &mut self,
        caller: Caller,
        key: QueueKey,
        filter: &str,
        &Subscription { options, send_retained, .. }: &Subscription,
    ) -> Result<Option<BindingKey>, Refusal> {
        self.authorize_filter(caller, filter)?;
        let holder = self.queues[key].holder.clone();
        let binding = Binding { options, holder, ..self.filter_binding(caller.vhost, key, filter) };
        let existing = self.bindings.find(&binding);
        let binding = match existing {
            Some(same) if self.bindings.all[same].options == options => same,
            Some(other) => {
                self.remove_binding(other);
                self.create_binding(binding)
            }
            None => {
                self.check_room_to_subscribe(key)?;
                self.create_binding(binding)
            }
        };
        let wants_retained = send_retained == SendRetained::Always
            || send_retained == SendRetained::IfNew && existing.is_none();
        Ok(wants_retained.then_some(binding))
    }
}

/// The ids of a session's subscriptions that a message matched. Its mark has room for one, and the
/// others are found again from the session's filters.
pub(in crate::machine) fn subscription_ids(
    queue: &mut Queue,
    bindings: &Bindings,
    envelope: Envelope<'_>,
    mark: Mark,
) -> Arc<[u32]> {
    let id = mark.subscription_id();
    let Some(session) = queue.session.as_mut().filter(|_| mark.has(Mark::SEVERAL_IDS)) else {
        return [id].into();
    };
    let filters = session.subscription_ids.get_or_insert_with(|| {
        let mut filters = Box::<Trie<u32>>::default();
        for binding in queue.bindings.iter().map(|&key| &bindings.all[key]) {
            let pattern = Pattern::new(&binding.key, binding.spelling);
            filters.edit(&pattern, |ids| ids.push(binding.options.id));
        }
        filters
    });
    let (topic, mut ids) = (envelope.spelling.respelled(envelope.key, Spelling::Dots), vec![id]);
    filters.visit(topic.as_bytes(), true, |found| ids.extend(found.iter().filter(|&&id| id != 0)));
    ids.sort_unstable();
    ids.dedup();
    ids.into()
}
