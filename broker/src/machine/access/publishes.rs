//! The check on each message that a restricted client publishes.

use std::sync::Arc;

use foldhash::HashSet;

use super::checks::Check;
use crate::access::{Direction, Rights};
use crate::machine::Core;
use crate::machine::commands::Caller;
use crate::{Message, Publish, Refusal, Spelling, TOPIC_EXCHANGE};

/// Of the exchanges, and of the queues, that one connection is remembered to be allowed.
const REMEMBERED_NAMES: usize = 256;

/// Only a connection that may not publish everywhere has one. It remembers what was allowed, so
/// that a regular expression runs once for each name.
pub(crate) struct PublishGuard {
    rights: Arc<Rights>,
    /// The last topic that was allowed, as it was written.
    last: Option<(Spelling, Vec<u8>)>,
    /// Kept for its room.
    respelled: Vec<u8>,
    exchanges: HashSet<Box<[u8]>>,
    queues: HashSet<Box<[u8]>>,
}

impl PublishGuard {
    pub(super) fn new(rights: &Arc<Rights>) -> Option<Box<Self>> {
        (!rights.writes_all).then(|| {
            let (last, respelled, exchanges, queues) = Default::default();
            Box::new(Self { rights: rights.clone(), last, respelled, exchanges, queues })
        })
    }

    /// False if the full check must decide.
    #[inline]
    fn passes(&mut self, message: &Message) -> bool {
        let envelope = message.envelope();
        if envelope.exchange.is_empty() {
            return self.queues.contains(envelope.key);
        }
        if envelope.exchange != TOPIC_EXCHANGE.as_bytes() {
            return self.exchanges.contains(envelope.exchange);
        }
        if matches!(&self.last, Some((spelling, key)) if *spelling == envelope.spelling && key == envelope.key)
        {
            return true;
        }
        self.respelled.clear();
        envelope.spelling.respell(envelope.key, Spelling::Dots, &mut self.respelled);
        let is_allowed = self.rights.allows(Direction::Publish, &self.respelled);
        if is_allowed {
            let (spelling, key) = self.last.get_or_insert_default();
            *spelling = envelope.spelling;
            envelope.key.clone_into(key);
        }
        is_allowed
    }

    fn remember(&mut self, message: &Message) {
        let envelope = message.envelope();
        let (names, name) = match envelope.exchange {
            [] => (&mut self.queues, envelope.key),
            exchange => (&mut self.exchanges, exchange),
        };
        if names.len() >= REMEMBERED_NAMES {
            names.clear();
        }
        // No queue has a longer name.
        if name.len() <= u8::MAX.into() {
            names.insert(name.into());
        }
    }
}

impl Check<'_> {
    pub fn message(&self, message: &Message) -> Result<(), Refusal> {
        let envelope = message.envelope();
        let key = envelope.spelling.respelled(envelope.key, Spelling::Dots);
        self.send(&String::from_utf8_lossy(envelope.exchange), Some(&key))
    }
}

impl Core {
    #[inline(always)]
    pub(in crate::machine) fn authorize_publish(
        &mut self,
        caller: Caller,
        publish: &Publish,
    ) -> Result<(), Refusal> {
        let Some(guard) = &mut self.connections[caller.connection].guard else { return Ok(()) };
        let more_keys = publish.extras.as_ref().map_or(&[][..], |extras| &extras.more_keys);
        if guard.passes(&publish.message) && more_keys.is_empty() {
            return Ok(());
        }
        self.authorize_keys(caller, &publish.message, more_keys)
    }

    #[cold]
    fn authorize_keys(
        &mut self,
        caller: Caller,
        message: &Message,
        more_keys: &[String],
    ) -> Result<(), Refusal> {
        let Some(check) = self.check(caller) else { return Ok(()) };
        check.message(message)?;
        let exchange = String::from_utf8_lossy(message.envelope().exchange);
        more_keys.iter().try_for_each(|key| check.send(&exchange, Some(key)))?;
        if let Some(guard) = &mut self.connections[caller.connection].guard {
            guard.remember(message);
        }
        Ok(())
    }
}
