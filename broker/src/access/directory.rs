//! The stored users and grants.

use std::collections::BTreeMap;
use std::sync::Arc;

use troika_config::Limits;

use super::{Holder, Names, Rights, Verb};
use crate::keys::Id;
use crate::store::{Store, rows};
use crate::{
    ADMINISTRATOR, Grant, Grantee, Identity, Permission, TOPIC_EXCHANGE, TopicRules, User,
    UserLimits,
};

/// The tag of a client whose certificate names no stored user.
const CERTIFICATE: &str = "certificate";

#[derive(Default)]
pub(crate) struct Directory {
    users: BTreeMap<String, (Id, User)>,
    /// By grantee and virtual host.
    grants: BTreeMap<(Grantee, String), StoredGrant>,
}

struct StoredGrant {
    id: Id,
    grant: Grant,
    names: Option<Arc<Names>>,
}

fn compile(grant: &Grant) -> Result<Option<Arc<Names>>, String> {
    Ok(grant.permission.as_ref().map(Names::new).transpose()?.map(Arc::new))
}

fn close_uncovered_topics(grant: &mut Grant) {
    let names = compile(grant).expect("every change is checked first");
    let TopicRules { publish, subscribe, deny_publish, deny_subscribe, .. } = &mut grant.topics;
    for (verb, allowed, denied) in
        [(Verb::Write, publish, deny_publish), (Verb::Read, subscribe, deny_subscribe)]
    {
        if !names.as_ref().is_some_and(|names| names.contains(verb, TOPIC_EXCHANGE)) {
            // With no rule at all, the next permission would open every topic.
            (*allowed, *denied) = (Vec::new(), vec!["#".into()]);
        }
    }
}

impl Directory {
    pub fn user(&self, name: &str) -> Option<&User> {
        self.users.get(name).map(|(_, user)| user)
    }

    pub fn users(&self) -> impl Iterator<Item = &User> {
        self.users.values().map(|(_, user)| user)
    }

    pub fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.grants.values().map(|stored| &stored.grant)
    }

    pub fn recover_user(&mut self, id: Id, row: rows::User) {
        let rows::User { name, password_hash, is_administrator, other_tags, limits } = row;
        let tags = is_administrator.then(|| ADMINISTRATOR.into()).into_iter();
        let user = User {
            name: name.clone(),
            tags: tags.chain(other_tags.into_iter().flatten()).collect(),
            password_hash: Some(password_hash).filter(|hash| !hash.is_empty()),
            limits: limits.unwrap_or_default(),
        };
        self.users.insert(name, (id, user));
    }

    pub fn put_user(&mut self, user: User, store: &mut Store) {
        let id = self.users.get(&user.name).map_or_else(|| store.new_id(), |(id, _)| *id);
        let row = rows::User {
            name: user.name,
            password_hash: user.password_hash.unwrap_or_default(),
            is_administrator: user.tags.iter().any(|tag| tag == ADMINISTRATOR),
            other_tags: Some(user.tags.into_iter().filter(|tag| tag != ADMINISTRATOR).collect()),
            limits: Some(user.limits),
        };
        store.put(id, &row);
        self.recover_user(id, row);
    }

    pub fn delete_user(&mut self, name: &str, store: &mut Store) {
        if let Some((id, _)) = self.users.remove(name) {
            store.delete::<rows::User>(id);
        }
        self.delete_grants_to(name, store);
    }

    pub fn delete_grants_to(&mut self, user: &str, store: &mut Store) {
        let first = |name: String| (Grantee::User(name), String::new());
        let theirs = first(user.into())..first(format!("{user}\0"));
        for (_, stored) in self.grants.extract_if(theirs, |_, _| true) {
            store.delete::<Grant>(stored.id);
        }
    }

    pub fn delete_grants_in(&mut self, vhost: &str, store: &mut Store) {
        for (_, stored) in self.grants.extract_if(.., |(_, other), _| other == vhost) {
            store.delete::<Grant>(stored.id);
        }
    }

    pub fn recover_grant(&mut self, id: Id, grant: Grant) -> Result<(), String> {
        let key = (grant.grantee.clone(), grant.vhost.clone());
        self.grants.insert(key, StoredGrant { id, names: compile(&grant)?, grant });
        Ok(())
    }

    /// A grant that is left with nothing in it goes.
    pub fn edit_grant(
        &mut self,
        key: (Grantee, String),
        store: &mut Store,
        edit: impl FnOnce(&mut Grant),
    ) {
        let (id, mut grant) = match (self.grants.remove(&key), key) {
            (Some(StoredGrant { id, grant, .. }), _) => (id, grant),
            (None, (grantee, vhost)) => {
                let topics = TopicRules::default();
                (store.new_id(), Grant { grantee, vhost, permission: None, topics })
            }
        };
        edit(&mut grant);
        if grant.permission.is_none() && grant.topics.is_empty() {
            return store.delete::<Grant>(id);
        }
        store.put(id, &grant);
        self.recover_grant(id, grant).expect("every change is checked first");
    }

    pub fn set_permission(
        &mut self,
        key: (Grantee, String),
        permission: Option<Permission>,
        store: &mut Store,
    ) {
        self.edit_grant(key, store, |grant| {
            grant.permission = permission;
            if grant.topics.needs_permission {
                close_uncovered_topics(grant);
            }
        });
    }

    pub fn knows_certified(&self, name: &str) -> bool {
        let tag = Grantee::Tag(CERTIFICATE.into());
        let first = self.grants.range((tag.clone(), String::new())..).next();
        self.user(name).is_some() || first.is_some_and(|((grantee, _), _)| *grantee == tag)
    }

    pub fn tags(&self, identity: &Identity) -> Vec<String> {
        let stored = |name| self.user(name).map(|user| user.tags.clone());
        match identity {
            Identity::Anonymous => Vec::new(),
            Identity::Guest | Identity::Broker(_) => vec![ADMINISTRATOR.into()],
            Identity::User(name) => stored(name).unwrap_or_default(),
            Identity::Certified(name) => stored(name).unwrap_or_else(|| vec![CERTIFICATE.into()]),
            Identity::Token(token) => token.tags.clone(),
        }
    }

    pub fn rights(
        &self,
        identity: &Identity,
        vhost: &str,
        client_id: Option<&str>,
        defaults: &Limits,
    ) -> Holder {
        let (user, claimed) = match identity {
            Identity::Anonymous | Identity::Guest => return None,
            Identity::Broker(_) => (None, &[][..]),
            Identity::User(name) | Identity::Certified(name) => (self.user(name), &[][..]),
            Identity::Token(token) => (None, &token.grants[..]),
        };
        let tags = self.tags(identity);
        let groups = if matches!(identity, Identity::Broker(_)) { &[][..] } else { &tags };
        let grantees = groups.iter().cloned().map(Grantee::Tag);
        let grantees = grantees.chain(user.map(|user| Grantee::User(user.name.clone())));
        let stored = grantees.filter_map(|grantee| self.grants.get(&(grantee, vhost.into())));
        let stored = stored.map(|stored| (stored.names.clone(), &stored.grant.topics));
        let claimed = claimed.iter().filter(|grant| grant.vhost == vhost);
        let claimed = claimed.map(|grant| (compile(grant).unwrap_or_default(), &grant.topics));
        let (names, mut rules): (Vec<_>, Vec<_>) = stored.chain(claimed).unzip();
        rules.retain(|rules| !rules.is_empty());

        let own = user.map(|user| user.limits).unwrap_or_default();
        let is_bound = !tags.iter().any(|tag| tag == ADMINISTRATOR);
        let limit = |own: Option<u64>, default: Option<u64>| own.or(default.filter(|_| is_bound));
        let limits = UserLimits {
            connections: limit(own.connections, defaults.user_connections),
            queues: limit(own.queues, defaults.user_queues),
            publishes_per_second: limit(
                own.publishes_per_second,
                defaults.user_publishes_per_second,
            ),
            stored_bytes: limit(own.stored_bytes, defaults.user_stored_bytes),
        };
        let names = names.into_iter().flatten().collect();
        Some(Arc::new(Rights::new(identity, client_id, &tags, limits, names, &rules)))
    }
}
