//! Builds the core from what storage recovered. Backlogs stay on disk.

use std::sync::Arc;

use foldhash::HashMap;
use troika_config::Settings;
use troika_storage::{Index, Key, LaneSummary, Pending, Read, Record};

use super::Core;
use super::access::identity_of;
use crate::keys::{Id, QueueKey, VhostKey};
use crate::queue::{Item, Policies, Queue, split_lane_id};
use crate::routing::{Binding, Exchange, Selector, Target};
use crate::store::rows::Row;
use crate::store::{Store, rows};
use crate::{Dialects, ExchangeDefinition, Grant};

/// Of retained messages, which are read at start-up.
const PAGE_ENTRIES: usize = 4 << 10;
const PAGE_BYTES: usize = 4 << 20;

pub(crate) struct Recovered<'a> {
    pub pending: Pending,
    pub rows: Vec<(Key, Vec<u8>)>,
    pub lanes: Vec<LaneSummary>,
    pub index: &'a mut Index,
}

#[derive(Debug, thiserror::Error)]
pub enum RecoveryError {
    #[error(transparent)]
    Storage(#[from] troika_storage::Error),
    #[error(
        "row {id} of table {table} in the data directory cannot be read ({cause}); was it written by a newer Troika?"
    )]
    Row { table: u8, id: Id, cause: String },
}

/// Objects by the ids that they have on disk.
#[derive(Default)]
struct Ids {
    vhosts: HashMap<Id, VhostKey>,
    queues: HashMap<Id, QueueKey>,
}

fn decode<R: Row>(value: &[u8]) -> Result<R, String> {
    minicbor::decode(value).map_err(|error| error.to_string())
}

impl Core {
    /// `budget_bytes` is what all queues together should keep in memory.
    pub fn recover(
        settings: Arc<Settings>,
        dialects: Dialects,
        policies: Policies,
        Recovered { pending, rows, lanes, index }: Recovered<'_>,
        wall_ms: u64,
        budget_bytes: usize,
    ) -> Result<Self, RecoveryError> {
        let mut core = Self {
            settings,
            dialects,
            policies,
            plain_settings: Arc::default(),
            now: wall_ms,
            wall_ahead_ms: 0,
            timers: Default::default(),
            store: Store::new(pending, budget_bytes),
            pressure: Default::default(),
            access: Default::default(),
            vhosts: Default::default(),
            default_vhost: Default::default(),
            exchanges: Default::default(),
            bindings: Default::default(),
            queues: Default::default(),
            connections: Default::default(),
            channels: Default::default(),
            consumers: Default::default(),
            resting: Default::default(),
            moved_bookmarks: Vec::new(),
            is_shutting_down: false,
            is_serving: false,
            dirty: Default::default(),
            work: 0,
            routing_pass: 0,
            rejections: Default::default(),
            spare_plan: None,
            statistics: Default::default(),
            inspection: Default::default(),
        };
        let mut ids = Ids::default();
        for (key @ Key { table, id }, value) in rows {
            // A repair can lose the row that reserved an id, and keep what has that id.
            if ![rows::Lease::TABLE, rows::Received::TABLE].contains(&table) {
                core.store.resume_ids(id + 1);
            }
            let found = core.recover_row(key, &value, &mut ids);
            // Only a repair leaves a row whose owner is missing.
            if found.map_err(|cause| RecoveryError::Row { table, id, cause })?.is_none() {
                tracing::warn!(table, id, "a stored row belongs to nothing, and is dropped");
                core.store.pending.record(Record::Delete { key });
            }
        }
        lanes.iter().try_for_each(|lane| core.recover_lane(lane, &ids, index))?;
        core.resume();
        Ok(core)
    }

    fn recover_row(
        &mut self,
        Key { table, id }: Key,
        value: &[u8],
        ids: &mut Ids,
    ) -> Result<Option<()>, String> {
        let vhost = |id| ids.vhosts.get(&id).copied();
        let queue = |id| ids.queues.get(&id).copied();
        Ok(match table {
            rows::Ids::TABLE => {
                self.store.resume_ids(decode::<rows::Ids>(value)?.reserved);
                Some(())
            }
            rows::Clock::TABLE => {
                let (clock, wall_ms): (rows::Clock, _) = (decode(value)?, self.now);
                self.now = wall_ms.saturating_sub_signed(clock.wall_ahead_ms).max(clock.time);
                self.wall_ahead_ms = wall_ms as i64 - self.now as i64;
                Some(())
            }
            rows::Vhost::TABLE => {
                let rows::Vhost { name, stored_bytes } = decode(value)?;
                let key = self.add_vhost(id, name);
                self.limit_vhost(key, stored_bytes);
                ids.vhosts.insert(id, key);
                Some(())
            }
            rows::User::TABLE => {
                self.access.directory.recover_user(id, decode(value)?);
                Some(())
            }
            Grant::TABLE => Some(self.access.directory.recover_grant(id, decode(value)?)?),
            rows::Declared::TABLE => {
                self.access.declared = decode(value)?;
                Some(())
            }
            rows::Exchange::TABLE => {
                let rows::Exchange {
                    vhost: owner,
                    name,
                    kind,
                    auto_delete,
                    internal,
                    arguments,
                    user,
                } = decode(value)?;
                let definition = ExchangeDefinition {
                    name,
                    kind,
                    durable: true,
                    auto_delete,
                    internal,
                    arguments,
                };
                let vhost = self.vhost_or_stand_in(owner, ids);
                // A repair can lose the deletion of an earlier one of that name.
                self.remove_exchanges(
                    self.find_exchange(vhost, &definition.name).into_iter().collect(),
                );
                let mut exchange =
                    Exchange::new(id, vhost, definition).map_err(|refusal| refusal.text)?;
                exchange.user = user;
                self.add_exchange(exchange);
                Some(())
            }
            rows::Policy::TABLE => {
                let row: rows::Policy = decode(value)?;
                vhost(row.vhost).map(|vhost| self.recover_policy(id, vhost, row)).transpose()?
            }
            rows::Queue::TABLE => {
                let row: rows::Queue = decode(value)?;
                let vhost = self.vhost_or_stand_in(row.vhost, ids);
                // A repair can lose the deletion of an earlier one of that name.
                if let Some(earlier) = self.vhosts[vhost].queue(&row.name) {
                    ids.queues.remove(&self.queues[earlier].id);
                    self.remove_queue(earlier);
                }
                ids.queues.insert(id, self.add_queue(id, vhost, row, true));
                Some(())
            }
            rows::Lease::TABLE => {
                let (rows::Lease { end }, (owner, priority)) = (decode(value)?, split_lane_id(id));
                queue(owner).map(|key| self.queues[key].lane_mut(priority).recover_lease(end))
            }
            rows::Bookmark::TABLE => {
                let row: rows::Bookmark = decode(value)?;
                let stream = queue(row.queue).filter(|&key| self.queues[key].stream.is_some());
                stream.map(|key| self.add_bookmark(key, id, row))
            }
            rows::Binding::TABLE => {
                let row: rows::Binding = decode(value)?;
                let selector = row.selector.as_deref().map(Selector::parse).transpose();
                self.recover_binding(id, row, selector.map_err(|refusal| refusal.text)?, ids)
            }
            rows::Session::TABLE => {
                let life = decode(value)?;
                queue(id).map(|key| self.queues[key].session_mut().life = life)
            }
            rows::Membership::TABLE => {
                let row: rows::Membership = decode(value)?;
                queue(row.session).map(|key| self.recover_membership(key, id, row))
            }
            rows::Received::TABLE => {
                let (session, packet_id) = rows::Received::split(id);
                queue(session)
                    .map(|key| self.queues[key].session_mut().received.extend([packet_id]))
            }
            rows::Will::TABLE => {
                let row: rows::Will = decode(value)?;
                vhost(row.vhost).map(|vhost| self.recover_will(vhost, id, row))
            }
            rows::State::TABLE => {
                let row: rows::State = decode(value)?;
                vhost(row.vhost).map(|vhost| self.vhosts[vhost].spaces.recover(id, row))
            }
            _ => return Err("there is no such table".into()),
        })
    }

    /// A repair can lose a virtual host's row, and keep what was in it.
    fn vhost_or_stand_in(&mut self, id: Id, ids: &mut Ids) -> VhostKey {
        *ids.vhosts.entry(id).or_insert_with(|| {
            let mut name = self.settings.default_vhost.clone();
            if self.find_vhost(&name).is_some() {
                name = format!("recovered-{id}");
            }
            tracing::warn!("a virtual host has lost its name, and is now {name:?}");
            self.store.put(id, &rows::Vhost { name: name.clone(), stored_bytes: None });
            self.add_vhost(id, name)
        })
    }

    fn recover_binding(
        &mut self,
        id: Id,
        row: rows::Binding,
        selector: Option<Selector>,
        ids: &Ids,
    ) -> Option<()> {
        let vhost = *ids.vhosts.get(&row.vhost)?;
        let target = match &row.destination {
            rows::Destination::Queue(queue) => Target::Queue(*ids.queues.get(queue)?),
            rows::Destination::Exchange(name) => Target::Exchange(self.find_exchange(vhost, name)?),
        };
        let is_same =
            |queue: &Queue| queue.is_private() || identity_of(&queue.holder) == row.holder;
        let holder = match target {
            Target::Queue(key) if is_same(&self.queues[key]) => self.queues[key].holder.clone(),
            _ => self.rights_of(row.holder.as_ref(), vhost, None),
        };
        self.add_binding(Binding {
            holder,
            id: Some(id),
            arguments: row.arguments,
            selector: selector.map(Box::new),
            options: row.options,
            ..Binding::new(
                self.find_exchange(vhost, &row.exchange)?,
                target,
                &row.key,
                row.spelling,
            )
        });
        Some(())
    }

    fn recover_lane(
        &mut self,
        summary: &LaneSummary,
        ids: &Ids,
        index: &mut Index,
    ) -> Result<(), RecoveryError> {
        let (owner, priority) = split_lane_id(summary.lane);
        self.store.resume_ids(owner + 1);
        if let Some(&vhost) = ids.vhosts.get(&owner) {
            read_lane(index, summary, |item| self.vhosts[vhost].retained.recover(item))?;
        } else if let Some(&key) = ids.queues.get(&owner) {
            let queue = &mut self.queues[key];
            if queue.stream.is_some() {
                return Ok(self.recover_stream(key, summary, index)?);
            }
            // Reading the head of every offline session would make start-up slow.
            let look_for_expiry =
                queue.session.is_none() || queue.settings.message_ttl_ms.is_some();
            queue.lane_mut(priority).recover(summary, look_for_expiry);
            self.mark_dirty(key);
        } else {
            // The backlog of a queue that was not durable.
            self.store
                .pending
                .record(Record::Remove { lane: summary.lane, offsets: summary.offsets.clone() });
        }
        Ok(())
    }

    /// Does what the end of every connection would have done.
    fn resume(&mut self) {
        self.store_clock();
        let name = self.settings.default_vhost.clone();
        self.default_vhost = self.find_vhost(&name).unwrap_or_else(|| self.put_vhost(name, None));
        for key in self.queues.keys().collect::<Vec<_>>() {
            if self.queues[key].session.is_some() {
                self.start_expiry(key);
            } else if self.queues[key].is_abandoned_group() {
                self.remove_queue(key);
            }
        }
        self.statistics.started = self.now;
        self.publish_statistics();
    }
}

fn read_lane(
    index: &mut Index,
    summary: &LaneSummary,
    mut visit: impl FnMut(Item),
) -> troika_storage::Result<()> {
    let (lane, offsets) = (summary.lane, summary.offsets.clone());
    let mut read = Read { lane, offsets, max_entries: PAGE_ENTRIES, max_bytes: PAGE_BYTES };
    while !read.offsets.is_empty() {
        let page = index.read(&read)?;
        page.entries.into_iter().for_each(|(entry, body)| visit(Item::from_stored(entry, body)));
        read.offsets.start = page.next;
    }
    Ok(())
}
