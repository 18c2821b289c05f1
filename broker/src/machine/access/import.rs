//! Many definitions in one call, and so in one commit batch.

use crate::keys::{BindingKey, ConnectionKey};
use crate::machine::Core;
use crate::machine::commands::Caller;
use crate::machine::topology::check_exchange_name;
use crate::{BindOptions, Change, Declaration, Identity, Object, Refusal, RefusalKind};

impl Core {
    /// If the changes or an exchange's name are refused, nothing has happened. Otherwise each object
    /// has an outcome of its own.
    pub fn import(
        &mut self,
        changes: Vec<Change>,
        objects: &[(String, Object)],
    ) -> Result<Vec<Result<(), Refusal>>, Refusal> {
        for (_, object) in objects {
            if let Object::Exchange(definition) = object {
                check_exchange_name(&definition.name)?;
            }
        }
        self.apply(changes, false)?;
        let key = self.connect(None);
        self.connections[key].identity = Some(Identity::Broker("import".into()));
        let outcomes = objects.iter().map(|(vhost, object)| self.import_one(key, vhost, object));
        let outcomes = outcomes.collect();
        self.disconnected(key);
        Ok(outcomes)
    }

    fn import_one(
        &mut self,
        connection: ConnectionKey,
        vhost: &str,
        object: &Object,
    ) -> Result<(), Refusal> {
        let missing = || RefusalKind::NotFound.because("there is no such vhost");
        let caller =
            Caller { connection, channel: 0, vhost: self.find_vhost(vhost).ok_or_else(missing)? };
        match object {
            Object::Policy(name, policy) => self.put_policy(name, policy.clone()).map(drop),
            Object::Exchange(definition) => self.declare_exchange(caller, definition),
            Object::Queue(definition) => {
                self.declare_queue(caller, definition, Declaration::Exact).map(drop)
            }
            Object::Binding { definition, user } => {
                // Binding again would free it from the rights of the user who holds it.
                if self.bindings.find(&self.resolve_binding(caller, definition)?).is_some() {
                    return Ok(());
                }
                let user = user.clone().map(Identity::User);
                self.connections[connection].rights =
                    self.rights_of(user.as_ref(), caller.vhost, None);
                let outcome = self.bind(caller, definition, BindOptions::default());
                self.connections[connection].rights = None;
                outcome
            }
        }
    }

    /// The user whose rights bound what the binding carries.
    pub fn binding_user(&self, key: BindingKey) -> Option<String> {
        let rights = self.bindings.all.get(key)?.holder.as_deref()?;
        (!matches!(rights.identity, Identity::Broker(_))).then(|| rights.user().into())
    }
}
