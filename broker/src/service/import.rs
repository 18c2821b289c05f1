//! Definitions in bulk.

use super::Broker;
use crate::machine::Core;
use crate::{BindingView, Change, Object, Refusal};

impl Broker {
    /// Makes the changes, and declares each object in its virtual host, all in one commit. If a
    /// change or an exchange's name is refused, nothing happens. Any other object that is refused
    /// is only left out.
    pub async fn import(
        &self,
        changes: Vec<Change>,
        objects: &[(String, Object)],
    ) -> Result<Vec<Result<(), Refusal>>, Refusal> {
        let changes = self.prepare(changes).await?;
        let outcomes = self.0.shared.with(|core| core.import(changes, objects))?;
        self.settle_policies().await;
        Ok(outcomes)
    }

    /// Each with the user whose rights bound what it carries, if there is one.
    pub fn bindings_with_users(&self, scope: Option<&str>) -> Vec<(BindingView, Option<String>)> {
        let view =
            |core: &Core, key| Some((core.binding_view(key, scope)?, core.binding_user(key)));
        self.0.shared.gather(Core::binding_keys, view)
    }
}
