//! What an operator can see and set. A listing blocks its caller, and nobody else: it holds the lock
//! for one slice at a time, so it is no snapshot. `scope` confines it to one virtual host.

use std::ops::Bound;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use troika_config::Policy;

use super::Broker;
use super::shared::Shared;
use crate::keys::{ExchangeKey, QueueKey, VhostKey};
use crate::machine::{Core, Metered};
use crate::{
    BindingView, ChannelView, ClientView, ConnectionView, ConsumerView, Departure, ExchangeView,
    Identity, Message, PolicyView, QueueName, QueueView, Refusal, RefusalKind, Routing, Sample,
    SessionView, Status, SubscriptionView, TopicLevel, TopicView, Totals,
};

/// Objects that are looked at for one hold of the lock: about a tenth of a millisecond.
const SLICE_OBJECTS: usize = 512;
const REVIEW_POLL: Duration = Duration::from_millis(1);

impl Shared {
    /// In the order in which the queues lie in memory.
    pub fn queue_keys(&self) -> Vec<QueueKey> {
        let mut keys = self.with(|core| core.unordered_queue_keys());
        keys.sort_unstable();
        keys
    }

    pub fn visit<K: Copy>(
        &self,
        keys: impl FnOnce(&Core) -> Vec<K>,
        mut visit: impl FnMut(&Core, K),
    ) {
        for slice in self.with(|core| keys(core)).chunks(SLICE_OBJECTS) {
            self.with(|core| slice.iter().for_each(|&key| visit(core, key)));
            // The lock is not fair, and whoever it woke may be waiting for this very core.
            std::thread::yield_now();
        }
    }

    pub fn gather<K: Copy, Views: IntoIterator>(
        &self,
        keys: impl FnOnce(&Core) -> Vec<K>,
        view: impl Fn(&Core, K) -> Views,
    ) -> Vec<Views::Item> {
        let keys = self.with(|core| keys(core));
        // So that it does not grow, and copy all that it has, under the lock.
        let mut found = Vec::with_capacity(keys.len());
        self.visit(|_| keys, |core, key| found.extend(view(core, key)));
        found
    }
}

impl Broker {
    pub fn status(&self) -> Status {
        let inexpressible = self.0.inexpressible.load(Relaxed);
        Status { inexpressible, ..self.0.shared.with(|core| core.status()) }
    }

    /// Counts a refusal that did not come from the core.
    pub fn count_refusal(&self, kind: RefusalKind) {
        self.0.shared.with(|core| core.counters().refusals.count(kind));
    }

    /// The last `count` samples, oldest first.
    pub fn history(&self, count: usize) -> Vec<Sample> {
        let history = &self.0.shared.samples.lock().history;
        history.range(history.len().saturating_sub(count)..).copied().collect()
    }

    /// By virtual host.
    pub fn totals(&self) -> Vec<(String, Totals)> {
        self.0.shared.totals().drain().map(|(_, named)| named).collect()
    }

    pub fn queues(&self, scope: Option<&str>) -> Vec<QueueView> {
        let keys = self.0.shared.queue_keys();
        self.queue_views(|_| keys, scope)
    }

    pub fn queue(&self, vhost: &str, name: &QueueName) -> Option<QueueView> {
        self.queue_views(|core| Vec::from_iter(core.queue_key(vhost, name)), None).pop()
    }

    fn queue_views(
        &self,
        keys: impl FnOnce(&Core) -> Vec<QueueKey>,
        scope: Option<&str>,
    ) -> Vec<QueueView> {
        let rates = self.0.shared.samples.lock().rates.clone();
        self.0.shared.gather(keys, |core, key| {
            let mut view = core.queue_view(key, scope)?;
            rates.fill(Metered::Queue(key), &mut view.meter);
            Some(view)
        })
    }

    /// Fills in each `head_timestamp` from the messages that are in memory. Returns the indexes of
    /// the queues whose next message is only on disk.
    pub fn date_heads(&self, queues: &mut [QueueView]) -> Vec<usize> {
        let mut on_disk = Vec::new();
        let mut filled: Vec<_> =
            queues.iter_mut().enumerate().filter(|(_, it)| it.ready + it.unacked > 0).collect();
        for slice in filled.chunks_mut(SLICE_OBJECTS) {
            let found: Vec<_> = self.0.shared.with(|core| {
                let keys = slice.iter().map(|(_, view)| core.queue_key(&view.vhost, &view.name));
                keys.map(|key| key.map(|key| core.heads(key)).unwrap_or_default()).collect()
            });
            for ((index, view), (heads, is_on_disk)) in slice.iter_mut().zip(found) {
                let timestamp = |message| self.dialects().properties(message).timestamp;
                view.head_timestamp = heads.iter().filter_map(timestamp).min();
                on_disk.extend(is_on_disk.then_some(*index));
            }
        }
        on_disk
    }

    /// With the default exchange and the built-in ones.
    pub fn exchanges(&self, scope: Option<&str>) -> Vec<ExchangeView> {
        self.exchange_views(Core::exchange_keys, scope)
    }

    pub fn exchange(&self, vhost: &str, name: &str) -> Option<ExchangeView> {
        self.exchange_views(|core| Vec::from_iter(core.exchange_key(vhost, name)), None).pop()
    }

    fn exchange_views(
        &self,
        keys: impl FnOnce(&Core) -> Vec<(VhostKey, Option<ExchangeKey>)>,
        scope: Option<&str>,
    ) -> Vec<ExchangeView> {
        let rates = self.0.shared.samples.lock().rates.clone();
        self.0.shared.gather(keys, |core, key| {
            let mut view = core.exchange_view(key, scope)?;
            rates.fill(Metered::Exchange(key.0, key.1), &mut view.meter);
            Some(view)
        })
    }

    pub fn bindings(&self, scope: Option<&str>) -> Vec<BindingView> {
        self.0.shared.gather(Core::binding_keys, |core, key| core.binding_view(key, scope))
    }

    pub fn bindings_of(&self, vhost: &str, name: &QueueName) -> Vec<BindingView> {
        let keys = |core: &Core| core.queue_key(vhost, name).map(|key| core.binding_keys_of(key));
        let view = |core: &Core, key| core.binding_view(key, None);
        self.0.shared.gather(|core| keys(core).unwrap_or_default(), view)
    }

    /// Gives at most `limit` of the queues. `None` if there is no such exchange.
    pub fn routing(&self, vhost: &str, message: &Message, limit: usize) -> Option<Routing> {
        let (keys, is_delayed) = self.0.shared.with(|core| core.preview(vhost, message))?;
        let queues = self.queue_views(|_| keys.iter().copied().take(limit).collect(), None);
        Some(Routing { queues, total: keys.len(), is_delayed })
    }

    pub fn connections(&self, scope: Option<&str>) -> Vec<ConnectionView> {
        self.0.shared.gather(Core::connection_keys, |core, key| core.connection_view(key, scope))
    }

    pub fn connection(&self, serial: u64) -> Option<ConnectionView> {
        self.0.shared.with(|core| core.connection_view(core.connection_key(serial)?, None))
    }

    /// Asks a connection to end.
    pub fn dismiss(&self, serial: u64) {
        self.0.shared.with(|core| core.dismiss(serial));
    }

    /// The latest, newest first.
    pub fn departures(&self) -> Vec<(ClientView, Departure)> {
        self.0.shared.with(|core| core.departures())
    }

    pub fn channels(&self) -> Vec<ChannelView> {
        self.0.shared.gather(Core::channel_keys, |core, key| core.channel_view(key, None))
    }

    pub fn consumers(&self, scope: Option<&str>) -> Vec<ConsumerView> {
        self.0.shared.gather(Core::consumer_keys, |core, key| core.consumer_view(key, scope))
    }

    pub fn consumers_of_queue(&self, vhost: &str, name: &QueueName) -> Vec<ConsumerView> {
        let keys = |core: &Core| Some(core.consumer_keys_of_queue(core.queue_key(vhost, name)?));
        let view = |core: &Core, key| core.consumer_view(key, None);
        self.0.shared.gather(|core| keys(core).unwrap_or_default(), view)
    }

    pub fn consumers_of_connection(&self, serial: u64) -> Vec<ConsumerView> {
        let keys =
            |core: &Core| Some(core.consumer_keys_of_connection(core.connection_key(serial)?));
        let view = |core: &Core, key| core.consumer_view(key, None);
        self.0.shared.gather(|core| keys(core).unwrap_or_default(), view)
    }

    pub fn sessions(&self, scope: Option<&str>) -> Vec<SessionView> {
        let keys = self.0.shared.queue_keys();
        self.0.shared.gather(|_| keys, |core, key| core.session_view(key, scope))
    }

    pub fn session(&self, vhost: &str, client_id: &str) -> Option<SessionView> {
        let name = QueueName::Session(client_id.into());
        self.0.shared.with(|core| core.session_view(core.queue_key(vhost, &name)?, None))
    }

    pub fn subscriptions(&self, scope: Option<&str>) -> Vec<SubscriptionView> {
        let keys = self.0.shared.queue_keys();
        self.0.shared.gather(|_| keys, |core, key| core.subscription_views(key, scope))
    }

    pub fn subscriptions_of(&self, vhost: &str, owner: &QueueName) -> Vec<SubscriptionView> {
        let keys = |core: &Core| Vec::from_iter(core.queue_key(vhost, owner));
        self.0.shared.gather(keys, |core, key| core.subscription_views(key, None))
    }

    /// The virtual hosts that it may enter.
    pub fn vhosts_of(&self, identity: &Identity) -> Vec<String> {
        self.0.shared.with(|core| core.vhosts_of(identity))
    }

    /// False if it may not publish to the exchange, whatever the key.
    pub fn may_publish_through(&self, identity: &Identity, vhost: &str, exchange: &str) -> bool {
        self.0.shared.with(|core| core.may_publish_through(identity, vhost, exchange))
    }

    /// Like the two below, it gives only what `identity` may subscribe to.
    pub fn retained(&self, identity: &Identity, vhost: &str) -> Result<Vec<Message>, Refusal> {
        let reader = self.0.shared.with(|core| core.reader(identity, vhost))?;
        let (mut found, mut next) = (Vec::new(), Some(Vec::new()));
        while let Some(start) = next {
            let start = Bound::Included(&start[..]);
            let slice =
                |core: &mut Core| core.retained_slice(&reader, start, SLICE_OBJECTS, &mut found);
            next = self.0.shared.with(slice);
        }
        Ok(found)
    }

    /// The topics one level below `prefix`, which is empty or ends in a slash. From now on, and
    /// for a while, the virtual host's live values are kept.
    pub fn topic_level(
        &self,
        identity: &Identity,
        vhost: &str,
        prefix: &str,
        limit: usize,
    ) -> Result<TopicLevel, Refusal> {
        self.0
            .shared
            .with(|core| Ok(core.topic_level(&core.reader(identity, vhost)?, prefix, limit)))
    }

    /// Keeps live values too.
    pub fn topic(
        &self,
        identity: &Identity,
        vhost: &str,
        topic: &str,
    ) -> Result<TopicView, Refusal> {
        self.0.shared.with(|core| Ok(core.topic(&core.reader(identity, vhost)?, topic)))
    }

    pub fn policies(&self) -> Vec<PolicyView> {
        self.0.shared.with(|core| core.policy_views())
    }

    /// Says whether it is new. It is on disk, and in force on every queue, when this returns.
    pub async fn put_policy(&self, name: &str, policy: Policy) -> Result<bool, Refusal> {
        let is_new = self.0.shared.with(|core| core.put_policy(name, policy))?;
        self.settle_policies().await;
        Ok(is_new)
    }

    /// Says whether there was one.
    pub async fn delete_policy(&self, vhost: &str, name: &str) -> bool {
        let existed = self.0.shared.with(|core| core.delete_policy(vhost, name));
        self.settle_policies().await;
        existed
    }

    pub(super) async fn settle_policies(&self) {
        while self.0.shared.with(|core| core.is_reviewing_policies()) {
            tokio::time::sleep(REVIEW_POLL).await;
        }
        self.sync().await;
    }
}
