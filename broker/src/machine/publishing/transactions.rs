//! Transactions: every step is checked, and only then is each applied.

use foldhash::{HashMap, HashSet};

use crate::keys::QueueKey;
use crate::machine::commands::Caller;
use crate::machine::consuming::unknown_tag;
use crate::machine::{Core, Failure};
use crate::{ChannelId, RefusalKind, Settle, TransactionStep};

/// What the steps so far will have settled.
#[derive(Default)]
struct Settled {
    tags: HashSet<(ChannelId, u64)>,
    up_to: HashMap<ChannelId, u64>,
}

impl Settled {
    /// False if the tag was settled already, and the step is about that tag alone.
    fn insert(&mut self, channel: ChannelId, Settle { tag, cumulative, .. }: Settle) -> bool {
        let up_to = self.up_to.entry(channel).or_default();
        if cumulative {
            *up_to = if tag == 0 { u64::MAX } else { tag.max(*up_to) };
        }
        cumulative || tag > *up_to && self.tags.insert((channel, tag))
    }
}

impl Core {
    pub fn commit(&mut self, caller: Caller, steps: &[TransactionStep]) -> Result<(), Failure> {
        self.check_steps(caller, steps)?;
        self.unblock(caller.connection);
        // Publishing can deliver, and "all that is unacknowledged" must not grow to include that.
        for step in steps {
            if let TransactionStep::Settle(channel, settle) = step
                && let Some(&key) = self.connections[caller.connection].channels.get(channel)
            {
                self.settle_checked(key, *settle);
            }
        }
        for step in steps {
            if let TransactionStep::Store(changes) = step {
                self.change_state(caller.vhost, changes);
            } else if let TransactionStep::Publish(publish) = step {
                let mut plan = self.plan_publish(caller, publish).expect("checked");
                plan.may_be_rejected = false;
                plan.mark_as_moved();
                self.accept(caller, publish, &mut plan);
                self.spare_plan = Some(plan);
            }
        }
        Ok(())
    }

    fn check_steps(&mut self, caller: Caller, steps: &[TransactionStep]) -> Result<(), Failure> {
        let mut settled = Settled::default();
        let mut growth: HashMap<QueueKey, (u64, u64)> = HashMap::default();
        let (mut publishes, mut total_bytes) = (0, 0);
        for step in steps {
            let publish = match step {
                TransactionStep::Publish(publish) => publish,
                TransactionStep::Store(_) => {
                    self.keep_pace_with_storage()?;
                    continue;
                }
                &TransactionStep::Settle(channel, settle) => {
                    let key = self.connections[caller.connection].channels.get(&channel);
                    let was_delivered =
                        key.is_some_and(|&key| settle.tag <= self.channels[key].last_tag);
                    if !(settle.cumulative && was_delivered) {
                        self.check_settle(caller.connection, channel, settle)?;
                    }
                    if !settled.insert(channel, settle) {
                        return Err(unknown_tag(settle.tag).into());
                    }
                    continue;
                }
            };
            let plan = self.plan_publish(caller, publish)?;
            (publishes, total_bytes) = (publishes + 1, total_bytes + publish.message.size_bytes());
            self.check_quotas(&plan, &publish.message, total_bytes)?;
            self.admit(&plan, &publish.message)?;
            for hit in plan.hits.iter().filter(|_| plan.may_be_rejected) {
                let (messages, bytes) = growth.entry(hit.queue).or_default();
                (*messages, *bytes) = (*messages + 1, *bytes + publish.message.body().len() as u64);
                if self.is_full(hit.queue, *messages, *bytes) {
                    let text =
                        format!("{} is full: nothing was committed", self.locate_queue(hit.queue));
                    return Err(RefusalKind::PreconditionFailed.because(text).into());
                }
            }
            self.spare_plan = Some(plan);
        }
        Ok(self.pace(caller.connection, publishes)?)
    }
}
