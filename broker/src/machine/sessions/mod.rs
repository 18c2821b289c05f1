//! Sessions: a queue that belongs to a client id, and to one connection at a time.

mod flow;
mod memberships;
mod packet_ids;
mod subscriptions;
mod wills;

pub(super) use subscriptions::subscription_ids;

use std::mem;

use slotmap::Key;
pub(super) use wills::PendingWill;

use super::commands::Caller;
use super::{Core, Failure, Wait};
use crate::connection::{Attachment, Channel, Role};
use crate::keys::{ChannelKey, ConnectionKey, Id, NEVER, QueueKey, Time};
use crate::queue::Session;
use crate::store::rows;
use crate::{
    Answer, Attach, Ending, Loss, NEVER_EXPIRES, QueueDefinition, QueueName, Refusal, RefusalKind,
};

impl Core {
    pub(super) fn attach(&mut self, caller: Caller, attach: &Attach) -> Result<Answer, Failure> {
        if self.connections[caller.connection].attachment.is_some() {
            return Err(RefusalKind::PreconditionFailed.because("it has a session already").into());
        }
        if let Some(will) = &attach.will
            && self.check_publish(caller.vhost, &will.message)?.is_none()
        {
            self.declare_destination(caller, &will.message, false)?;
        }
        if let Some(will) = attach.will.as_ref().filter(|will| will.message.envelope().retain) {
            self.check_memory_to_retain(caller.vhost, &will.message)?;
        }
        let name = QueueName::Session(attach.client_id.clone());
        let mut existing = self.vhosts[caller.vhost].queue(&name);
        if let Some(key) = existing {
            let queue = &mut self.queues[key];
            if let Some(holder) = queue.session_mut().connection {
                self.end(holder, Ending::TakenOver);
                return Err(Wait::Queue(key).into());
            }
            if attach.clean_start || queue.ends_at <= self.now {
                self.remove_queue(key);
                existing = None;
            }
        }
        if existing.is_none() {
            self.check_memory_to_declare(caller)?;
        }
        self.replace_will(caller, attach, existing.is_some());
        let durable = attach.expiry_seconds > 0;
        let key = existing.unwrap_or_else(|| {
            self.create_queue(
                caller.vhost,
                QueueDefinition { durable, ..QueueDefinition::durable(name) },
            )
        });
        self.claim_queue(caller, key, existing.is_none());
        self.queues[key].session_mut().connection = Some(caller.connection);
        self.set_life(key, rows::Session { expiry_seconds: attach.expiry_seconds, ends_at: None });

        let own_channel = self.channels.insert(Channel::new(caller.connection, caller.channel));
        let connection = &mut self.connections[caller.connection];
        connection.window = attach.max_inflight.into();
        connection.attachment =
            Some(Attachment { queue: key, own_channel, shared_channel: ChannelKey::null() });
        self.add_consumer(self.new_consumer(own_channel, key, Role::Session));
        self.resume_memberships(caller, key);
        self.announce(caller.connection, key, "connected");
        Ok(Answer::Session { resumed: existing.is_some() })
    }

    #[inline(always)]
    fn attachment(&self, connection: ConnectionKey) -> Result<Attachment, Refusal> {
        let attachment = self.connections[connection].attachment;
        attachment.ok_or_else(|| RefusalKind::Skipped.because("the connection has no session"))
    }

    fn set_life(&mut self, key: QueueKey, life: rows::Session) {
        let queue = &mut self.queues[key];
        if mem::replace(&mut queue.session_mut().life, life) != life && queue.is_durable {
            self.store.put(queue.id, &life);
        }
        queue.ends_at = life.ends_at.unwrap_or(NEVER);
        self.set_queue_timer(key, life.ends_at.unwrap_or(NEVER));
    }

    /// Starts the time for which a session outlives its connection, unless it ends sooner already.
    pub(super) fn start_expiry(&mut self, key: QueueKey) {
        let queue = &mut self.queues[key];
        let life = queue.session_mut().life;
        let cap = self.settings.mqtt.max_session_expiry_seconds.unwrap_or(NEVER_EXPIRES);
        let seconds =
            Some(life.expiry_seconds.min(cap)).filter(|&seconds| seconds != NEVER_EXPIRES);
        let limits_ms =
            [seconds.map(|seconds| u64::from(seconds) * 1_000), queue.settings.expires_ms];
        let ends = limits_ms.into_iter().flatten().map(|life_ms| self.now.saturating_add(life_ms));
        self.set_life(key, rows::Session { ends_at: ends.chain(life.ends_at).min(), ..life });
    }

    pub(super) fn disconnect(
        &mut self,
        caller: Caller,
        discard_will: bool,
        expiry_seconds: Option<u32>,
    ) -> Result<(), Refusal> {
        let key = self.attachment(caller.connection)?.queue;
        if let Some(expiry_seconds) = expiry_seconds.filter(|_| self.queues[key].is_durable) {
            self.set_life(key, rows::Session { expiry_seconds, ends_at: None });
        }
        if discard_will {
            self.take_will(caller.vhost, &self.client_id(key));
        }
        Ok(())
    }

    pub(super) fn detach(&mut self, connection: ConnectionKey) {
        let Some(attachment) = self.connections[connection].attachment.take() else { return };
        let key = attachment.queue;
        let session = self.queues[key].session_mut();
        session.connection = None;
        let unsent = session.volatile.len() as u64;
        session.volatile.clear(&mut self.store);
        self.count_loss(key, Loss::OfflineSubscriber, unsent);
        self.connections[connection].about.session = Some(key);
        self.remove_channel(attachment.own_channel);
        self.start_expiry(key);
        self.announce(connection, key, "disconnected");

        let (vhost, client_id) = (self.queues[key].vhost, self.client_id(key));
        let ends_at: Time = self.queues[key].ends_at;
        self.connections.wake_all(&mut self.queues[key].waiters);
        if ends_at <= self.now {
            self.remove_queue(key);
        }
        if !self.is_shutting_down {
            self.arm_will(vhost, &client_id, ends_at);
        }
    }

    pub(super) fn client_id(&self, key: QueueKey) -> String {
        match &self.queues[key].name {
            QueueName::Session(client_id) => client_id.clone(),
            other => unreachable!("{other} is no session"),
        }
    }

    /// The session's queue is being deleted.
    pub(super) fn remove_session(&mut self, id: Id, is_durable: bool, session: Session) {
        for membership in session.memberships.into_values() {
            self.leave(membership, is_durable);
        }
        if is_durable {
            self.store.delete::<rows::Session>(id);
            for packet_id in session.received {
                self.store.delete::<rows::Received>(rows::Received::id(id, packet_id));
            }
        }
    }
}
