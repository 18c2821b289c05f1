//! A session's subscriptions to queues that it shares: share groups, public queues and streams.

use slotmap::Key;

use crate::connection::{Channel, Consumer, Role};
use crate::keys::{ConsumerKey, QueueKey};
use crate::machine::Core;
use crate::machine::commands::Caller;
use crate::queue::Membership;
use crate::store::rows::{self, ReaderName};
use crate::{
    Declaration, Qos, QueueDefinition, QueueName, Refusal, RefusalKind, Subscription,
    SubscriptionTarget,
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
    pub(super) fn add_membership(
        &mut self,
        caller: Caller,
        key: QueueKey,
        Subscription { target, options, stream, .. }: &Subscription,
    ) -> Result<(), Refusal> {
        let id = match self.queues[key].session_mut().memberships.get(target) {
            // Starting a reader again would repeat what is on its way.
            Some(same)
                if (same.options, &same.stream) == (*options, stream)
                    && self.consumers.contains_key(same.consumer) =>
            {
                return Ok(());
            }
            Some(other) => other.id,
            None => self.check_room_to_subscribe(key).map(|()| self.store.new_id())?,
        };
        let (options, stream, (queue, consumer)) = (*options, stream.clone(), Default::default());
        let mut membership = Membership { id, queue, options, stream, consumer };
        self.join(caller, target, &mut membership)?;
        let own = &mut self.queues[key];
        if own.is_durable {
            let (target, stream) = (target.clone(), membership.stream.clone());
            self.store.put(id, &rows::Membership { session: own.id, target, options, stream });
        }
        if let Some(old) = own.session_mut().memberships.insert(target.clone(), membership) {
            self.remove_consumer(old.consumer);
            self.drop_member(old.queue);
        }
        Ok(())
    }

    /// Consumes the shared queue, which is made if it is missing and is not to be a stream.
    fn join(
        &mut self,
        caller: Caller,
        target: &SubscriptionTarget,
        membership: &mut Membership,
    ) -> Result<(), Refusal> {
        let definition =
            QueueDefinition::durable(shared_queue(target).expect("not a plain filter"));
        self.authorize_membership(caller, &definition.name)?;
        let stream = membership.stream.as_deref();
        let queue = match stream {
            Some(_) => self.named_queue(caller, &definition.name)?,
            None => self.declare_queue(caller, &definition, Declaration::IfMissing)?,
        };
        if stream.is_none() && self.queues[queue].stream.is_some() {
            let text = format!("{} is a stream: subscribe to it as one", self.locate_queue(queue));
            return Err(RefusalKind::PreconditionFailed.because(text));
        }
        self.check_exclusive_use(queue, false)?;
        let is_durable = self.queues[self.attachment(caller.connection)?.queue].is_durable;
        let name = is_durable.then_some(ReaderName::Membership(membership.id));
        let (read, selector) =
            (stream.map(|it| &it.read), stream.and_then(|it| it.selector.as_deref()));
        let reader = self.new_reader(caller, queue, read, selector, name)?;
        let mut options = membership.options;
        if reader.is_some() {
            options.max_qos = options.max_qos.min(Qos::AtLeastOnce);
        }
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
        let consumer =
            Consumer { reader, ..self.new_consumer(channel, queue, Role::Member(options)) };
        membership.consumer = self.add_consumer(consumer);
        self.drop_member(std::mem::replace(&mut membership.queue, queue));
        Ok(())
    }

    pub(super) fn resume_memberships(&mut self, caller: Caller, key: QueueKey) {
        let mut memberships = std::mem::take(&mut self.queues[key].session_mut().memberships);
        for (target, membership) in &mut memberships {
            if let Err(refusal) = self.join(caller, target, membership) {
                tracing::warn!("{} is not served: {refusal}", self.locate_queue(key));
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
        let membership = Membership {
            id,
            queue,
            options: row.options,
            stream: row.stream,
            consumer: ConsumerKey::null(),
        };
        self.queues[key].session_mut().memberships.insert(row.target, membership);
    }

    pub(super) fn leave(&mut self, membership: Membership, is_durable: bool) {
        if is_durable {
            self.store.delete::<rows::Membership>(membership.id);
        }
        self.remove_consumer(membership.consumer);
        self.forget_bookmark(membership.queue, &ReaderName::Membership(membership.id));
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
}
