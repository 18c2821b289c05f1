//! Who clients are, what they may do, and how an operator changes that.

use std::fmt;

use minicbor::{Decode, Encode};
use troika_config::DeclaredRights;

/// The tag of a user who manages the broker, and has every right in a vhost where it has no grant.
pub const ADMINISTRATOR: &str = "administrator";
/// The tag of a user who may watch the broker.
pub const MONITORING: &str = "monitoring";

/// It is stored with the sessions, subscriptions and wills that it holds.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub enum Identity {
    /// A local client with no login: it may publish and subscribe, nothing more.
    #[n(0)] Anonymous,
    #[n(1)] Guest,
    /// A part of the broker, such as a bridge. Nothing that it does is checked.
    #[n(2)] Broker(#[n(0)] String),
    #[n(3)] User(#[n(0)] String),
    /// Named by a client certificate. It need not be a stored user.
    #[n(4)] Certified(#[n(0)] String),
    #[n(5)] Token(#[n(0)] Box<Token>),
}

impl Identity {
    pub(crate) const GUEST: &str = "guest";

    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Anonymous => None,
            Self::Guest => Some(Self::GUEST),
            Self::Broker(name) | Self::User(name) | Self::Certified(name) => Some(name),
            Self::Token(token) => Some(&token.user),
        }
    }
}

/// What a verified JWT says.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Token {
    #[n(0)] pub(crate) user: String,
    #[n(1)] pub(crate) tags: Vec<String>,
    #[n(2)] pub(crate) grants: Vec<Grant>,
    /// Milliseconds since 1970.
    #[n(3)] pub(crate) expires_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub name: String,
    pub tags: Vec<String>,
    /// With its scheme, as [`Password::Hash`] takes it.
    pub password_hash: Option<String>,
    pub limits: UserLimits,
}

/// Each counts over all of a user's connections. Where one is unset, the settings give it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct UserLimits {
    #[n(0)] pub connections: Option<u64>,
    /// Queues, exchanges, sessions and subscriptions that it made.
    #[n(1)] pub queues: Option<u64>,
    #[n(2)] pub publishes_per_second: Option<u64>,
    /// In those queues.
    #[n(3)] pub stored_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VirtualHost {
    pub name: String,
    /// The most that its queues and retained messages may hold. Unset, the settings give it.
    pub stored_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[rustfmt::skip]
pub enum Grantee {
    #[n(0)] User(#[n(0)] String),
    /// Every user with this tag.
    #[n(1)] Tag(#[n(0)] String),
}

/// Regular expressions, looked for in the names of queues and exchanges. An empty one finds none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Permission {
    #[n(0)] pub configure: String,
    #[n(1)] pub write: String,
    #[n(2)] pub read: String,
    /// As in RabbitMQ, `write` on a queue's name is for binding it, and not for publishing to it.
    #[n(3)] #[cbor(default)] pub needs_amq_default: bool,
}

/// MQTT filters, which may hold `{username}` and `{client_id}`. A denial beats an allowance.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct TopicRules {
    #[n(0)] pub publish: Vec<String>,
    #[n(1)] pub subscribe: Vec<String>,
    #[n(2)] pub deny_publish: Vec<String>,
    #[n(3)] pub deny_subscribe: Vec<String>,
    /// They stand for RabbitMQ's topic permission, so a direction closes when the grant's
    /// permission stops covering `amq.topic` in it.
    #[n(4)] #[cbor(default)] pub needs_permission: bool,
}

impl TopicRules {
    pub fn is_empty(&self) -> bool {
        let lists = [&self.publish, &self.subscribe, &self.deny_publish, &self.deny_subscribe];
        lists.iter().all(|list| list.is_empty())
    }
}

/// What a grantee may do in one virtual host.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Grant {
    #[n(0)] pub grantee: Grantee,
    #[n(1)] pub vhost: String,
    #[n(2)] pub permission: Option<Permission>,
    #[n(3)] pub topics: TopicRules,
}

impl Grant {
    pub(crate) fn declared(grantee: Grantee, rights: DeclaredRights, default_vhost: &str) -> Self {
        let DeclaredRights { vhost, configure, write, read, .. } = rights;
        let DeclaredRights { publish, subscribe, deny_publish, deny_subscribe, .. } = rights;
        let has_permission = configure.is_some() || write.is_some() || read.is_some();
        let [configure, write, read] = [configure, write, read].map(Option::unwrap_or_default);
        Self {
            grantee,
            vhost: vhost.unwrap_or_else(|| default_vhost.into()),
            permission: has_permission.then_some(Permission {
                configure,
                write,
                read,
                needs_amq_default: false,
            }),
            topics: TopicRules {
                publish,
                subscribe,
                deny_publish,
                deny_subscribe,
                needs_permission: false,
            },
        }
    }
}

#[derive(Clone, Debug)]
pub enum Change {
    PutUser {
        name: String,
        tags: Vec<String>,
        password: Password,
        limits: UserLimits,
    },
    /// With its grants, connections, sessions, durable subscriptions and wills.
    DeleteUser(String),
    PutVhost(VirtualHost),
    /// With all that is in it.
    DeleteVhost(String),
    SetPermission {
        grantee: Grantee,
        vhost: String,
        permission: Option<Permission>,
    },
    SetTopicRules {
        grantee: Grantee,
        vhost: String,
        topics: TopicRules,
    },
}

#[derive(Clone)]
pub enum Password {
    /// The one that the user has, if any.
    Keep,
    None,
    Plain(String),
    /// `$argon2id$…`, Mosquitto's `$6$…` or `$7$…`, or `$rabbitmq-sha256$` or `$rabbitmq-sha512$`
    /// followed by RabbitMQ's `password_hash`.
    Hash(String),
}

impl fmt::Debug for Password {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("(secret)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rights_that_were_stored_without_their_flags_still_open() {
        let row = minicbor::to_vec(["", "^a", ""]).unwrap();
        let expected = Permission { write: "^a".into(), ..Permission::default() };
        assert_eq!(minicbor::decode::<Permission>(&row).unwrap(), expected);
        let row = minicbor::to_vec([vec!["a"], vec![], vec![], vec![]]).unwrap();
        let expected = TopicRules { publish: vec!["a".into()], ..TopicRules::default() };
        assert_eq!(minicbor::decode::<TopicRules>(&row).unwrap(), expected);
    }
}
