//! Declaring, finding and deleting queues.

use std::mem;
use std::sync::Arc;

use super::{check_length, check_unreserved, inequivalent};
use crate::keys::{ConnectionKey, Id, NEVER, QueueKey, VhostKey};
use crate::machine::access::Charge;
use crate::machine::commands::Caller;
use crate::machine::timers::Timer;
use crate::machine::{Core, Failure};
use crate::queue::Queue;
use crate::store::rows;
use crate::{Answer, Declaration, Loss, QueueDefinition, QueueName, Refusal, RefusalKind};

impl Core {
    pub fn locate_queue(&self, key: QueueKey) -> String {
        self.locate(self.queues[key].vhost, &self.queues[key].name)
    }

    /// Refused if it is another connection's.
    pub fn find_queue(
        &self,
        caller: Caller,
        name: &QueueName,
    ) -> Result<Option<QueueKey>, Refusal> {
        match self.vhosts[caller.vhost].queue(name) {
            Some(key) if self.queues[key].owner.is_some_and(|owner| owner != caller.connection) => {
                Err(self.locked(key))
            }
            found => Ok(found),
        }
    }

    fn locked(&self, key: QueueKey) -> Refusal {
        let queue = self.locate_queue(key);
        RefusalKind::Locked.because(format!("cannot obtain exclusive access to locked {queue}"))
    }

    pub fn named_queue(&self, caller: Caller, name: &QueueName) -> Result<QueueKey, Refusal> {
        self.find_queue(caller, name)?.ok_or_else(|| {
            RefusalKind::NotFound.because(format!("no {}", self.locate(caller.vhost, name)))
        })
    }

    pub fn declare_queue(
        &mut self,
        caller: Caller,
        definition: &QueueDefinition,
        declaration: Declaration,
    ) -> Result<QueueKey, Refusal> {
        self.authorize_declaration(caller, definition, declaration)?;
        if let Some(key) = self.find_queue(caller, &definition.name)? {
            if declaration != Declaration::IfMissing {
                self.check_equivalent(key, definition)?;
            }
            self.claim_queue(caller, key, false);
            return Ok(key);
        }
        if let QueueName::Public(name) = &definition.name {
            if declaration != Declaration::Generated {
                check_unreserved("queue", name)?;
            }
            check_length("a queue", name)?;
        }
        let QueueDefinition { name, durable, exclusive, auto_delete, settings } = definition;
        let is_lasting =
            matches!(name, QueueName::Public(_)) && *durable && !exclusive && !auto_delete;
        if settings.is_stream && !is_lasting {
            let text = "a stream is a durable, named queue, and neither exclusive nor auto-delete";
            return Err(RefusalKind::PreconditionFailed.because(text));
        }
        self.check_memory_to_declare(caller)?;
        let key = self.create_queue(caller.vhost, definition.clone());
        self.claim_queue(caller, key, true);
        if definition.exclusive {
            self.queues[key].owner = Some(caller.connection);
            self.connections[caller.connection].exclusive_queues.insert(key);
        }
        Ok(key)
    }

    pub fn declare_for_consumer(
        &mut self,
        caller: Caller,
        definition: &QueueDefinition,
        declaration: Declaration,
    ) -> Result<(), Refusal> {
        let is_new = self.vhosts[caller.vhost].queue(&definition.name).is_none();
        let key = self.declare_queue(caller, definition, declaration)?;
        self.connections[caller.connection].tentative_queue = is_new.then_some(key);
        Ok(())
    }

    /// Others may have found the queue between two of the connection's turns.
    pub fn withdraw_tentative_queue(&mut self, connection: ConnectionKey) {
        let is_unused =
            |queue: &Queue| queue.len() == 0 && queue.unacked == 0 && queue.consumers.is_empty();
        if let Some(key) = self.connections[connection].tentative_queue.take()
            && self.queues.get(key).is_some_and(is_unused)
        {
            self.remove_queue(key);
        }
    }

    fn check_equivalent(&self, key: QueueKey, definition: &QueueDefinition) -> Result<(), Refusal> {
        let queue = &self.queues[key];
        if definition.exclusive != queue.owner.is_some() {
            return Err(self.locked(key));
        }
        let difference = if !definition.exclusive && definition.durable != queue.is_durable {
            Some("durable")
        } else if definition.auto_delete != queue.auto_delete {
            Some("auto_delete")
        } else {
            queue.declared.difference(&definition.settings)
        };
        difference.map_or(Ok(()), |argument| Err(inequivalent(argument, &self.locate_queue(key))))
    }

    pub fn create_queue(&mut self, vhost: VhostKey, definition: QueueDefinition) -> QueueKey {
        let QueueDefinition { name, durable, exclusive, auto_delete, settings } = definition;
        let (id, is_durable) = (self.store.new_id(), durable && !exclusive);
        let row =
            rows::Queue { vhost: self.vhosts[vhost].id, name, auto_delete, settings, holder: None };
        if is_durable {
            self.store.put(id, &row);
        }
        self.add_queue(id, vhost, row, is_durable)
    }

    pub fn add_queue(
        &mut self,
        id: Id,
        vhost: VhostKey,
        row: rows::Queue,
        is_durable: bool,
    ) -> QueueKey {
        let is_plain = row.settings == *self.plain_settings;
        let declared = if is_plain { self.plain_settings.clone() } else { Arc::new(row.settings) };
        let mut queue = Queue::new(id, vhost, row.name, is_durable, declared);
        queue.auto_delete = row.auto_delete;
        let client_id = if let QueueName::Session(id) = &queue.name { Some(&id[..]) } else { None };
        let holder = self.rights_of(row.holder.as_ref(), vhost, client_id);
        let key = self.queues.insert(queue);
        self.vhosts[vhost].insert_queue(&self.queues[key].name, key);
        self.charge_queue(key, Charge::Add);
        self.apply_policy(key);
        self.set_queue_holder(key, holder);
        self.note_use(key);
        key
    }

    /// Starts again the time for which a queue may go unused. A session has its own rule.
    pub fn note_use(&mut self, key: QueueKey) {
        let queue = &mut self.queues[key];
        if let (Some(life_ms), None) = (queue.settings.expires_ms, &queue.session) {
            let is_unused = queue.consumers.is_empty();
            let ends_at = if is_unused { self.now.saturating_add(life_ms) } else { NEVER };
            queue.ends_at = ends_at;
            self.set_queue_timer(key, ends_at);
        }
    }

    pub fn inspect_queue(&mut self, key: QueueKey) -> Result<Answer, Failure> {
        self.await_trim(key)?;
        self.note_use(key);
        let queue = &self.queues[key];
        Ok(Answer::Queue { messages: queue.count(), consumers: queue.consumers.len() as u32 })
    }

    pub fn purge_queue(&mut self, caller: Caller, name: &QueueName) -> Result<Answer, Refusal> {
        self.require_login(caller, "purge a queue")?;
        let key = self.named_queue(caller, name)?;
        let queue = &mut self.queues[key];
        let count = queue.count();
        queue.lanes.iter_mut().for_each(|lane| lane.purge(&mut self.store));
        self.count_loss(key, Loss::Purged, count.into());
        Ok(Answer::Count(count))
    }

    pub fn delete_queue(
        &mut self,
        caller: Caller,
        name: &QueueName,
        if_unused: bool,
        if_empty: bool,
    ) -> Result<Answer, Refusal> {
        let found = self.find_queue(caller, name)?;
        let is_own = found.is_some_and(|key| self.queues[key].owner.is_some());
        if matches!(name, QueueName::Public(_)) && !is_own {
            self.require_login(caller, "delete a queue")?;
        }
        let Some(key) = found else { return Ok(Answer::Count(0)) };
        let (queue, count) = (&self.queues[key], self.queues[key].count());
        let objection = if if_unused && !queue.consumers.is_empty() {
            "in use"
        } else if if_empty && count > 0 {
            "not empty"
        } else {
            self.remove_queue(key);
            return Ok(Answer::Count(count));
        };
        Err(RefusalKind::PreconditionFailed
            .because(format!("{} {objection}", self.locate_queue(key))))
    }

    pub fn remove_queue(&mut self, key: QueueKey) {
        let Some(queue) = self.queues.get_mut(key) else { return };
        for consumer in mem::take(&mut queue.consumers) {
            self.revoke_consumer(consumer);
        }
        while let Some(&binding) = self.queues[key].bindings.last() {
            self.remove_binding(binding);
        }
        self.forget_bookmarks(key, |_| true);
        self.set_queue_holder(key, None);
        self.charge_queue(key, Charge::Remove);

        let mut queue = self.queues.remove(key).expect("just seen");
        self.statistics.counters.lose(Loss::QueueDeleted, queue.len() + u64::from(queue.unacked));
        self.vhosts[queue.vhost].remove_queue(&queue.name);
        self.timers.remove(&(queue.timer, Timer::Queue(key)));
        self.connections.wake_all(&mut queue.waiters);
        if let Some(owner) = queue.owner {
            self.connections[owner].exclusive_queues.remove(&key);
        }
        if let Some(session) = queue.session {
            self.remove_session(queue.id, queue.is_durable, *session);
        }
        if let Some(mut stream) = queue.stream {
            stream.drop_tail_before(u64::MAX, &mut self.store);
        }
        queue.lanes.into_iter().for_each(|lane| lane.delete(&mut self.store));
        if queue.is_durable {
            self.store.delete::<rows::Queue>(queue.id);
        }
    }
}
