//! The kinds of exchange, and how each finds its routes.

use foldhash::HashMap;
use slotmap::SlotMap;
use twox_hash::XxHash3_64;

use super::{Binding, Pattern, Route, Subject, Trie};
use crate::keys::{BindingKey, Id, VhostKey};
use crate::{ExchangeDefinition, Refusal, RefusalKind, Steps, TOPIC_EXCHANGE, Value};

const DELAYED: &str = "x-delayed-message";

pub(crate) struct Exchange {
    pub id: Id,
    pub vhost: VhostKey,
    pub definition: ExchangeDefinition,
    /// Who declared it, and against whose limit it counts.
    pub user: Option<String>,
    pub alternate: Option<String>,
    /// It holds a message for as long as its `x-delay` header says.
    pub is_delayed: bool,
    pub is_topic_exchange: bool,
    router: Router,
    pub route_count: usize,
    /// Bindings from other exchanges to this one.
    pub sources: Vec<BindingKey>,
    /// The routing walk that last visited it, which is how a cycle ends.
    pub last_walk: u64,
    pub steps: Steps,
}

enum Router {
    Direct(HashMap<Box<[u8]>, Vec<Route>>),
    Topic(Trie<Route>),
    Fanout(Vec<Route>),
    Headers(Vec<Route>),
    ConsistentHash(Vec<Route>),
}

fn invalid(text: String) -> Refusal {
    RefusalKind::PreconditionFailed.because(text)
}

impl Exchange {
    pub fn new(id: Id, vhost: VhostKey, definition: ExchangeDefinition) -> Result<Self, Refusal> {
        let text = |name: &str| match Value::find(&definition.arguments, name) {
            None => Ok(None),
            Some(Value::Text(text)) => Ok(Some(text.clone())),
            Some(other) => {
                Err(invalid(format!("invalid arg '{name}': expected text, got {other:?}")))
            }
        };
        let is_delayed = definition.kind == DELAYED;
        let kind = if is_delayed { text("x-delayed-type")? } else { Some(definition.kind.clone()) };
        let router = match kind.as_deref() {
            Some("direct") => Router::Direct(HashMap::default()),
            Some("topic") => Router::Topic(Trie::default()),
            Some("fanout") => Router::Fanout(Vec::new()),
            Some("headers") => Router::Headers(Vec::new()),
            Some("x-consistent-hash") => Router::ConsistentHash(Vec::new()),
            Some(other) => {
                return Err(invalid(format!("unknown exchange type '{}'", other.escape_debug())));
            }
            None => return Err(invalid(format!("{DELAYED} needs the argument 'x-delayed-type'"))),
        };
        Ok(Self {
            id,
            vhost,
            user: None,
            alternate: text("alternate-exchange")?,
            is_delayed,
            is_topic_exchange: definition.name == TOPIC_EXCHANGE,
            definition,
            router,
            route_count: 0,
            sources: Vec::new(),
            last_walk: 0,
            steps: Steps::default(),
        })
    }

    pub fn matches_topics(&self) -> bool {
        matches!(self.router, Router::Topic(_))
    }

    /// The first respect in which a redeclaration differs.
    pub fn difference(&self, other: &ExchangeDefinition) -> Option<&'static str> {
        let own = &self.definition;
        let argument =
            |name| (name, Value::find(&own.arguments, name) == Value::find(&other.arguments, name));
        [
            ("type", own.kind == other.kind),
            ("durable", own.durable == other.durable),
            ("auto_delete", own.auto_delete == other.auto_delete),
            ("internal", own.internal == other.internal),
            argument("alternate-exchange"),
            argument("x-delayed-type"),
        ]
        .into_iter()
        .find_map(|(name, same)| (!same).then_some(name))
    }

    pub fn check(&self, binding: &Binding) -> Result<(), Refusal> {
        let key = binding.key.escape_debug();
        match (&self.router, Value::find(&binding.arguments, "x-match")) {
            (Router::ConsistentHash(_), _) if weight(binding).is_none() => {
                Err(invalid(format!("the binding key must be a weight of 1 or more, not '{key}'")))
            }
            (Router::Headers(_), Some(mode)) => match mode.to_text().as_deref() {
                Some("all" | "any" | "all-with-x" | "any-with-x") => Ok(()),
                _ => Err(invalid(format!(
                    "invalid x-match {mode:?}: expected all, any, all-with-x or any-with-x"
                ))),
            },
            _ => Ok(()),
        }
    }

    /// Changes the routes among which this binding's stands.
    pub fn edit<R>(&mut self, binding: &Binding, edit: impl FnOnce(&mut Vec<Route>) -> R) -> R {
        match &mut self.router {
            Router::Direct(keys) => {
                let routes = keys.entry(binding.key.as_bytes().into()).or_default();
                let result = edit(routes);
                if routes.is_empty() {
                    keys.remove(binding.key.as_bytes());
                }
                result
            }
            Router::Topic(trie) => trie.edit(&Pattern::new(&binding.key, binding.spelling), edit),
            Router::Fanout(routes) | Router::Headers(routes) | Router::ConsistentHash(routes) => {
                edit(routes)
            }
        }
    }

    pub fn bindings(&self) -> Vec<BindingKey> {
        let key = |route: &Route| route.binding;
        match &self.router {
            Router::Direct(keys) => keys.values().flatten().map(key).collect(),
            Router::Topic(trie) => trie.values().map(key).collect(),
            Router::Fanout(routes) | Router::Headers(routes) | Router::ConsistentHash(routes) => {
                routes.iter().map(key).collect()
            }
        }
    }

    /// Whether a message's further keys can take further routes.
    #[inline]
    pub fn matches_keys(&self) -> bool {
        matches!(self.router, Router::Direct(_) | Router::Topic(_))
    }

    /// False if no message with `key`, spelled with dots, would take any route.
    pub fn may_route(&self, key: &[u8]) -> bool {
        let Router::Topic(trie) = &self.router else { return true };
        let mut has_route = false;
        trie.visit(key, self.is_topic_exchange, |routes| has_route |= !routes.is_empty());
        has_route
    }

    /// Visits the routes that `key`, spelled with dots, takes.
    #[inline]
    pub fn visit(
        &self,
        key: &[u8],
        subject: &Subject<'_>,
        bindings: &SlotMap<BindingKey, Binding>,
        mut visit: impl FnMut(&[Route]),
    ) {
        match &self.router {
            Router::Direct(keys) => visit(keys.get(key).map_or(&[], Vec::as_slice)),
            Router::Topic(trie) => trie.visit(key, self.is_topic_exchange, visit),
            Router::Fanout(routes) => visit(routes),
            Router::Headers(routes) => routes
                .chunks(1)
                .filter(|route| bindings[route[0].binding].matches_headers(subject))
                .for_each(visit),
            Router::ConsistentHash(routes) => {
                // Rendezvous hashing: a binding that comes or goes moves only its own share.
                let hash = self.hash(key, subject).to_le_bytes();
                let scores = routes.chunks(1).map(|route| {
                    let binding = &bindings[route[0].binding];
                    let seed = binding.id.unwrap_or(slotmap::Key::data(&route[0].binding).as_ffi());
                    let draw = XxHash3_64::oneshot_with_seed(seed, &hash) as f64 / u64::MAX as f64;
                    (draw.ln() / f64::from(weight(binding).unwrap_or(1)), route)
                });
                if let Some((_, route)) = scores.max_by(|a, b| a.0.total_cmp(&b.0)) {
                    visit(route);
                }
            }
        }
    }

    fn hash(&self, key: &[u8], subject: &Subject<'_>) -> u64 {
        let argument =
            |name| Value::find(&self.definition.arguments, name).and_then(Value::to_text);
        let hash = XxHash3_64::oneshot;
        if let Some(name) = argument("hash-header") {
            let value = subject.header(&name).and_then(Value::to_text);
            return hash(value.unwrap_or_default().as_bytes());
        }
        let properties = || subject.properties();
        match argument("hash-property").as_deref() {
            Some("correlation_id") => {
                hash(properties().correlation_id.as_deref().unwrap_or_default())
            }
            Some("message_id") => hash(properties().message_id.as_deref().unwrap_or("").as_bytes()),
            Some("timestamp") => hash(&properties().timestamp.unwrap_or(0).to_le_bytes()),
            _ => hash(key),
        }
    }
}

fn weight(binding: &Binding) -> Option<u32> {
    binding.key.parse().ok().filter(|&weight| weight > 0)
}
