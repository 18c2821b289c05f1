//! What each user has, and its limits on connections, queues and publishes a second.

use foldhash::HashSet;

use super::Usage;
use crate::access::Rights;
use crate::keys::{ConnectionKey, QueueKey, Time};
use crate::machine::{Core, Wait};
use crate::{Refusal, RefusalKind};

const PUBLISH_RATE: &str = "publish rate allowance";

#[derive(Default)]
pub(super) struct Account {
    pub connections: u64,
    pub queues: HashSet<QueueKey>,
    exchanges: usize,
    pub usage: Usage,
    /// Thousandths of publishes that time has not yet paid for, and when that was reckoned.
    debt: (u64, Time),
    /// Messages that its queues had no room for.
    pub missed: u64,
}

impl Account {
    /// What counts against its limit on queues.
    fn objects(&self) -> usize {
        self.queues.len() + self.exchanges
    }
}

#[cold]
pub(super) fn over_limit(rights: &Rights, limit: u64, what: &str, setting: &str) -> Refusal {
    let user = rights.user().escape_debug();
    RefusalKind::LimitExceeded
        .because(format!("user '{user}' may have {limit} {what} (limits.user_{setting})"))
}

impl Core {
    pub(super) fn account(&mut self, user: &str) -> &mut Account {
        if !self.access.accounts.contains_key(user) {
            self.access.accounts.insert(user.into(), Account::default());
        }
        self.access.accounts.get_mut(user).expect("just made")
    }

    pub(in crate::machine) fn close_idle_accounts(&mut self) {
        self.access.accounts.retain(|_, it| it.connections > 0 || it.objects() > 0);
    }

    pub(in crate::machine) fn exchange_count(&mut self, user: &str) -> &mut usize {
        &mut self.account(user).exchanges
    }

    /// In an order that a seed can reproduce.
    pub(super) fn queues_of(&mut self, user: &str) -> Vec<QueueKey> {
        let mut queues: Vec<_> = self.account(user).queues.iter().copied().collect();
        queues.sort_unstable();
        queues
    }

    pub(super) fn count_connection(
        &mut self,
        rights: &Rights,
        takes_over: bool,
    ) -> Result<(), Refusal> {
        let account = self.account(rights.user());
        match rights.limits.connections {
            Some(limit) if account.connections >= limit && !takes_over => {
                Err(over_limit(rights, limit, "connections", "connections"))
            }
            _ => {
                account.connections += 1;
                Ok(())
            }
        }
    }

    pub(super) fn check_room_for_queue(&self, rights: &Rights) -> Result<(), Refusal> {
        let count = self.access.accounts.get(rights.user()).map_or(0, Account::objects);
        match rights.limits.queues {
            Some(limit) if count as u64 >= limit => Err(over_limit(
                rights,
                limit,
                "queues, exchanges, sessions and subscriptions",
                "queues",
            )),
            _ => Ok(()),
        }
    }

    /// Counts publishes against their user's rate, of which a second's worth may come at once.
    #[inline(always)]
    pub(in crate::machine) fn pace(
        &mut self,
        key: ConnectionKey,
        count: usize,
    ) -> Result<(), Wait> {
        if self.connections[key].is_paced { self.run_up_debt(key, count as u64) } else { Ok(()) }
    }

    #[cold]
    fn run_up_debt(&mut self, key: ConnectionKey, count: u64) -> Result<(), Wait> {
        let Some(rights) = self.connections[key].rights.clone() else { return Ok(()) };
        let (rate, now) = (rights.limits.publishes_per_second.unwrap_or(u64::MAX), self.now);
        let (debt, reckoned_at) = &mut self.account(rights.user()).debt;
        *debt = debt.saturating_sub((now - *reckoned_at).saturating_mul(rate));
        *reckoned_at = now;
        if count > 0 && *debt + 1_000 > rate.saturating_mul(1_000) {
            return Err(Wait::Resource(PUBLISH_RATE));
        }
        *debt += count * 1_000;
        Ok(())
    }
}
