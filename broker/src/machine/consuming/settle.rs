//! What becomes of a delivery: it is finished with, dead-lettered, or put back in its place.

use crate::connection::Taken;
use crate::keys::{ChannelKey, ConnectionKey, ConsumerKey, QueueKey};
use crate::machine::Core;
use crate::machine::publishing::Death;
use crate::machine::timers::Timer;
use crate::queue::{Item, Mark};
use crate::{ChannelId, Outcome, Refusal, RefusalKind, Settle, Step};

/// A message that a consumer gave back this often rests before each further try, for a
/// millisecond more each time, so that it cannot spin the broker.
const RETURNS_BEFORE_REST: u16 = 32;
const MAX_REST_MS: u16 = 1_000;

/// What deliveries hold for as long as they are unacknowledged.
#[derive(Clone, Copy, Default)]
struct Credit {
    deliveries: u32,
    body_bytes: u64,
    resident_bytes: usize,
}

impl Credit {
    #[inline(always)]
    fn add(&mut self, item: &Item) {
        self.deliveries += 1;
        self.body_bytes += u64::from(item.body_bytes);
        self.resident_bytes += item.resident_bytes();
    }
}

#[cold]
pub fn unknown_tag(tag: u64) -> Refusal {
    RefusalKind::PreconditionFailed.because(format!("{} {tag}", Refusal::UNKNOWN_TAG))
}

impl Core {
    /// The channel to settle on, unless it was never used and so there is nothing to do.
    #[inline(always)]
    pub fn check_settle(
        &mut self,
        connection: ConnectionKey,
        channel: ChannelId,
        Settle { tag, cumulative, .. }: Settle,
    ) -> Result<Option<ChannelKey>, Refusal> {
        let key = self.connections[connection].channels.get(&channel).copied();
        let is_known = key.is_some_and(|key| self.channels[key].unacked.get_mut(tag).is_some());
        if is_known || cumulative && tag == 0 { Ok(key) } else { Err(unknown_tag(tag)) }
    }

    #[inline(always)]
    pub fn settle(
        &mut self,
        connection: ConnectionKey,
        channel: ChannelId,
        settle: Settle,
    ) -> Result<(), Refusal> {
        if let Some(key) = self.check_settle(connection, channel, settle)? {
            self.settle_checked(key, settle);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn settle_checked(&mut self, key: ChannelKey, Settle { tag, cumulative, outcome }: Settle) {
        let last_tag = if tag == 0 { self.channels[key].last_tag } else { tag };
        if cumulative && outcome == Outcome::Ack {
            self.acknowledge(key, last_tag);
            return self.save_bookmarks();
        }
        let mut returned = Vec::new();
        while let unacked = &mut self.channels[key].unacked
            && let Some(taken) =
                if cumulative { unacked.remove_first(last_tag) } else { unacked.remove(tag) }
        {
            match outcome {
                Outcome::Ack => self.finish(&taken, None),
                Outcome::Reject => self.finish(&taken, Some(Death::Rejected)),
                _ => returned.push(taken),
            }
        }
        match outcome {
            Outcome::Requeue => self.give_back(returned),
            Outcome::RequeueInOrder => self.requeue(returned),
            Outcome::Untouched => self.restore(returned),
            Outcome::Ack | Outcome::Reject => self.save_bookmarks(),
        }
    }

    /// Finishes a channel's deliveries up to `last_tag`, and says how many there were. Those that
    /// came one after another from one lane to one consumer are accounted for together.
    #[inline(always)]
    pub fn acknowledge(&mut self, key: ChannelKey, last_tag: u64) -> u32 {
        let before = self.channels[key].unacked.len();
        while let unacked = &mut self.channels[key].unacked
            && let Some(&Taken { queue: from, priority, consumer, .. }) = unacked.first(last_tag)
        {
            let Some(queue) = self.queues.get_mut(from).filter(|queue| queue.stream.is_none())
            else {
                let taken = unacked.remove_first(last_tag).expect("just seen");
                self.finish(&taken, None);
                continue;
            };
            let (lane, mut credit) = (queue.lane_mut(priority), Credit::default());
            unacked.remove_while(last_tag, |taken| {
                let is_alike =
                    (taken.queue, taken.priority, taken.consumer) == (from, priority, consumer);
                if is_alike {
                    lane.finish(&taken.item, &mut self.store);
                    credit.add(&taken.item);
                }
                is_alike
            });
            self.statistics.count_steps(queue, Step::Acknowledged, credit.deliveries.into());
            self.spend(credit.deliveries as usize);
            self.release_credit(from, consumer, credit);
        }
        (before - self.channels[key].unacked.len()) as u32
    }

    /// The end of a delivery that does not go back.
    #[inline(always)]
    pub fn finish(&mut self, taken: &Taken, death: Option<Death>) {
        self.spend(1);
        if !self.release_taken(taken) {
            return;
        }
        match death {
            _ if self.queues[taken.queue].stream.is_some() => {
                self.count_step(taken.queue, Step::Acknowledged);
                self.settle_streamed(taken.queue, taken.consumer, taken.item.offset);
            }
            Some(_) if self.must_bury_later(taken) => self.bury_later(taken),
            Some(death) => self.discard(taken.queue, taken.priority, &taken.item, death),
            None => {
                self.count_step(taken.queue, Step::Acknowledged);
                let lane = self.queues[taken.queue].lane_mut(taken.priority);
                lane.finish(&taken.item, &mut self.store);
            }
        }
    }

    /// A dead letter needs its body, which may be only on disk, and work that the slice may lack.
    fn must_bury_later(&self, taken: &Taken) -> bool {
        self.queues[taken.queue].settings.dead_letter_exchange.is_some()
            && (taken.item.message.is_none() || self.work == 0)
    }

    /// Puts it back as if it had expired, with the verdict on disk.
    fn bury_later(&mut self, taken: &Taken) {
        let mut item = taken.item.clone();
        item.mark.set(Mark::DEAD);
        let lane = self.queues[taken.queue].lane_mut(taken.priority);
        lane.store_mark(&item, &mut self.store);
        lane.restore(vec![item], &mut self.store);
        self.mark_dirty(taken.queue);
    }

    /// False if the queue has gone.
    #[inline(always)]
    fn release_taken(&mut self, taken: &Taken) -> bool {
        let mut credit = Credit::default();
        credit.add(&taken.item);
        self.release_credit(taken.queue, taken.consumer, credit)
    }

    #[inline(always)]
    fn release_credit(&mut self, key: QueueKey, consumer: ConsumerKey, credit: Credit) -> bool {
        self.store.resident_bytes -= credit.resident_bytes;
        if let Some(consumer) = self.consumers.get_mut(consumer) {
            consumer.unacked -= credit.deliveries;
        }
        let Some(queue) = self.queues.get_mut(key) else { return false };
        queue.unacked -= credit.deliveries;
        queue.unacked_bytes -= credit.body_bytes;
        if queue.stream.is_some() {
            self.release_streamed(key, consumer, credit.deliveries);
        } else if queue.is_idle() {
            self.mark_dirty(key);
        }
        true
    }

    fn give_back(&mut self, returned: Vec<Taken>) {
        let mut returned = self.count_returns(returned);
        let is_restless = |taken: &mut Taken| taken.item.mark.returns() > RETURNS_BEFORE_REST;
        for mut taken in returned.extract_if(.., is_restless) {
            if let Some(consumer) = self.consumers.get_mut(std::mem::take(&mut taken.consumer)) {
                consumer.unacked -= 1;
            }
            let rest_ms = (taken.item.mark.returns() - RETURNS_BEFORE_REST).min(MAX_REST_MS);
            self.timers
                .insert((self.now + u64::from(rest_ms), Timer::Rested(self.resting.insert(taken))));
        }
        self.restore(returned);
    }

    /// Puts deliveries back with no rest, as when their channel closes.
    pub fn requeue(&mut self, returned: Vec<Taken>) {
        let returned = self.count_returns(returned);
        self.restore(returned);
    }

    /// Returns those that may be delivered again.
    fn count_returns(&mut self, mut returned: Vec<Taken>) -> Vec<Taken> {
        returned.retain_mut(|taken| {
            let Some(queue) = self.queues.get_mut(taken.queue) else { return true };
            let item = &mut taken.item;
            item.mark.set(Mark::REDELIVERED);
            if item.mark.has(Mark::RELEASED) && queue.session.is_none() {
                self.finish(taken, None);
                return false;
            }
            if self.is_shutting_down {
                return true;
            }
            item.mark.count_return();
            let Some(limit) = queue.settings.delivery_limit else { return true };
            let is_over = u64::from(item.mark.returns()) > limit && !item.is_under_way();
            if is_over {
                self.finish(taken, Some(Death::DeliveryLimit));
            } else {
                queue.lane_mut(taken.priority).store_mark(item, &mut self.store);
            }
            !is_over
        });
        returned
    }

    pub fn restore(&mut self, mut returned: Vec<Taken>) {
        self.spend(returned.len());
        returned.retain(|taken| self.release_taken(taken));
        self.statistics.counters.requeued += returned.len() as u64;
        returned.retain(|taken| {
            let is_streamed = self.queues[taken.queue].stream.is_some();
            if is_streamed {
                self.return_streamed(taken);
            }
            !is_streamed
        });
        returned.sort_by_key(|taken| (taken.queue, taken.priority));
        while let Some(&Taken { queue: key, priority, .. }) = returned.last() {
            let start =
                returned.partition_point(|taken| (taken.queue, taken.priority) < (key, priority));
            let items: Vec<_> = returned.drain(start..).map(|taken| taken.item).collect();
            let queue = &mut self.queues[key];
            if queue.selector_count > 0 {
                let first = items.iter().map(|item| item.offset).min().unwrap_or(0);
                for &consumer in &queue.consumers {
                    let selection = self.consumers[consumer].selection.as_mut();
                    if let Some(cursor) =
                        selection.and_then(|found| found.cursors.get_mut(usize::from(priority)))
                    {
                        cursor.checked = cursor.checked.min(first);
                    }
                }
            }
            queue.lane_mut(priority).restore(items, &mut self.store);
            self.mark_dirty(key);
        }
    }
}
