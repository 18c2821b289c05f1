//! A session's subscriptions: bindings of its own queue, and memberships of queues that it shares.

use std::sync::Arc;

use foldhash::HashSet;
use slotmap::Key;

use crate::connection::{Channel, Role};
use crate::keys::{BindingKey, ConsumerKey, QueueKey, VhostKey};
use crate::machine::Core;
use crate::machine::commands::Caller;
use crate::queue::{Mark, Membership};
use crate::routing::{Binding, Pattern, Target, Trie};
use crate::store::rows;
use crate::{
    Answer, Declaration, Message, QueueDefinition, QueueName, Refusal, SendRetained, Spelling,
    Subscription, SubscriptionOptions, SubscriptionTarget,
};

fn shared_queue(target: &SubscriptionTarget) -> Option<QueueName> {
    match target.clone() {
        SubscriptionTarget::Filter(_) => None,
        SubscriptionTarget::Shared { group, filter } => {
            Some(QueueName::ShareGroup { group, filter })
        }
        SubscriptionTarget::Queue(name) => Some(QueueName::Public(name)),
    }
}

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
            target => self.add_membership(caller, key, target, subscription.options),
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

    fn filter_binding(&self, vhost: VhostKey, queue: QueueKey, filter: &str) -> Binding {
        Binding::new(
            self.vhosts[vhost].topic_exchange,
            Target::Queue(queue),
            filter,
            Spelling::Slashes,
        )
    }

    fn check_room_to_subscribe(&mut self, key: QueueKey) -> Result<(), Refusal> {
        let count =
            self.queues[key].bindings.len() + self.queues[key].session_mut().memberships.len();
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

    fn add_membership(
        &mut self,
        caller: Caller,
        key: QueueKey,
        target: &SubscriptionTarget,
        options: SubscriptionOptions,
    ) -> Result<(), Refusal> {
        if !self.queues[key].session_mut().memberships.contains_key(target) {
            self.check_room_to_subscribe(key)?;
        }
        let (queue, consumer) = self.join(caller, target, options)?;
        let membership = Membership { id: self.store.new_id(), queue, options, consumer };
        let own = &mut self.queues[key];
        let is_durable = own.is_durable;
        if is_durable {
            self.store.put(
                membership.id,
                &rows::Membership { session: own.id, target: target.clone(), options },
            );
        }
        if let Some(old) = own.session_mut().memberships.insert(target.clone(), membership) {
            self.leave(old, is_durable);
        }
        Ok(())
    }

    /// Consumes the shared queue, which is made if it is missing.
    fn join(
        &mut self,
        caller: Caller,
        target: &SubscriptionTarget,
        options: SubscriptionOptions,
    ) -> Result<(QueueKey, ConsumerKey), Refusal> {
        let definition =
            QueueDefinition::durable(shared_queue(target).expect("not a plain filter"));
        self.authorize_membership(caller, &definition.name)?;
        let queue = self.declare_queue(caller, &definition, Declaration::IfMissing)?;
        self.check_exclusive_use(queue, false)?;
        if let SubscriptionTarget::Shared { filter, .. } = target
            && self.queues[queue].bindings.is_empty()
        {
            self.create_binding(self.filter_binding(caller.vhost, queue, filter));
        }
        self.queues[queue].member_count += 1;
        let attachment = self.connections[caller.connection].attachment.as_mut().expect("attached");
        if attachment.shared_channel.is_null() {
            attachment.shared_channel =
                self.channels.insert(Channel::new(caller.connection, caller.channel));
        }
        let channel = attachment.shared_channel;
        Ok((queue, self.add_consumer(self.new_consumer(channel, queue, Role::Member(options)))))
    }

    pub(super) fn resume_memberships(&mut self, caller: Caller, key: QueueKey) {
        let mut memberships = std::mem::take(&mut self.queues[key].session_mut().memberships);
        for (target, membership) in &mut memberships {
            match self.join(caller, target, membership.options) {
                Ok((queue, consumer)) => {
                    self.drop_member(membership.queue);
                    (membership.queue, membership.consumer) = (queue, consumer);
                }
                Err(refusal) => {
                    tracing::warn!("{} is not served: {refusal}", self.locate_queue(key))
                }
            }
        }
        self.queues[key].session_mut().memberships = memberships;
    }

    pub fn recover_membership(&mut self, key: QueueKey, id: u64, row: rows::Membership) {
        let vhost = &self.vhosts[self.queues[key].vhost];
        let queue =
            shared_queue(&row.target).and_then(|name| vhost.queue(&name)).unwrap_or_default();
        if let Some(queue) = self.queues.get_mut(queue) {
            queue.member_count += 1;
        }
        let membership =
            Membership { id, queue, options: row.options, consumer: ConsumerKey::null() };
        self.queues[key].session_mut().memberships.insert(row.target, membership);
    }

    pub(super) fn leave(&mut self, membership: Membership, is_durable: bool) {
        if is_durable {
            self.store.delete::<rows::Membership>(membership.id);
        }
        self.remove_consumer(membership.consumer);
        self.drop_member(membership.queue);
    }

    /// A share group ends with its last member.
    fn drop_member(&mut self, key: QueueKey) {
        let Some(queue) = self.queues.get_mut(key) else { return };
        queue.member_count -= 1;
        if queue.is_abandoned_group() {
            self.remove_queue(key);
        }
    }

    /// A mark has room for one id. The others are found again from the session's filters.
    pub fn subscription_ids(&mut self, key: QueueKey, message: &Message, mark: Mark) -> Arc<[u32]> {
        let (queue, mut ids) = (&mut self.queues[key], vec![mark.subscription_id()]);
        if let Some(session) = queue.session.as_mut().filter(|_| mark.has(Mark::SEVERAL_IDS)) {
            let filters = session.subscription_ids.get_or_insert_with(|| {
                let mut filters = Box::<Trie<u32>>::default();
                for binding in queue.bindings.iter().map(|&key| &self.bindings.all[key]) {
                    let pattern = Pattern::new(&binding.key, binding.spelling);
                    filters.edit(&pattern, |ids| ids.push(binding.options.id));
                }
                filters
            });
            let envelope = message.envelope();
            let topic = envelope.spelling.respelled(envelope.key, Spelling::Dots);
            filters.visit(topic.as_bytes(), true, |found| {
                ids.extend(found.iter().filter(|&&id| id != 0))
            });
            ids.sort_unstable();
            ids.dedup();
        }
        ids.into()
    }
}
