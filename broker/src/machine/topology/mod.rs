//! Virtual hosts, and the exchanges, queues and bindings in them. Commands and recovery add each
//! of these through the same function.

mod bindings;
mod exchanges;
mod queues;
mod scans;
mod vhosts;

pub(super) use bindings::Bindings;
pub(super) use exchanges::check_exchange_name;
use foldhash::HashMap;

use super::Core;
use super::access::Usage;
use super::sessions::PendingWill;
use super::spaces::Spaces;
use crate::keys::{ExchangeKey, Id, QueueKey, VhostKey};
use crate::queue::lane_id;
use crate::retained::Retained;
use crate::routing::Exchange;
use crate::{
    ExchangeDefinition, QueueName, Refusal, RefusalKind, Spelling, Steps, TOPIC_EXCHANGE, Table,
    Value,
};

/// Names that start so belong to the broker.
const RESERVED_PREFIX: &str = "amq.";
/// The longest name that every protocol can express.
const NAME_BYTES: usize = 255;

const BUILT_IN_EXCHANGES: [(&str, &str); 5] = [
    ("amq.direct", "direct"),
    ("amq.fanout", "fanout"),
    ("amq.headers", "headers"),
    ("amq.match", "headers"),
    (TOPIC_EXCHANGE, "topic"),
];

pub(super) struct Vhost {
    pub id: Id,
    pub name: String,
    pub exchanges: HashMap<Box<[u8]>, ExchangeKey>,
    pub topic_exchange: ExchangeKey,
    pub default_exchange_steps: Steps,
    /// By bytes, as the default exchange looks them up.
    pub public_queues: HashMap<Box<[u8]>, QueueKey>,
    /// By client id. There may be millions, so they have the smaller key.
    sessions: HashMap<Box<str>, QueueKey>,
    private_queues: HashMap<QueueName, QueueKey>,
    pub retained: Retained,
    pub spaces: Spaces,
    /// By client id.
    pub wills: HashMap<Box<str>, PendingWill>,
    /// Its own limit.
    pub stored_bytes: Option<u64>,
    pub usage: Usage,
}

impl Vhost {
    pub fn queues(&self) -> impl Iterator<Item = QueueKey> {
        self.public_queues
            .values()
            .chain(self.sessions.values())
            .chain(self.private_queues.values())
            .copied()
    }

    pub fn queue(&self, name: &QueueName) -> Option<QueueKey> {
        match name {
            QueueName::Public(name) => self.public_queues.get(name.as_bytes()).copied(),
            QueueName::Session(id) => self.sessions.get(id.as_str()).copied(),
            name => self.private_queues.get(name).copied(),
        }
    }

    fn insert_queue(&mut self, name: &QueueName, key: QueueKey) {
        match name {
            QueueName::Public(name) => self.public_queues.insert(name.as_bytes().into(), key),
            QueueName::Session(id) => self.sessions.insert(id.as_str().into(), key),
            name => self.private_queues.insert(name.clone(), key),
        };
    }

    fn remove_queue(&mut self, name: &QueueName) {
        match name {
            QueueName::Public(name) => self.public_queues.remove(name.as_bytes()),
            QueueName::Session(id) => self.sessions.remove(id.as_str()),
            name => self.private_queues.remove(name),
        };
    }
}

impl Core {
    pub(super) fn find_vhost(&self, name: &str) -> Option<VhostKey> {
        self.vhosts.iter().find(|(_, vhost)| vhost.name == name).map(|(key, _)| key)
    }

    pub(super) fn add_vhost(&mut self, id: Id, name: String) -> VhostKey {
        let key = self.vhosts.insert(Vhost {
            id,
            name,
            exchanges: HashMap::default(),
            topic_exchange: ExchangeKey::default(),
            default_exchange_steps: Steps::default(),
            public_queues: HashMap::default(),
            sessions: HashMap::default(),
            private_queues: HashMap::default(),
            retained: Retained::new(lane_id(id, 0)),
            spaces: Spaces::default(),
            wills: HashMap::default(),
            stored_bytes: None,
            usage: Usage::default(),
        });
        for (name, kind) in BUILT_IN_EXCHANGES {
            let definition = ExchangeDefinition {
                name: name.into(),
                kind: kind.into(),
                durable: true,
                auto_delete: false,
                internal: false,
                arguments: Table::new(),
            };
            self.add_exchange(Exchange::new(0, key, definition).expect("a known kind"));
        }
        let vhost = &mut self.vhosts[key];
        vhost.topic_exchange = vhost.exchanges[TOPIC_EXCHANGE.as_bytes()];
        key
    }

    /// `what` followed by where it is, as RabbitMQ words it.
    pub(super) fn locate(&self, vhost: VhostKey, what: impl std::fmt::Display) -> String {
        format!("{what} in vhost '{}'", self.vhosts[vhost].name.escape_debug())
    }

    /// Refuses a topic or a pattern that has too many levels.
    #[inline]
    pub(super) fn check_depth(&self, key: &[u8], spelling: Spelling) -> Result<(), Refusal> {
        let limit = self.settings.limits.topic_depth;
        if key.len() >= limit && memchr::memchr_iter(spelling.separator(), key).count() >= limit {
            let text = format!("a topic has more than {limit} levels (limits.topic_depth)");
            return Err(RefusalKind::LimitExceeded.because(text));
        }
        Ok(())
    }

    /// Arguments stay in memory for as long as their exchange or binding does.
    fn check_arguments(&self, arguments: &Table) -> Result<(), Refusal> {
        let limit = self.settings.limits.argument_bytes;
        if Value::table_bytes(arguments) > limit {
            let text = format!("arguments may be at most {limit} bytes (limits.argument_bytes)");
            return Err(RefusalKind::LimitExceeded.because(text));
        }
        Ok(())
    }
}

/// `kind` comes with its article.
pub(super) fn check_length(kind: &str, name: &str) -> Result<(), Refusal> {
    if !(1..=NAME_BYTES).contains(&name.len()) {
        let text = format!("{kind}'s name has 1 to {NAME_BYTES} bytes, not {}", name.len());
        return Err(RefusalKind::PreconditionFailed.because(text));
    }
    Ok(())
}

fn check_unreserved(kind: &str, name: &str) -> Result<(), Refusal> {
    if name.starts_with(RESERVED_PREFIX) {
        let name = name.escape_debug();
        let text = format!("{kind} name '{name}' contains reserved prefix '{RESERVED_PREFIX}*'");
        return Err(RefusalKind::AccessRefused.because(text));
    }
    Ok(())
}

fn inequivalent(argument: &str, object: &str) -> Refusal {
    RefusalKind::PreconditionFailed.because(format!(
        "inequivalent arg '{argument}' for {object}: it exists with another value"
    ))
}
