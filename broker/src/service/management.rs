//! Listing and changing users, virtual hosts and rights.

use troika_config::{DeclaredUser, DeclaredVhost, Settings};

use super::Broker;
use super::login::check_hash;
use crate::access::{Names, check_rules};
use crate::{
    ADMINISTRATOR, Change, Grant, Grantee, Identity, Password, Refusal, RefusalKind, User,
    UserLimits, VirtualHost,
};

/// Users and virtual hosts travel in AMQP's short strings.
const MAX_NAME_BYTES: usize = 255;

impl Broker {
    pub fn users(&self) -> Vec<User> {
        self.0.shared.with(|core| core.access.directory.users().cloned().collect())
    }

    pub fn user(&self, name: &str) -> Option<User> {
        self.0.shared.with(|core| core.access.directory.user(name).cloned())
    }

    pub fn vhosts(&self) -> Vec<VirtualHost> {
        self.0.shared.with(|core| core.virtual_hosts())
    }

    pub fn grants(&self) -> Vec<Grant> {
        self.0.shared.with(|core| core.access.directory.grants().cloned().collect())
    }

    pub fn tags(&self, identity: &Identity) -> Vec<String> {
        self.0.shared.with(|core| core.access.directory.tags(identity))
    }

    /// Makes all the changes, in order, or none. When it returns they are on disk, and in force
    /// for every connection and subscription.
    pub async fn apply(&self, changes: Vec<Change>) -> Result<(), Refusal> {
        self.change(changes, false).await
    }

    /// Applies what the settings declare, and withdraws what they no longer do.
    pub async fn apply_settings(&self) -> Result<(), Refusal> {
        self.change(declared_changes(self.settings()), true).await
    }

    /// A user who does not exist yet becomes an administrator.
    pub async fn set_password(&self, name: &str, password: &str) -> Result<(), Refusal> {
        let (tags, limits) = match self.user(name) {
            Some(user) => (user.tags, user.limits),
            None => (vec![ADMINISTRATOR.into()], UserLimits::default()),
        };
        let password = Password::Plain(password.into());
        self.apply(vec![Change::PutUser { name: name.into(), tags, password, limits }]).await
    }

    /// Finds what is wrong with the change in itself.
    pub fn check_change(change: &Change) -> Result<(), String> {
        check(change)
    }

    async fn change(&self, changes: Vec<Change>, are_declared: bool) -> Result<(), Refusal> {
        let changes = self.prepare(changes).await?;
        self.0.shared.with(|core| core.apply(changes, are_declared))?;
        self.sync().await;
        Ok(())
    }

    /// Checks each, and hashes its password.
    pub(super) async fn prepare(&self, mut changes: Vec<Change>) -> Result<Vec<Change>, Refusal> {
        let checked = changes.iter().try_for_each(check);
        checked.map_err(|problem| RefusalKind::PreconditionFailed.because(problem))?;
        for change in &mut changes {
            let passwords = &self.0.logins.passwords;
            if let Change::DeleteUser(name) = change {
                passwords.forget(name);
            } else if let Change::PutUser { name, password, .. } = change
                && let Password::Plain(plain) = password
            {
                *password = Password::Hash(passwords.hash(name, std::mem::take(plain)).await);
            }
        }
        Ok(changes)
    }
}

pub(super) fn check_name(kind: &str, name: &str) -> Result<(), String> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(());
    }
    Err(format!("the name of a {kind} has 1 to {MAX_NAME_BYTES} bytes, and no control character"))
}

/// Whatever can be told without the core.
fn check(change: &Change) -> Result<(), String> {
    match change {
        Change::PutUser { name, tags, password, limits } => {
            check_name("user", name)?;
            tags.iter().try_for_each(|tag| check_name("tag", tag))?;
            let problem = match password {
                Password::Plain(plain) if plain.is_empty() => Err("its password is empty".into()),
                _ if limits.publishes_per_second == Some(0) => {
                    Err("publishes_per_second must be at least 1".into())
                }
                Password::Hash(hash) => check_hash(hash),
                _ => Ok(()),
            };
            problem.map_err(|problem| format!("user {name:?}: {problem}"))
        }
        Change::PutVhost(vhost) => check_name("vhost", &vhost.name),
        Change::SetPermission { permission: Some(permission), .. } => {
            Names::new(permission).map(drop)
        }
        Change::SetTopicRules { topics, .. } => check_rules(topics),
        Change::SetPermission { .. } | Change::DeleteUser(_) | Change::DeleteVhost(_) => Ok(()),
    }
}

pub(super) fn declared_changes(settings: &Settings) -> Vec<Change> {
    let mut changes = Vec::new();
    for DeclaredVhost { name, stored_bytes } in settings.vhosts.iter().cloned() {
        changes.push(Change::PutVhost(VirtualHost { name, stored_bytes }));
    }
    for user in settings.users.iter().cloned() {
        let DeclaredUser { connections, queues, publishes_per_second, stored_bytes, .. } = user;
        let limits = UserLimits { connections, queues, publishes_per_second, stored_bytes };
        let password = match (user.password, user.password_hash) {
            (Some(plain), _) => Password::Plain(plain.into()),
            (_, Some(hash)) => Password::Hash(hash.into()),
            _ => Password::None,
        };
        changes.push(Change::PutUser { name: user.name, tags: user.tags, password, limits });
    }
    for rights in &settings.rights {
        let tag = || Grantee::Tag(rights.tag.clone().unwrap_or_default());
        let grantee = rights.user.clone().map_or_else(tag, Grantee::User);
        let Grant { grantee, vhost, permission, topics } =
            Grant::declared(grantee, rights.clone(), &settings.default_vhost);
        changes.extend([
            Change::SetPermission { grantee: grantee.clone(), vhost: vhost.clone(), permission },
            Change::SetTopicRules { grantee, vhost, topics },
        ]);
    }
    changes
}
