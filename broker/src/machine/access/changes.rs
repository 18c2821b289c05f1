//! An operator's changes: all are checked, and only then is each applied.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::review::Affected;
use crate::machine::Core;
use crate::store::rows;
use crate::{Change, Grantee, Password, Refusal, RefusalKind, User, UserLimits, VirtualHost};

impl Core {
    pub fn virtual_hosts(&self) -> Vec<VirtualHost> {
        let vhosts = self.vhosts.values();
        let mut vhosts: Vec<_> = vhosts
            .map(|vhost| VirtualHost { name: vhost.name.clone(), stored_bytes: vhost.stored_bytes })
            .collect();
        vhosts.sort_by(|a, b| a.name.cmp(&b.name));
        vhosts
    }

    /// Each change must be sound in itself, with its password hashed. If they are all that the
    /// settings declare, whatever those no longer declare is withdrawn.
    pub fn apply(&mut self, changes: Vec<Change>, are_declared: bool) -> Result<(), Refusal> {
        self.check_references(&changes)?;
        let mut affected = Affected::default();
        if are_declared {
            self.withdraw_undeclared(&changes, &mut affected);
        }
        changes.into_iter().for_each(|change| self.apply_one(change, &mut affected));
        self.review(&affected);
        Ok(())
    }

    fn check_references(&self, changes: &[Change]) -> Result<(), Refusal> {
        // Whether each name exists, where the changes so far have said.
        let mut users: HashMap<&str, bool> = HashMap::default();
        let mut vhosts: HashMap<&str, bool> = HashMap::default();
        for change in changes {
            let (user, vhost) = match change {
                Change::DeleteUser(name) => (Some(name), None),
                Change::DeleteVhost(name) if *name == self.settings.default_vhost => {
                    let text = "the default vhost cannot be deleted";
                    return Err(RefusalKind::PreconditionFailed.because(text));
                }
                Change::DeleteVhost(name) => (None, Some(name)),
                Change::SetPermission { grantee, vhost, .. }
                | Change::SetTopicRules { grantee, vhost, .. } => match grantee {
                    Grantee::User(name) => (Some(name), Some(vhost)),
                    Grantee::Tag(_) => (None, Some(vhost)),
                },
                Change::PutUser { .. } | Change::PutVhost(_) => (None, None),
            };
            if let Some(name) = user {
                let is_stored = self.access.directory.user(name).is_some();
                require("user", name, *users.get(name.as_str()).unwrap_or(&is_stored))?;
            }
            if let Some(name) = vhost {
                let is_stored = self.find_vhost(name).is_some();
                require("vhost", name, *vhosts.get(name.as_str()).unwrap_or(&is_stored))?;
            }
            match change {
                Change::PutUser { name, .. } => users.insert(name, true),
                Change::DeleteUser(name) => users.insert(name, false),
                Change::PutVhost(vhost) => vhosts.insert(&vhost.name, true),
                Change::DeleteVhost(name) => vhosts.insert(name, false),
                Change::SetPermission { .. } | Change::SetTopicRules { .. } => None,
            };
        }
        Ok(())
    }

    fn apply_one(&mut self, change: Change, affected: &mut Affected) {
        let (directory, store) = (&mut self.access.directory, &mut self.store);
        match change {
            Change::PutUser { name, tags, password, limits } => {
                let old = directory.user(&name);
                let password_hash = match password {
                    Password::Keep => old.and_then(|user| user.password_hash.clone()),
                    Password::None => None,
                    Password::Hash(hash) => Some(hash),
                    Password::Plain(_) => unreachable!("passwords are hashed outside the lock"),
                };
                if old.is_none_or(|old| old.tags != tags || old.limits != limits) {
                    affected.add(&Grantee::User(name.clone()));
                }
                directory.put_user(User { name, tags, password_hash, limits }, store);
            }
            Change::DeleteUser(name) => {
                directory.delete_user(&name, store);
                affected.deleted.insert(name);
            }
            Change::PutVhost(VirtualHost { name, stored_bytes }) => {
                self.put_vhost(name, stored_bytes);
            }
            Change::DeleteVhost(name) => {
                directory.delete_grants_in(&name, store);
                self.remove_vhost(self.find_vhost(&name).expect("checked"));
            }
            Change::SetPermission { grantee, vhost, permission } => {
                affected.add(&grantee);
                directory.set_permission((grantee, vhost), permission, store);
            }
            Change::SetTopicRules { grantee, vhost, topics } => {
                affected.add(&grantee);
                directory.edit_grant((grantee, vhost), store, |grant| grant.topics = topics);
            }
        }
    }

    /// A user who is gone from the settings loses its password and rights, but keeps its sessions:
    /// a start with the wrong file must not delete messages.
    fn withdraw_undeclared(&mut self, changes: &[Change], affected: &mut Affected) {
        let (mut users, mut grants) = (BTreeSet::new(), BTreeSet::new());
        for change in changes {
            match change {
                Change::PutUser { name, .. } => users.extend([name.clone()]),
                Change::SetTopicRules { grantee, vhost, .. } => {
                    grants.extend([(grantee.clone(), vhost.clone())]);
                }
                _ => {}
            }
        }
        let (declared, store) = (rows::Declared { users, grants }, &mut self.store);
        let (old, directory) = (&self.access.declared, &mut self.access.directory);
        for key in old.grants.difference(&declared.grants) {
            affected.add(&key.0);
            directory.edit_grant(key.clone(), store, |grant| {
                (grant.permission, grant.topics) = Default::default();
            });
        }
        for name in old.users.difference(&declared.users) {
            if directory.user(name).is_some() {
                tracing::warn!(
                    "user {name:?} is no longer declared, and loses its password and rights"
                );
                affected.add(&Grantee::User(name.clone()));
                let (name, limits) = (name.clone(), UserLimits::default());
                directory.delete_grants_to(&name, store);
                directory
                    .put_user(User { name, tags: Vec::new(), password_hash: None, limits }, store);
            }
        }
        if declared != *old {
            store.put(0, &declared);
            self.access.declared = declared;
        }
    }
}

fn require(kind: &str, name: &str, exists: bool) -> Result<(), Refusal> {
    let refusal = || RefusalKind::NotFound.because(format!("no {kind} '{}'", name.escape_debug()));
    exists.then_some(()).ok_or_else(refusal)
}
