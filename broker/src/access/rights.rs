//! All that one identity may do in one virtual host. It never changes: a new one replaces it.

use std::sync::Arc;

use super::topics::Topics;
use super::{Direction, Names, Reach, Verb};
use crate::routing::Pattern;
use crate::{ADMINISTRATOR, Identity, MONITORING, TOPIC_EXCHANGE, TopicRules, UserLimits};

/// Whose a connection, a queue, a binding or a will is. Guests hold nothing, and are not checked.
pub(crate) type Holder = Option<Arc<Rights>>;

pub(crate) struct Rights {
    pub identity: Identity,
    pub client_id: Option<Box<str>>,
    pub limits: UserLimits,
    pub may_enter: bool,
    /// Its publishes need no check.
    pub writes_all: bool,
    /// Its bindings need none.
    pub reads_all: bool,
    names: Vec<Arc<Names>>,
    topics: Topics,
}

impl Rights {
    pub(super) fn new(
        identity: &Identity,
        client_id: Option<&str>,
        tags: &[String],
        limits: UserLimits,
        mut names: Vec<Arc<Names>>,
        rules: &[&TopicRules],
    ) -> Self {
        let has_tag = |wanted| tags.iter().any(|tag| tag == wanted);
        if names.is_empty() && has_tag(ADMINISTRATOR) {
            names.push(Arc::new(Names::ALL));
        }
        let monitors = has_tag(ADMINISTRATOR) || has_tag(MONITORING);
        let mut topics = Topics::default();
        for rules in rules {
            topics.add_rules(rules, identity.name().unwrap_or_default(), client_id);
        }
        for (verb, direction) in
            [(Verb::Write, Direction::Publish), (Verb::Read, Direction::Subscribe)]
        {
            if rules.is_empty() && names.iter().any(|names| names.contains(verb, TOPIC_EXCHANGE)) {
                topics.allow_all(direction);
            }
        }
        if monitors || rules.is_empty() {
            topics.add_system_topics(!monitors);
        }
        let has_all = |verb| rules.is_empty() && names.iter().any(|names| names.contains_all(verb));
        Self {
            identity: identity.clone(),
            client_id: client_id.map(Box::from),
            limits,
            may_enter: !names.is_empty() || !rules.is_empty(),
            writes_all: has_all(Verb::Write),
            reads_all: has_all(Verb::Read) && monitors,
            names,
            topics,
        }
    }

    pub fn user(&self) -> &str {
        self.identity.name().unwrap_or_default()
    }

    pub fn is_same_user(&self, other: &Self) -> bool {
        let is_broker = |rights: &Self| matches!(rights.identity, Identity::Broker(_));
        self.user() == other.user() && is_broker(self) == is_broker(other)
    }

    /// On the queue or the exchange of this name.
    pub fn may(&self, verb: Verb, name: &str) -> bool {
        self.names.iter().any(|names| names.contains(verb, name))
    }

    /// Whether it may write the queue's name, but by no permission that lets it publish there.
    pub fn only_binds(&self, queue: &str) -> bool {
        let mut writers =
            self.names.iter().filter(|names| names.contains(Verb::Write, queue)).peekable();
        writers.peek().is_some() && writers.all(|names| names.needs_amq_default)
    }

    /// `topic` is spelled with dots.
    pub fn allows(&self, direction: Direction, topic: &[u8]) -> bool {
        self.topics.allows(direction, topic)
    }

    pub fn reach(&self, direction: Direction, pattern: &Pattern) -> Reach {
        self.topics.reach(direction, pattern)
    }

    /// False if it may not publish to the exchange, whatever the key.
    pub fn may_publish_through(&self, exchange: &str) -> bool {
        match exchange {
            TOPIC_EXCHANGE => self.topics.allows_any(Direction::Publish),
            "" => self.names.iter().any(|names| names.contains_any(Verb::Write)),
            exchange => self.may(Verb::Write, exchange),
        }
    }

    /// Whether it may publish to any topic at all, those that start with `$` included.
    pub fn publishes_everywhere(&self) -> bool {
        self.topics.allows_everything(Direction::Publish)
    }
}
