//! The users that are stored. Passwords are hashed and checked outside the lock.

use super::Core;
use crate::store::rows;

impl Core {
    pub fn user_names(&self) -> Vec<String> {
        self.users.keys().cloned().collect()
    }

    pub fn password_hash(&self, name: &str) -> Option<String> {
        self.users.get(name).map(|(_, user)| user.password_hash.clone())
    }

    /// A user who does not exist yet becomes an administrator.
    pub fn set_password_hash(&mut self, name: &str, password_hash: String) {
        let (id, user) = self.users.entry(name.into()).or_insert_with(|| {
            let password_hash = String::new();
            let user = rows::User { name: name.into(), password_hash, is_administrator: true };
            (self.store.new_id(), user)
        });
        user.password_hash = password_hash;
        self.store.put(*id, user);
    }
}
