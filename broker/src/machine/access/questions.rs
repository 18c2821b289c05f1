//! What a client within the process may ask beside its commands, and get an answer to at once.

use crate::access::{Direction, Reach, Verb};
use crate::connection::Consumer;
use crate::keys::ConnectionKey;
use crate::machine::Core;
use crate::machine::commands::Caller;
use crate::queue::Reader;
use crate::routing::Pattern;
use crate::{KeptOffset, Message, Publish, QueueName, Refusal, RefusalKind, Spelling};

impl Core {
    pub(in crate::machine) fn caller(&self, connection: ConnectionKey) -> Result<Caller, Refusal> {
        let vhost = self.connections[connection].vhost;
        let vhost = vhost.filter(|_| !self.connections[connection].is_closed);
        let caller = vhost.map(|vhost| Caller { connection, channel: 0, vhost });
        caller.ok_or_else(|| RefusalKind::Skipped.because("the connection is not open"))
    }

    pub fn may_publish(&mut self, key: ConnectionKey, publish: &Publish) -> Result<(), Refusal> {
        let caller = self.caller(key)?;
        self.authorize_publish(caller, publish)?;
        self.check_publish(caller.vhost, &publish.message).map(drop)
    }

    pub fn may_publish_within(&self, key: ConnectionKey, filter: &str) -> Result<(), Refusal> {
        let Some(check) = self.check(self.caller(key)?) else { return Ok(()) };
        let pattern = Pattern::new(filter, Spelling::Slashes);
        let reach = check.rights.reach(Direction::Publish, &pattern);
        let is_allowed = matches!(reach, Reach::All | Reach::Part);
        check.require(is_allowed, format_args!("write access to topic '{}'", filter.escape_debug()))
    }

    fn consumers_of(&self, key: ConnectionKey) -> impl Iterator<Item = &Consumer> {
        let channels = self.connections[key].channels.values().map(|&key| &self.channels[key]);
        channels.flat_map(|channel| channel.consumers.keys()).map(|it| &self.consumers[it])
    }

    pub fn stream_position(&self, key: ConnectionKey) -> Option<u64> {
        let reader = self.consumers_of(key).find_map(|consumer| consumer.reader.as_ref())?;
        reader.since.is_none().then(|| reader.position())
    }

    pub fn kept_offsets(
        &self,
        key: ConnectionKey,
        name: &QueueName,
    ) -> Result<Vec<KeptOffset>, Refusal> {
        let caller = self.caller(key)?;
        self.check(caller).map_or(Ok(()), |check| check.queue(Verb::Read, name))?;
        let stream = &self.queues[self.named_queue(caller, name)?].stream;
        let kept =
            stream.iter().flat_map(|stream| stream.bookmarks.chosen_by(self.user_of(caller)));
        let kept = kept.map(|(name, bookmark)| KeptOffset {
            name: name.into(),
            offset: bookmark.offset(),
            is_active: self.consumers.contains_key(bookmark.consumer),
        });
        Ok(kept.collect())
    }

    pub fn lag(&self, key: ConnectionKey) -> u64 {
        let lag = |consumer: &Consumer| {
            let queue = &self.queues[consumer.queue];
            let unread = |reader: &Reader| queue.lanes[0].next_offset() - reader.position();
            let waiting = consumer.reader.as_deref().map_or(u64::MAX, unread).min(queue.len());
            waiting + u64::from(consumer.unacked)
        };
        self.consumers_of(key).map(lag).sum()
    }

    pub fn retained_for(
        &self,
        key: ConnectionKey,
        topic: &str,
    ) -> Result<Option<Message>, Refusal> {
        let caller = self.caller(key)?;
        let dotted = Spelling::Slashes.respelled(topic.as_bytes(), Spelling::Dots);
        if let Some(check) = self.check(caller) {
            let is_allowed = check.rights.allows(Direction::Subscribe, dotted.as_bytes());
            check.require(
                is_allowed,
                format_args!("read access to topic '{}'", topic.escape_debug()),
            )?;
        }
        let value = self.vhosts[caller.vhost].retained.get(dotted.as_bytes());
        Ok(value.filter(|value| value.expiry > self.now).map(|value| value.message.clone()))
    }
}
