//! The bytes that one user, or one virtual host, may store.

use super::accounts::{Account, over_limit};
use crate::access::Rights;
use crate::keys::{QueueKey, Time, VhostKey};
use crate::machine::Core;
use crate::machine::publishing::Plan;
use crate::queue::OVERHEAD_BYTES;
use crate::retained::Value;
use crate::{Loss, Message, QueueName, Refusal, RefusalKind};

/// Stored bytes are counted afresh at most once a millisecond for this many queues.
const QUEUES_PER_COUNT_MS: usize = 1_000;

/// Stored bytes as last counted, plus all that came since. Only at the limit is it counted again,
/// so a delivery has nothing to subtract.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    bytes: u64,
    /// 0 until it has been counted.
    recount_at: Time,
}

impl Usage {
    fn fits<I: Iterator<Item = u64>>(
        &mut self,
        bytes: u64,
        limit: u64,
        now: Time,
        parts: impl FnOnce() -> I,
    ) -> bool {
        if self.recount_at == 0 || self.bytes + bytes > limit && now >= self.recount_at {
            let (count, total) = parts().fold((0, 0), |(count, sum), part| (count + 1, sum + part));
            *self = Self { bytes: total, recount_at: now + (count / QUEUES_PER_COUNT_MS) as Time };
        }
        self.bytes + bytes <= limit
    }
}

impl Core {
    /// After a change of limits, the sums may have missed something.
    pub(super) fn forget_usage(&mut self, user: &str) {
        if let Some(account) = self.access.accounts.get_mut(user) {
            account.usage = Usage::default();
        }
    }

    /// Refuses a publish that would take a virtual host, or the owner of a public queue, past its
    /// stored bytes. `bytes` includes what came earlier in the same transaction.
    #[inline(always)]
    pub(in crate::machine) fn check_quotas(
        &mut self,
        plan: &Plan,
        message: &Message,
        bytes: usize,
    ) -> Result<(), Refusal> {
        if plan.is_retained {
            self.check_memory_to_retain(plan.vhost, message)?;
        }
        if self.access.has_quotas { self.check_room(plan, message, bytes as u64) } else { Ok(()) }
    }

    #[cold]
    fn check_room(&mut self, plan: &Plan, message: &Message, bytes: u64) -> Result<(), Refusal> {
        let mut copies =
            plan.delays.len() + usize::from(plan.is_retained && !message.body().is_empty());
        for hit in plan.hits.iter().filter(|hit| !hit.is_volatile) {
            copies += 1;
            if matches!(self.queues[hit.queue].name, QueueName::Public(_)) {
                self.check_holders_room(hit.queue, bytes)?;
            }
        }
        if copies > 0 { self.check_vhosts_room(plan.vhost, bytes) } else { Ok(()) }
    }

    fn check_vhosts_room(&mut self, key: VhostKey, bytes: u64) -> Result<(), Refusal> {
        match self.vhost_limit(key) {
            Some(limit) if !self.fits_vhost(key, bytes, limit) => {
                let name = self.vhosts[key].name.escape_debug();
                let text = format!(
                    "vhost '{name}' may have {limit} stored bytes (limits.vhost_stored_bytes)"
                );
                Err(RefusalKind::LimitExceeded.because(text))
            }
            _ => Ok(()),
        }
    }

    pub(in crate::machine) fn vhost_limit(&self, key: VhostKey) -> Option<u64> {
        self.vhosts[key].stored_bytes.or(self.settings.limits.vhost_stored_bytes)
    }

    fn fits_vhost(&mut self, key: VhostKey, bytes: u64, limit: u64) -> bool {
        let (vhost, mut usage) = (&self.vhosts[key], self.vhosts[key].usage);
        let queues = || vhost.queues().map(|key| self.queues[key].stored_bytes());
        let fits = usage.fits(bytes, limit, self.now, || queues().chain([vhost.retained.bytes]));
        self.vhosts[key].usage = usage;
        fits
    }

    fn check_holders_room(&mut self, key: QueueKey, bytes: u64) -> Result<(), Refusal> {
        if let Some(rights) = &self.queues[key].holder
            && let Some(limit) = rights.limits.stored_bytes
            && let Some(Account { usage, queues, .. }) = self.access.accounts.get_mut(rights.user())
            && !usage.fits(bytes, limit, self.now, || {
                queues.iter().map(|&key| self.queues[key].stored_bytes())
            })
        {
            return Err(over_limit(rights, limit, "stored bytes", "stored_bytes"));
        }
        Ok(())
    }

    /// Adds a message to the sums. A subscriber whose user has no room misses it, so that it cannot
    /// stop the publishers of a topic.
    #[cold]
    pub(in crate::machine) fn charge(&mut self, plan: &mut Plan, message: &Message) {
        let bytes = message.size_bytes() as u64;
        let mut copies = plan.delays.len() as u64 + u64::from(plan.is_retained);
        plan.hits.retain(|hit| {
            let holder = self.queues[hit.queue].holder.as_ref();
            let holder = holder.filter(|it| it.limits.stored_bytes.is_some() && !hit.is_volatile);
            if let Some(rights) = holder.cloned() {
                if !matches!(self.queues[hit.queue].name, QueueName::Public(_))
                    && let Err(refusal) = self.check_holders_room(hit.queue, bytes)
                {
                    self.count_miss(hit.queue, &refusal);
                    return false;
                }
                self.account(rights.user()).usage.bytes += bytes + OVERHEAD_BYTES;
            }
            copies += u64::from(!hit.is_volatile);
            true
        });
        self.vhosts[plan.vhost].usage.bytes += copies * (bytes + OVERHEAD_BYTES);
    }

    /// Adds a queue's copy of a retained value to the sums, and says whether there was room for it.
    /// There is no publisher to refuse, so any kind of queue misses it otherwise.
    #[cold]
    pub(in crate::machine) fn charge_retained(&mut self, key: QueueKey, value: &Value) -> bool {
        let (bytes, vhost) = (value.message.size_bytes() as u64, self.queues[key].vhost);
        let mut room = self.check_holders_room(key, bytes);
        // `$SYS` values are never stored, and must be readable in a virtual host that is full.
        if value.position != 0 {
            room = room.and_then(|()| self.check_vhosts_room(vhost, bytes));
        }
        if let Err(refusal) = room {
            self.count_miss(key, &refusal);
            return false;
        }
        if let Some(rights) = self.queues[key].holder.clone() {
            self.account(rights.user()).usage.bytes += bytes + OVERHEAD_BYTES;
        }
        self.vhosts[vhost].usage.bytes += bytes + OVERHEAD_BYTES;
        true
    }

    fn count_miss(&mut self, key: QueueKey, refusal: &Refusal) {
        self.count_loss(key, Loss::OverQuota, 1);
        let holder = self.queues[key].holder.clone();
        let account = self.account(holder.as_deref().map_or("", Rights::user));
        account.missed += 1;
        let so_far = account.missed;
        if so_far.is_power_of_two() {
            tracing::warn!(so_far, "{} misses messages: {refusal}", self.locate_queue(key));
        }
    }
}
