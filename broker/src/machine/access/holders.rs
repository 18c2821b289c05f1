//! Queues and bindings remember whose they are, and carry only what that user may read.

use super::Charge;
use crate::access::{Direction, Holder, Reach, Rights, Verb};
use crate::keys::{BindingKey, QueueKey};
use crate::machine::Core;
use crate::machine::commands::Caller;
use crate::queue::Mark;
use crate::routing::{Binding, Pattern, Target};
use crate::store::rows;
use crate::{Identity, Loss, Spelling, TOPIC_EXCHANGE};

pub(in crate::machine) fn identity_of(holder: &Holder) -> Option<Identity> {
    holder.as_ref().map(|rights| rights.identity.clone())
}

fn is_same_identity(a: &Holder, b: &Holder) -> bool {
    a.as_ref().map(|rights| &rights.identity) == b.as_ref().map(|rights| &rights.identity)
}

impl Core {
    /// Gives the queue to the caller if it is new, or is a session or a subscription that resumes.
    pub(in crate::machine) fn claim_queue(&mut self, caller: Caller, key: QueueKey, is_new: bool) {
        let holder = self.connections[caller.connection].rights.clone();
        if holder.is_none() || !(is_new || self.queues[key].is_private()) {
            return;
        }
        self.hold_queue(key, holder.clone());
        for binding in self.queues[key].bindings.clone() {
            self.hold_binding(binding, holder.clone());
        }
    }

    pub(super) fn hold_queue(&mut self, key: QueueKey, holder: Holder) {
        let queue = &self.queues[key];
        if queue.is_durable && !is_same_identity(&queue.holder, &holder) {
            let row = rows::Queue {
                vhost: self.vhosts[queue.vhost].id,
                name: queue.name.clone(),
                auto_delete: queue.auto_delete,
                settings: (*queue.declared).clone(),
                holder: identity_of(&holder),
            };
            self.store.put(queue.id, &row);
        }
        self.set_queue_holder(key, holder);
        let queue = &mut self.queues[key];
        queue.rechecks &= queue.len() > 0 || queue.unacked > 0;
    }

    pub(in crate::machine) fn set_queue_holder(&mut self, key: QueueKey, holder: Holder) {
        self.charge_queue(key, Charge::Remove);
        if let Some(old) = self.queues[key].holder.take() {
            self.account(old.user()).queues.remove(&key);
        }
        if let Some(rights) = &holder {
            self.account(rights.user()).queues.insert(key);
            self.access.has_quotas |= rights.limits.stored_bytes.is_some();
        }
        let queue = &mut self.queues[key];
        queue.rechecks = queue.is_private() && holder.as_ref().is_some_and(|it| !it.reads_all);
        queue.holder = holder;
        self.charge_queue(key, Charge::Add);
    }

    /// Whose a binding that the caller makes would be. One from another exchange to a public queue
    /// is plumbing, which must not stop when whoever laid it loses a right.
    pub(in crate::machine) fn binding_holder(&self, caller: Caller, binding: &Binding) -> Holder {
        let is_subscription =
            self.exchanges[binding.exchange].is_topic_exchange || self.feeds_private_queue(binding);
        self.connections[caller.connection].rights.clone().filter(|_| is_subscription)
    }

    /// Such a binding is its queue's holder's, so its row need not say.
    pub(in crate::machine) fn feeds_private_queue(&self, binding: &Binding) -> bool {
        matches!(binding.target, Target::Queue(key) if self.queues[key].is_private())
    }

    /// Binding again hands a binding over, unless that would take messages from another user.
    pub(in crate::machine) fn claim_binding(&mut self, key: BindingKey, holder: Holder) {
        let binding = &self.bindings.all[key];
        let is_own = binding.holder.as_deref().zip(holder.as_deref());
        let is_own = is_own.is_some_and(|(old, new)| old.is_same_user(new));
        if is_own || !self.needs_guard(binding, holder.as_deref()) {
            self.hold_binding(key, holder);
        }
    }

    pub(super) fn hold_binding(&mut self, key: BindingKey, holder: Holder) {
        let is_guarded = self.needs_guard(&self.bindings.all[key], holder.as_deref());
        let binding = &mut self.bindings.all[key];
        if std::mem::replace(&mut binding.is_guarded, is_guarded) != is_guarded {
            let slot = binding.slot as usize;
            self.exchanges[binding.exchange]
                .edit(binding, |routes| routes[slot].is_guarded = is_guarded);
        }
        let old = std::mem::replace(&mut binding.holder, holder);
        let binding = &self.bindings.all[key];
        if let Some(id) = binding.id
            && !is_same_identity(&old, &binding.holder)
            && !self.feeds_private_queue(binding)
        {
            let row = self.binding_row(binding);
            self.store.put(id, &row);
        }
    }

    /// Whether the binding can match a message that `rights` do not cover.
    pub(in crate::machine) fn needs_guard(
        &self,
        binding: &Binding,
        rights: Option<&Rights>,
    ) -> bool {
        let Some(rights) = rights.filter(|rights| !rights.reads_all) else { return false };
        let exchange = &self.exchanges[binding.exchange];
        if exchange.is_topic_exchange {
            let pattern = Pattern::new(&binding.key, binding.spelling);
            rights.reach(Direction::Subscribe, &pattern) != Reach::All
        } else {
            !rights.may(Verb::Read, &exchange.definition.name)
        }
    }

    /// A backlog may be older than its reader's rights.
    #[inline(always)]
    pub(in crate::machine) fn drop_if_denied(&mut self, key: QueueKey, place: (u8, usize)) -> bool {
        self.queues[key].rechecks && self.recheck(key, place)
    }

    #[cold]
    fn recheck(&mut self, key: QueueKey, (priority, index): (u8, usize)) -> bool {
        let queue = &self.queues[key];
        let item = queue.lanes[usize::from(priority)].item(index);
        let (Some(rights), Some(message)) = (&queue.holder, &item.message) else { return false };
        let is_from_topics = |&binding: &BindingKey| {
            self.exchanges[self.bindings.all[binding].exchange].is_topic_exchange
        };
        let envelope = message.envelope();
        let topic = envelope.spelling.respelled(envelope.key, Spelling::Dots);
        let is_denied = envelope.exchange == TOPIC_EXCHANGE.as_bytes()
            && queue.bindings.first().is_none_or(is_from_topics)
            && !item.mark.has(Mark::SHARED)
            && !item.is_under_way()
            && !rights.allows(Direction::Subscribe, topic.as_bytes());
        if is_denied {
            let lane = self.queues[key].lane_mut(priority);
            let item = lane.take(index, &mut self.store);
            lane.finish(&item, &mut self.store);
            self.count_loss(key, Loss::Forbidden, 1);
            self.spend(1);
        }
        is_denied
    }
}
