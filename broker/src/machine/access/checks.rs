//! The rights that each command needs.

use crate::access::{Direction, Reach, Rights, Verb};
use crate::keys::{QueueKey, VhostKey};
use crate::machine::Core;
use crate::machine::commands::Caller;
use crate::machine::publishing::is_generated;
use crate::routing::Pattern;
use crate::{
    Attach, BindingDefinition, Command, Declaration, Destination, ExchangeDefinition, Identity,
    Overflow, QueueDefinition, QueueName, Refusal, RefusalKind, Spelling, TOPIC_EXCHANGE, Value,
};

/// As in RabbitMQ, the right to write this name is the right to publish to every queue.
const DEFAULT_EXCHANGE: &str = "amq.default";

/// One client's rights, in the place where it is.
pub(super) struct Check<'a> {
    pub core: &'a Core,
    pub rights: &'a Rights,
    pub vhost: VhostKey,
    /// Unset for a will whose client has gone.
    pub caller: Option<Caller>,
}

impl Core {
    pub(super) fn check(&self, caller: Caller) -> Option<Check<'_>> {
        let rights = self.connections[caller.connection].rights.as_deref()?;
        Some(Check { core: self, rights, vhost: caller.vhost, caller: Some(caller) })
    }

    pub(in crate::machine) fn authorize(
        &self,
        caller: Caller,
        command: &Command,
    ) -> Result<(), Refusal> {
        if let Command::Attach(attach) = command {
            self.check_client_id(caller, attach)?;
        }
        let Some(check) = self.check(caller) else { return Ok(()) };
        match command {
            Command::DeclareExchange(definition) => check.declare_exchange(definition),
            Command::DeleteExchange { name, .. } => check.exchange(Verb::Configure, name),
            Command::InspectExchange(name) if name.starts_with("amq.") => Ok(()),
            Command::InspectExchange(name) => any(|verb| check.exchange(verb, name)),
            Command::InspectQueue(name) => any(|verb| check.queue(verb, name)),
            Command::DeleteQueue { name, .. } => check.queue(Verb::Configure, name),
            Command::PurgeQueue(queue)
            | Command::ForgetOffset { stream: queue, .. }
            | Command::Get { queue, .. }
            | Command::Peek { queue, .. } => check.queue(Verb::Read, queue),
            Command::Consume(consume) => check.queue(Verb::Read, &consume.queue),
            Command::Bind(binding, _) => check.bind(binding),
            Command::Unbind(binding) => check.unbind(caller, binding),
            Command::Attach(attach) => {
                attach.will.as_ref().map_or(Ok(()), |will| check.message(&will.message))
            }
            // Each queue, filter and message in these comes to one of the functions below, or to
            // `authorize_publish`, because other commands imply them too.
            Command::DeclareQueue(..)
            | Command::DeclareForConsumer(..)
            | Command::Subscribe(_)
            | Command::Publish(_)
            | Command::Commit(_) => Ok(()),
            // These touch only what the connection holds already.
            Command::Barrier
            | Command::Identify(_)
            | Command::Open(_)
            | Command::Close
            | Command::CloseChannel
            | Command::Settle(_)
            | Command::Cancel(_)
            | Command::SetPrefetch(..)
            | Command::SetFlow(_)
            | Command::Unsubscribe(_)
            | Command::Progress { .. }
            | Command::Release { .. }
            | Command::Disconnect { .. } => Ok(()),
        }
    }

    pub(in crate::machine) fn authorize_declaration(
        &self,
        caller: Caller,
        definition: &QueueDefinition,
        declaration: Declaration,
    ) -> Result<(), Refusal> {
        let Some(check) = self.check(caller) else { return Ok(()) };
        let QueueDefinition { name, settings, exclusive, .. } = definition;
        let exists = self.vhosts[caller.vhost].queue(name).is_some();
        if exists
            && declaration == Declaration::IfMissing
            && !matches!(name, QueueName::Subscription(_))
        {
            return Ok(());
        }
        let is_own = *exclusive && declaration == Declaration::Generated;
        if !is_own {
            check.queue(Verb::Configure, name)?;
        }
        // Whoever may only listen must not be able to make the publishers fail.
        if (is_own || !matches!(name, QueueName::Public(_)))
            && settings.overflow.is_some_and(|overflow| overflow != Overflow::DropHead)
        {
            check.exchange(Verb::Configure, TOPIC_EXCHANGE)?;
        }
        if let Some(exchange) = &settings.dead_letter_exchange {
            if !is_own {
                check.queue(Verb::Read, name)?;
            }
            check.send(exchange, settings.dead_letter_key.as_deref())?;
        }
        if exists { Ok(()) } else { self.check_room_for_queue(check.rights) }
    }

    pub(in crate::machine) fn authorize_filter(
        &self,
        caller: Caller,
        filter: &str,
    ) -> Result<(), Refusal> {
        self.check(caller).map_or(Ok(()), |check| check.filter(filter, Spelling::Slashes, false))
    }

    pub(in crate::machine) fn authorize_membership(
        &self,
        caller: Caller,
        queue: &QueueName,
    ) -> Result<(), Refusal> {
        self.check(caller).map_or(Ok(()), |check| check.queue(Verb::Read, queue))
    }

    /// A client id belongs to one user for as long as it has a session or a will.
    fn check_client_id(&self, caller: Caller, attach: &Attach) -> Result<(), Refusal> {
        let own = self.connections[caller.connection].rights.as_deref();
        let (vhost, client_id) = (&self.vhosts[caller.vhost], attach.client_id.as_str());
        let session = vhost.queue(&QueueName::Session(client_id.into()));
        let holder = session.and_then(|key| self.queues[key].holder.as_deref());
        let holder = holder.or_else(|| vhost.wills.get(client_id)?.holder.as_deref());
        let is_entitled = |holder| {
            own.is_some_and(|own| {
                own.is_same_user(holder) || matches!(own.identity, Identity::Broker(_))
            })
        };
        if !holder.is_none_or(is_entitled) {
            let text = format!("client id '{}' is another user's", client_id.escape_debug());
            return Err(RefusalKind::AccessRefused.because(text));
        }
        own.filter(|_| session.is_none()).map_or(Ok(()), |own| self.check_room_for_queue(own))
    }
}

/// Any right to a name is enough to learn whether it exists.
fn any(check: impl Fn(Verb) -> Result<(), Refusal>) -> Result<(), Refusal> {
    Verb::ALL.into_iter().map(check).reduce(|first, next| next.or(first)).expect("there are verbs")
}

impl Check<'_> {
    pub fn require(&self, is_allowed: bool, access: std::fmt::Arguments) -> Result<(), Refusal> {
        if is_allowed { Ok(()) } else { Err(self.core.denial(self.rights, self.vhost, access)) }
    }

    pub fn exchange(&self, verb: Verb, name: &str) -> Result<(), Refusal> {
        let (word, shown) = (verb.word(), name.escape_debug());
        self.require(
            self.rights.may(verb, name),
            format_args!("{word} access to exchange '{shown}'"),
        )
    }

    pub fn queue(&self, verb: Verb, name: &QueueName) -> Result<(), Refusal> {
        let key = self.core.vhosts[self.vhost].queue(name);
        let is_allowed = match name {
            QueueName::Public(name) => {
                self.rights.may(verb, name) || key.is_some_and(|key| self.is_reply_queue(key, name))
            }
            _ if matches!(self.rights.identity, Identity::Broker(_)) => true,
            QueueName::ShareGroup { filter, .. } => {
                return self.filter(filter, Spelling::Slashes, true);
            }
            QueueName::Subscription(_) | QueueName::Session(_) => {
                let holder = key.and_then(|key| self.core.queues[key].holder.as_deref());
                holder.is_none_or(|holder| holder.is_same_user(self.rights))
            }
            QueueName::Delay(_) => false,
        };
        self.require(is_allowed, format_args!("{} access to {name}", verb.word()))
    }

    /// A connection needs no permission for an exclusive queue whose name was made up for it.
    fn is_reply_queue(&self, key: QueueKey, name: &str) -> bool {
        let owner = self.core.queues[key].owner;
        is_generated(name.as_bytes())
            && self.caller.is_some_and(|caller| owner == Some(caller.connection))
    }

    /// The members of a share group get one another's messages, so each must be allowed them all.
    fn filter(&self, filter: &str, spelling: Spelling, is_shared: bool) -> Result<(), Refusal> {
        let reach = self.rights.reach(Direction::Subscribe, &Pattern::new(filter, spelling));
        let is_allowed = reach == Reach::All || reach == Reach::Part && !is_shared;
        let extent = if reach == Reach::Part { "all of " } else { "" };
        let shown = filter.escape_debug();
        let result =
            self.require(is_allowed, format_args!("read access to {extent}topic '{shown}'"));
        let kind =
            if reach == Reach::Denied { RefusalKind::Denied } else { RefusalKind::AccessRefused };
        result.map_err(|refusal| Refusal { kind, ..refusal })
    }

    /// Sending to `exchange` with `key`, which is spelled with dots, or else with any key at all.
    pub fn send(&self, exchange: &str, key: Option<&str>) -> Result<(), Refusal> {
        match (exchange, key) {
            (TOPIC_EXCHANGE, Some(topic)) => {
                let is_allowed = self.rights.allows(Direction::Publish, topic.as_bytes());
                let shown = Spelling::Dots.respelled(topic.as_bytes(), Spelling::Slashes);
                let shown = shown.escape_debug();
                self.require(is_allowed, format_args!("write access to topic '{shown}'"))
            }
            (TOPIC_EXCHANGE, None) => self.require(
                self.rights.publishes_everywhere(),
                format_args!("write access to every topic"),
            ),
            ("", Some(queue))
                if !self.rights.may(Verb::Write, DEFAULT_EXCHANGE)
                    && !self.rights.only_binds(queue) =>
            {
                self.queue(Verb::Write, &QueueName::Public(queue.into()))
            }
            ("", _) => self.exchange(Verb::Write, DEFAULT_EXCHANGE),
            (exchange, _) => self.exchange(Verb::Write, exchange),
        }
    }

    fn declare_exchange(&self, definition: &ExchangeDefinition) -> Result<(), Refusal> {
        self.exchange(Verb::Configure, &definition.name)?;
        if let Some(Value::Text(other)) = Value::find(&definition.arguments, "alternate-exchange") {
            self.exchange(Verb::Read, &definition.name)?;
            self.send(other, None)?;
        }
        let exists = self.core.find_exchange(self.vhost, &definition.name).is_some();
        if exists { Ok(()) } else { self.core.check_room_for_queue(self.rights) }
    }

    fn destination(&self, destination: &Destination) -> Result<(), Refusal> {
        match destination {
            Destination::Queue(name) => self.queue(Verb::Write, name),
            Destination::Exchange(name) => self.send(name, None),
        }
    }

    fn bind(&self, binding: &BindingDefinition) -> Result<(), Refusal> {
        self.destination(&binding.destination)?;
        match binding.exchange.as_str() {
            TOPIC_EXCHANGE => self.filter(&binding.key, Spelling::Dots, false),
            exchange => self.exchange(Verb::Read, exchange),
        }
    }

    /// A user may let go of its own topic binding even if it can no longer read the topic. To remove
    /// another's, it must be allowed all that the binding could carry.
    fn unbind(&self, caller: Caller, definition: &BindingDefinition) -> Result<(), Refusal> {
        let bindings = &self.core.bindings;
        let wanted = self.core.resolve_binding(caller, definition).ok();
        let existing = wanted.and_then(|binding| bindings.find(&binding));
        let Some(key) = existing.filter(|_| definition.exchange == TOPIC_EXCHANGE) else {
            return self.bind(definition);
        };
        self.destination(&definition.destination)?;
        match &bindings.all[key].holder {
            Some(holder) if holder.is_same_user(self.rights) => Ok(()),
            _ => self.filter(&definition.key, Spelling::Dots, true),
        }
    }
}
