//! The queue of a subscription to a topic or an exchange, and the names that make it durable.

use troika_broker::{ChannelId, Identity, QueueDefinition, QueueName};

use super::queue_headers::{self, exclusive_queue};
use super::{Link, Session};
use crate::fault::{Fault, Quoted, fault};
use crate::wire::Frame;

impl Session {
    pub(super) fn own_queue(
        &self,
        frame: &Frame<'_>,
        destination: &str,
        channel: ChannelId,
        link: &Link,
    ) -> Result<QueueDefinition, Fault> {
        let settings = queue_headers::settings(frame)?;
        let asks_to_stay = frame.flag("auto-delete")? == Some(false);
        let asks_for_disk = queue_headers::durable(frame)? == Some(true);
        if let Some(name) = frame.get("x-queue-name").filter(|name| !name.is_empty()) {
            let exclusive = frame.flag("exclusive")?.unwrap_or(false);
            let (name, durable) = (QueueName::Public(name.into()), asks_for_disk && !exclusive);
            return Ok(QueueDefinition {
                name,
                durable,
                exclusive,
                auto_delete: !asks_to_stay,
                settings,
            });
        }
        let durable_name = match self.activemq_durable(frame, link)? {
            None if asks_for_disk && asks_to_stay => {
                let id = frame.require(
                    "id",
                    "names a durable subscription from one connection to the next",
                )?;
                Some(rabbitmq_durable(&id, destination, link))
            }
            name => name,
        };
        Ok(match durable_name {
            Some(name) => QueueDefinition { settings, ..QueueDefinition::durable(name) },
            None => QueueDefinition {
                settings,
                auto_delete: true,
                ..exclusive_queue(QueueName::Subscription(format!("{}-{channel}", self.id)))
            },
        })
    }

    /// The queue of the durable subscription that the frame names in ActiveMQ's way, if it does.
    pub(super) fn activemq_durable(
        &self,
        frame: &Frame<'_>,
        link: &Link,
    ) -> Result<Option<QueueName>, Fault> {
        // The second is ActiveMQ's own misspelling, which its older scripts use.
        let headers =
            ["activemq.subscriptionName", "activemq.subcriptionName", "durable-subscription-name"];
        let Some(name) = headers.into_iter().find_map(|header| frame.get(header)) else {
            return Ok(None);
        };
        let client_id = self.client_id.as_deref().ok_or_else(|| {
            fault!(
                "the durable subscription {} needs a 'client-id' header on CONNECT",
                Quoted(&name)
            )
        })?;
        Ok(Some(durable_queue("client", client_id, &name, link)))
    }
}

pub(super) fn rabbitmq_durable(id: &str, destination: &str, link: &Link) -> QueueName {
    durable_queue("destination", destination, id, link)
}

/// The name includes the user, so that nobody reads another's backlog by guessing an id. It is
/// stored, and must not change.
fn durable_queue(kind: &str, scope: &str, name: &str, link: &Link) -> QueueName {
    let user = link.identity().and_then(Identity::name).unwrap_or_default();
    let [user, scope, name] =
        [user, scope, name].map(|part| part.replace('%', "%25").replace(' ', "%20"));
    QueueName::Subscription(format!("{name} {kind}={scope} user={user}"))
}
