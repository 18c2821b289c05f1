//! How a path names a queue of any kind: by its name, and `?kind=`.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use troika_broker::{QueueName, QueueView};

use crate::api::{Caller, Error};

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Queue,
    Session,
    Subscription,
    Share,
    Delay,
    All,
}

#[derive(Clone, Copy, Deserialize)]
pub struct OfKind {
    #[serde(default)]
    pub kind: Kind,
}

pub fn split_name(name: &QueueName) -> (Kind, Cow<'_, str>) {
    match name {
        QueueName::Public(name) => (Kind::Queue, name.into()),
        QueueName::Session(name) => (Kind::Session, name.into()),
        QueueName::Subscription(name) => (Kind::Subscription, name.into()),
        QueueName::ShareGroup { group, filter } => {
            (Kind::Share, format!("{group}/{filter}").into())
        }
        QueueName::Delay(hold_ms) => (Kind::Delay, hold_ms.to_string().into()),
    }
}

impl OfKind {
    pub const PUBLIC: Self = Self { kind: Kind::Queue };

    pub fn find(self, caller: &Caller, name: &str) -> Result<QueueView, Error> {
        let whole = match self.kind {
            Kind::Queue | Kind::All => Some(QueueName::Public(name.into())),
            Kind::Session => Some(QueueName::Session(name.into())),
            Kind::Subscription => Some(QueueName::Subscription(name.into())),
            Kind::Share => name.split_once('/').map(|(group, filter)| QueueName::ShareGroup {
                group: group.into(),
                filter: filter.into(),
            }),
            Kind::Delay => name.parse().ok().map(QueueName::Delay),
        };
        let found = whole.and_then(|whole| caller.broker().queue(caller.vhost(), &whole));
        found.ok_or_else(|| Error::missing("queue", name))
    }

    /// Only its own client takes messages from any other kind of queue.
    pub fn find_public(self, caller: &Caller, name: &str) -> Result<QueueName, Error> {
        match self.find(caller, name)?.name {
            name @ QueueName::Public(_) => Ok(name),
            _ => Err(Error::bad_request("this kind of queue can only be peeked at or purged")),
        }
    }
}
