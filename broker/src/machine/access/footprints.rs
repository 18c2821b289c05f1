//! The memory that each user's queues, exchanges and bindings take, and retained messages.
//!
//! Unlike a backlog they cannot go to disk, and holding publishers back frees none of it. So a user
//! may hold only a multiple of the memory that is still free: the largest stops first, and before
//! the limit is reached. Sizes are estimates, but free memory is measured, which makes up for that.

use foldhash::HashMap;

use crate::keys::{QueueKey, VhostKey};
use crate::machine::Core;
use crate::machine::commands::Caller;
use crate::routing::{Binding, Exchange, Target};
use crate::store::rows::ReaderName;
use crate::{Message, QueueName, Refusal, RefusalKind, Spelling, Value};

/// Alone, a user gets three quarters of what the broker itself leaves.
const HELD_PER_FREE: u64 = 3;
const OWN_BYTES: u64 = 32 << 20;
/// Consumers must get in while memory is short, so this part of the limit is anyone's, until the
/// limit is passed by twice as much.
const LIMIT_PER_SHARE: u64 = 16;
const LEAST_ALLOWANCE_BYTES: u64 = 256 << 10;
/// While memory is short, this many consumers or subscriptions are enough for one client.
const SUBSCRIPTIONS_WHEN_SHORT: usize = 1_000;

const OBJECT_BYTES: usize = 768;
const BINDING_BYTES: usize = 256;
const VALUE_BYTES: u64 = 96;
const LEVEL_BYTES: usize = 64;
/// Text is also in an index, and in a row on its way to disk.
const COPIES: usize = 2;

/// By user name. What guests and imports made is under the empty one.
#[derive(Default)]
pub(super) struct Footprints(HashMap<Box<str>, i64>);

impl Footprints {
    fn add(&mut self, user: &str, bytes: i64) {
        match self.0.get_mut(user) {
            Some(total) if *total + bytes == 0 => drop(self.0.remove(user)),
            Some(total) => *total += bytes,
            None => drop(self.0.insert(user.into(), bytes)),
        }
    }
}

#[derive(Clone, Copy)]
pub(in crate::machine) enum Charge {
    Add = 1,
    Remove = -1,
}

fn binding_bytes(binding: &Binding) -> usize {
    let separator = if binding.spelling == Spelling::Dots { '.' } else { '/' };
    let levels = binding.key.matches(separator).count();
    let selector_bytes = binding.selector_source().map_or(0, str::len);
    let text_bytes = binding.key.len() + Value::table_bytes(&binding.arguments) + selector_bytes;
    BINDING_BYTES + levels * LEVEL_BYTES + COPIES * text_bytes
}

fn name_bytes(name: &QueueName) -> usize {
    match name {
        QueueName::Public(name) | QueueName::Session(name) | QueueName::Subscription(name) => {
            name.len()
        }
        QueueName::ShareGroup { group, filter } => group.len() + filter.len(),
        QueueName::Delay(_) => 0,
    }
}

fn allowance_bytes(used_bytes: u64, limit_bytes: u64) -> u64 {
    // A burst can be over before memory is measured again.
    let most_bytes = limit_bytes.saturating_sub(OWN_BYTES) / (HELD_PER_FREE + 1) * HELD_PER_FREE;
    let by_free = limit_bytes.saturating_sub(used_bytes).saturating_mul(HELD_PER_FREE);
    let share_bytes = limit_bytes / LIMIT_PER_SHARE;
    let has_share = used_bytes.saturating_sub(limit_bytes) < 2 * share_bytes;
    by_free.min(most_bytes).max(u64::from(has_share) * share_bytes).max(LEAST_ALLOWANCE_BYTES)
}

impl Core {
    /// With its bindings.
    pub(in crate::machine) fn charge_queue(&mut self, key: QueueKey, charge: Charge) {
        let queue = &self.queues[key];
        let bindings = queue.bindings.iter().map(|&key| binding_bytes(&self.bindings.all[key]));
        let bytes = OBJECT_BYTES + COPIES * name_bytes(&queue.name) + bindings.sum::<usize>();
        self.charge_owner(Target::Queue(key), bytes, charge);
    }

    pub(in crate::machine) fn charge_exchange(&mut self, exchange: &Exchange, charge: Charge) {
        let bytes = OBJECT_BYTES + COPIES * Value::table_bytes(&exchange.definition.arguments);
        let user = exchange.user.as_deref().unwrap_or_default();
        self.access.footprints.add(user, bytes as i64 * charge as i64);
    }

    /// For an offset that a stream keeps.
    pub(in crate::machine) fn charge_name(&mut self, name: &ReaderName, charge: Charge) {
        if let Some(user) = name.user() {
            self.access.footprints.add(user, OBJECT_BYTES as i64 * charge as i64);
        }
    }

    /// A binding counts as a part of what it leads to.
    pub(in crate::machine) fn charge_binding(&mut self, binding: &Binding, charge: Charge) {
        self.charge_owner(binding.target, binding_bytes(binding), charge);
    }

    fn charge_owner(&mut self, target: Target, bytes: usize, charge: Charge) {
        let mut footprints = std::mem::take(&mut self.access.footprints);
        footprints.add(self.owner_of(target), bytes as i64 * charge as i64);
        self.access.footprints = footprints;
    }

    fn owner_of(&self, target: Target) -> &str {
        match target {
            Target::Queue(key) => self.queues[key].holder.as_ref().map_or("", |it| it.user()),
            Target::Exchange(key) => self.exchanges[key].user.as_deref().unwrap_or_default(),
        }
    }

    /// For a new queue, session or exchange.
    pub(in crate::machine) fn check_memory_to_declare(
        &self,
        caller: Caller,
    ) -> Result<(), Refusal> {
        let rights = self.connections[caller.connection].rights.as_ref();
        self.check_footprint(rights.map_or("", |rights| rights.user()))
    }

    pub(in crate::machine) fn check_memory_to_bind(&self, target: Target) -> Result<(), Refusal> {
        self.check_footprint(self.owner_of(target))
    }

    /// For a client that has `count` consumers or subscriptions.
    pub(in crate::machine) fn check_memory_to_subscribe(
        &self,
        count: usize,
    ) -> Result<(), Refusal> {
        if self.store.is_short_of_memory && count >= SUBSCRIPTIONS_WHEN_SHORT {
            let text = format!("there is no memory for more than {count} (limits.memory_bytes)");
            return Err(RefusalKind::LimitExceeded.because(text));
        }
        Ok(())
    }

    /// Retained values have no owner, so those of a virtual host count as one user's.
    pub(in crate::machine) fn check_memory_to_retain(
        &self,
        vhost: VhostKey,
        message: &Message,
    ) -> Result<(), Refusal> {
        let retained = &self.vhosts[vhost].retained;
        let held_bytes = retained.bytes + retained.len() as u64 * VALUE_BYTES;
        if self.may_hold(held_bytes) || message.body().is_empty() {
            return Ok(());
        }
        let envelope = message.envelope();
        let old =
            retained.get(envelope.spelling.respelled(envelope.key, Spelling::Dots).as_bytes());
        // A reading's length varies a little, and this leeway cannot be used twice.
        if old
            .is_some_and(|old| message.size_bytes() <= old.message.size_bytes().next_power_of_two())
        {
            return Ok(());
        }
        Err(no_memory("the vhost's retained messages", held_bytes))
    }

    pub(in crate::machine) fn check_footprint(&self, user: &str) -> Result<(), Refusal> {
        match self.access.footprints.0.get(user).map_or(0, |&bytes| bytes as u64) {
            held_bytes if self.may_hold(held_bytes) => Ok(()),
            held_bytes => Err(no_memory("the user's queues, exchanges and bindings", held_bytes)),
        }
    }

    fn may_hold(&self, bytes: u64) -> bool {
        let limit_bytes = self.statistics.memory_limit_bytes;
        // It is 0 until memory has been measured.
        limit_bytes == 0 || bytes <= allowance_bytes(self.statistics.memory_bytes, limit_bytes)
    }
}

#[cold]
fn no_memory(what: &str, held_bytes: u64) -> Refusal {
    RefusalKind::LimitExceeded.because(format!(
        "{what} take about {held_bytes} bytes of memory, and too little is left for more \
         (limits.memory_bytes)"
    ))
}
