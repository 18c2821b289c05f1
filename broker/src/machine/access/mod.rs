//! Access control. A connection gets its rights when it opens, and whatever it makes that outlives
//! a command keeps a copy, so that no message needs a look at the directory.
//!
//! [`checks`] decides each command, [`publishes`] each message that comes in, and [`holders`]
//! each that goes out. [`changes`] edits the directory, and [`review`] brings the copies up to date.
//! [`accounts`], [`quotas`] and [`footprints`] bound what a user may use up.

mod accounts;
mod admission;
mod changes;
mod checks;
mod footprints;
mod holders;
mod import;
mod publishes;
mod questions;
mod quotas;
mod review;

use foldhash::HashMap;
pub(super) use footprints::Charge;
pub(super) use holders::identity_of;
pub(crate) use publishes::PublishGuard;
pub(super) use quotas::Usage;

use self::accounts::Account;
use self::footprints::Footprints;
use super::Core;
use crate::access::{Directory, Holder, Rights};
use crate::keys::VhostKey;
use crate::store::rows;
use crate::{Identity, Refusal, RefusalKind};

#[derive(Default)]
pub(crate) struct Access {
    pub directory: Directory,
    /// What the settings declared at the last start.
    pub(super) declared: rows::Declared,
    /// By user name.
    accounts: HashMap<Box<str>, Account>,
    footprints: Footprints,
    /// Some queue has come under a limit on stored bytes.
    pub(super) has_quotas: bool,
}

impl Core {
    pub(super) fn rights_of(
        &self,
        identity: Option<&Identity>,
        vhost: VhostKey,
        client_id: Option<&str>,
    ) -> Holder {
        let (vhost, limits) = (&self.vhosts[vhost].name, &self.settings.limits);
        self.access.directory.rights(identity?, vhost, client_id, limits)
    }

    /// Worded as RabbitMQ words it.
    #[cold]
    fn denial(&self, rights: &Rights, vhost: VhostKey, access: std::fmt::Arguments) -> Refusal {
        let (access, user) = (self.locate(vhost, access), rights.user().escape_debug());
        RefusalKind::AccessRefused.because(format!("{access} refused for user '{user}'"))
    }
}
