//! How a connection gets its rights, renews them and loses them.

use std::sync::Arc;

use super::PublishGuard;
use crate::access::{Holder, Rights};
use crate::keys::{ConnectionKey, NEVER, VhostKey};
use crate::machine::Core;
use crate::machine::timers::Timer;
use crate::{Ending, Identity, QueueName, Refusal, RefusalKind};

impl Core {
    /// On an open connection this renews a token, which must be for the same user.
    pub(in crate::machine) fn identify(&mut self, key: ConnectionKey, identity: &Identity) {
        let connection = &mut self.connections[key];
        let Some(vhost) = connection.vhost else {
            connection.identity = Some(identity.clone());
            return self.watch_expiry(key);
        };
        let is_renewal = |old: &Arc<Rights>| matches!(identity, Identity::Token(token) if token.user == old.user());
        let Some(old) = connection.rights.clone().filter(is_renewal) else {
            return self.expel(key);
        };
        connection.identity = Some(identity.clone());
        self.watch_expiry(key);
        let new = self.rights_of(Some(identity), vhost, old.client_id.as_deref());
        self.replace_rights(key, new.clone());
        for queue in self.queues_of(old.user()) {
            let is_old = |holder: &Holder| holder.as_ref().is_some_and(|it| Arc::ptr_eq(it, &old));
            let bindings = self.queues.get(queue).map(|queue| queue.bindings.clone());
            for binding in bindings.unwrap_or_default() {
                if is_old(&self.bindings.all[binding].holder) {
                    self.hold_binding(binding, new.clone());
                }
            }
        }
    }

    /// Lets the connection into the virtual host, if its user may be there.
    pub(in crate::machine) fn admit_to(
        &mut self,
        key: ConnectionKey,
        vhost: VhostKey,
        client_id: Option<&str>,
    ) -> Result<(), Refusal> {
        let holder = self.rights_of(self.connections[key].identity.as_ref(), vhost, client_id);
        let Some(rights) = &holder else { return Ok(()) };
        self.check_entry(rights, vhost)?;
        // A device whose last connection died unnoticed takes its place, and needs no other.
        let session =
            client_id.and_then(|id| self.vhosts[vhost].queue(&QueueName::Session(id.into())));
        let takes_over =
            session.is_some_and(|key| self.queues[key].session_mut().connection.is_some());
        self.count_connection(rights, takes_over)?;
        self.set_rights(key, holder);
        Ok(())
    }

    pub(in crate::machine) fn check_entry(
        &self,
        rights: &Rights,
        vhost: VhostKey,
    ) -> Result<(), Refusal> {
        if !rights.may_enter {
            let (vhost, user) =
                (self.vhosts[vhost].name.escape_debug(), rights.user().escape_debug());
            let text = format!("access to vhost '{vhost}' refused for user '{user}'");
            return Err(RefusalKind::AccessRefused.because(text));
        }
        Ok(())
    }

    fn set_rights(&mut self, key: ConnectionKey, holder: Holder) {
        let connection = &mut self.connections[key];
        connection.guard = holder.as_ref().and_then(PublishGuard::new);
        connection.is_paced =
            holder.as_ref().is_some_and(|rights| rights.limits.publishes_per_second.is_some());
        connection.rights = holder;
    }

    /// Takes from an open connection whatever its new rights do not cover.
    pub(super) fn replace_rights(&mut self, key: ConnectionKey, holder: Holder) {
        if holder.as_ref().is_some_and(|rights| !rights.may_enter) {
            return self.expel(key);
        }
        self.set_rights(key, holder);
        self.cancel_forbidden_consumers(key);
    }

    /// Ends a connection at once: nothing more that it sent takes effect.
    pub(in crate::machine) fn expel(&mut self, key: ConnectionKey) {
        self.end(key, Ending::Revoked);
        self.close(key);
    }

    fn watch_expiry(&mut self, key: ConnectionKey) {
        let wall_ms = self.wall_ms();
        let connection = &mut self.connections[key];
        if let Some(Identity::Token(token)) = &connection.identity {
            self.timers.remove(&(connection.expires_at, Timer::Token(key)));
            connection.expires_at =
                self.now.saturating_add(token.expires_ms.saturating_sub(wall_ms));
            self.timers.insert((connection.expires_at, Timer::Token(key)));
        }
    }

    /// The connection is closing.
    pub(in crate::machine) fn release_rights(&mut self, key: ConnectionKey) {
        let connection = &mut self.connections[key];
        if connection.expires_at != NEVER {
            self.timers.remove(&(connection.expires_at, Timer::Token(key)));
        }
        if let Some(rights) = connection.rights.take() {
            self.account(rights.user()).connections -= 1;
        }
    }
}
