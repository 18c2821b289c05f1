//! Wills. Each is stored from the moment that its client connects, so a crash loses none.

use crate::access::Holder;
use crate::keys::{Id, NEVER, Time, VhostKey};
use crate::machine::Core;
use crate::machine::access::identity_of;
use crate::machine::commands::Caller;
use crate::machine::publishing::Source;
use crate::machine::timers::Timer;
use crate::queue::Arrival;
use crate::store::rows;
use crate::{Attach, Message, QueueName};

pub(crate) struct PendingWill {
    id: Id,
    pub message: Message,
    pub holder: Holder,
    delay_seconds: u32,
    /// [`NEVER`] while its client is connected.
    due: Time,
    /// The broker went away, not the client, which has until `due` to return.
    is_orphan: bool,
}

impl Core {
    /// A client's return settles the will of its last connection.
    pub(super) fn replace_will(&mut self, caller: Caller, attach: &Attach, is_resumed: bool) {
        let (vhost, client_id) = (caller.vhost, attach.client_id.as_str());
        if let Some(old) = self.take_will(vhost, client_id)
            && !is_resumed
            && !old.is_orphan
        {
            self.forward(vhost, Arrival::new(&old.message, self.now), Source::Will);
        }
        if let Some(will) = attach.will.clone() {
            let (id, message, delay_seconds) =
                (self.store.new_id(), will.message, will.delay_seconds);
            let holder = self.connections[caller.connection].rights.clone();
            let will =
                PendingWill { id, message, holder, delay_seconds, due: NEVER, is_orphan: false };
            self.store_will(vhost, client_id, will);
        }
    }

    /// The client's connection has ended, and its session will at `ends_at`.
    pub(super) fn arm_will(&mut self, vhost: VhostKey, client_id: &str, ends_at: Time) {
        let Some(will) = self.vhosts[vhost].wills.get(client_id) else { return };
        let due = ends_at.min(self.now + u64::from(will.delay_seconds) * 1_000);
        if due <= self.now {
            return self.publish_will(vhost, client_id);
        }
        let will = self.vhosts[vhost].wills.remove(client_id).expect("just seen");
        self.store_will(vhost, client_id, PendingWill { due, ..will });
    }

    pub fn publish_will(&mut self, vhost: VhostKey, client_id: &str) {
        if let Some(will) = self.take_will(vhost, client_id) {
            self.forward(vhost, Arrival::new(&will.message, self.now), Source::Will);
        }
    }

    pub fn take_will(&mut self, vhost: VhostKey, client_id: &str) -> Option<PendingWill> {
        let (client_id, will) = self.vhosts[vhost].wills.remove_entry(client_id)?;
        self.timers.remove(&(will.due, Timer::Will(vhost, client_id)));
        self.store.delete::<rows::Will>(will.id);
        Some(will)
    }

    fn store_will(&mut self, vhost: VhostKey, client_id: &str, will: PendingWill) {
        let row = rows::Will {
            vhost: self.vhosts[vhost].id,
            client_id: client_id.into(),
            message: will.message.as_stored().to_vec(),
            delay_seconds: will.delay_seconds,
            due: Some(will.due).filter(|&due| due != NEVER),
            holder: identity_of(&will.holder),
        };
        self.store.put(will.id, &row);
        self.add_will(vhost, client_id, will);
    }

    fn add_will(&mut self, vhost: VhostKey, client_id: &str, will: PendingWill) {
        if will.due != NEVER {
            self.timers.insert((will.due, Timer::Will(vhost, client_id.into())));
        }
        self.vhosts[vhost].wills.insert(client_id.into(), will);
    }

    pub fn recover_will(&mut self, vhost: VhostKey, id: Id, row: rows::Will) {
        let rows::Will { client_id, message, delay_seconds, due, holder, .. } = row;
        // A delay ends with its session, and one that was not durable has ended already.
        let session = self.vhosts[vhost].queue(&QueueName::Session(client_id.clone()));
        let life_seconds =
            session.map_or(0, |key| self.queues[key].session_mut().life.expiry_seconds);
        let wait_seconds = delay_seconds.min(life_seconds);
        let grace_seconds = self.settings.mqtt.will_grace_seconds.max(wait_seconds.into());
        let will = PendingWill {
            id,
            message: Message::from_stored(message.into()),
            delay_seconds,
            due: due.unwrap_or(self.now.saturating_add(grace_seconds.saturating_mul(1_000))),
            is_orphan: due.is_none(),
            holder: self.rights_of(holder.as_ref(), vhost, Some(&client_id)),
        };
        self.add_will(vhost, &client_id, will);
    }
}
