//! Where a message would go, without sending it there.

use super::Source;
use crate::Message;
use crate::keys::QueueKey;
use crate::machine::Core;

impl Core {
    /// The queues, and whether a delay comes first. `None` if there is no such exchange.
    pub fn preview(&mut self, vhost: &str, message: &Message) -> Option<(Vec<QueueKey>, bool)> {
        let name = str::from_utf8(message.envelope().exchange).ok()?;
        let (vhost, exchange) = self.exchange_key(vhost, name)?;
        // Like a client's message, but from none of those that are connected.
        let plan = self.plan(vhost, exchange, message, None, Source::Will);
        let found = (plan.hits.iter().map(|hit| hit.queue).collect(), !plan.delays.is_empty());
        self.spare_plan = Some(plan);
        Some(found)
    }
}
