//! Puts the retained set into the queue of a new binding, a slice at a time.
//!
//! From there it leaves like any backlog: at the subscriber's pace, with none of it dropped but
//! what a quota has no room for, and copy upon copy that the disk has none for. The command that
//! asked for it is answered once all of it is in.

use crate::keys::{BindingKey, ConnectionKey, QueueKey};
use crate::machine::Core;
use crate::queue::{Arrival, Mark};
use crate::retained::{Scan, Value};
use crate::routing::{Pattern, Subject};
use crate::{Message, Qos, Spelling};

/// Matching and queueing a value costs about as much as this many entries.
const VALUE_WORK: usize = 8;

impl Core {
    pub fn start_scan(
        &mut self,
        connection: ConnectionKey,
        key: QueueKey,
        binding_key: BindingKey,
    ) {
        let (queue, binding) = (&mut self.queues[key], &self.bindings.all[binding_key]);
        let pattern = Pattern::new(&binding.key, binding.spelling);
        if let Some(scan) = self.vhosts[queue.vhost].retained.scan(binding_key, &pattern) {
            queue.scans.push_back(scan);
            self.connections[connection].deferred = Some(Box::new((key, None)));
        }
    }

    /// Goes on until the connection's reply is out or the slice is over.
    pub fn resume_deferred(&mut self, connection: ConnectionKey) {
        let Some(&(key, _)) = self.connections[connection].deferred.as_deref() else { return };
        while let Some(queue) = self.queues.get_mut(key)
            && let Some(scan) = queue.scans.front_mut()
        {
            if self.work == 0 {
                return;
            }
            let (binding, limit) = (scan.binding, self.work.div_ceil(VALUE_WORK));
            let (values, seen) = self.vhosts[queue.vhost].retained.advance(scan, limit);
            if seen < limit {
                queue.scans.pop_front();
            }
            self.spend(seen * VALUE_WORK + 1);
            values.iter().for_each(|value| self.push_retained(key, binding, value));
            self.stop_scans_if_flooded(key);
        }
        if let Some((_, Some(answer))) =
            self.connections[connection].deferred.take().map(|pair| *pair)
        {
            let gate = self.store.gate();
            self.reply(connection, gate, answer);
        }
        if let Some(queue) = self.queues.get_mut(key) {
            queue.scans.shrink_to_fit();
            self.mark_dirty(key);
        }
    }

    /// Each filter, and each repeat of one, gets the set anew, and there is no publisher to hold.
    fn stop_scans_if_flooded(&mut self, key: QueueKey) {
        let queue = &self.queues[key];
        let whole_set = self.vhosts[queue.vhost].retained.len() as u64;
        if !queue.scans.is_empty() && queue.len() > whole_set && self.crowds_disk(key) {
            let (filters, name) = (queue.scans.len(), self.locate_queue(key));
            tracing::warn!(filters, "the disk is filling: {name} gets no more retained messages");
            self.queues[key].scans.clear();
        }
    }

    /// A topic's retained value must not follow a live message, which is newer.
    #[cold]
    pub fn advance_scans_for(&mut self, key: QueueKey, live: &Message) {
        let queue = &mut self.queues[key];
        let retained = &self.vhosts[queue.vhost].retained;
        let early = |scan: &mut Scan| Some((retained.advance_early(scan, live)?, scan.binding));
        let owed: Vec<_> = queue.scans.iter_mut().filter_map(early).collect();
        owed.iter().for_each(|(value, binding)| self.push_retained(key, *binding, value));
    }

    fn push_retained(&mut self, key: QueueKey, binding: BindingKey, value: &Value) {
        let Some(binding) = self.bindings.all.get(binding) else { return };
        let is_denied = || {
            let envelope = value.message.envelope();
            let topic = envelope.spelling.respelled(envelope.key, Spelling::Dots);
            !binding.admits(&self.exchanges[binding.exchange], topic.as_bytes())
        };
        if value.expiry <= self.now
            || binding.is_guarded && is_denied()
            || !binding.selects(&Subject::new(&value.message, &self.dialects))
        {
            return;
        }
        let options = binding.options;
        if self.access.has_quotas && !self.charge_retained(key, value) {
            return;
        }
        let queue = &mut self.queues[key];
        let qos = match queue.session {
            Some(_) => value.message.qos().min(options.max_qos),
            None => Qos::AtLeastOnce,
        };
        let mut arrival = Arrival {
            position: value.position,
            expiry: value.expiry,
            is_transient: value.position == 0,
            ..Arrival::new(&value.message, self.now)
        };
        queue.push(&mut arrival, Mark::new(qos, true, options.id), self.now, &mut self.store);
    }
}
