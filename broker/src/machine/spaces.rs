//! Keyed state that commits with a transaction's acks and publishes. The core never looks into it.

use foldhash::HashMap;

use super::Core;
use crate::keys::{Id, VhostKey};
use crate::store::{Store, rows};
use crate::{StateChanges, StateKey, StateValue};

type Space = HashMap<StateKey, (Id, StateValue)>;

/// Those of one virtual host, by name. None is empty.
#[derive(Default)]
pub(super) struct Spaces {
    all: HashMap<Box<str>, Space>,
    /// Of rows that were deleted. A checkpoint updates a row for half of what it costs to delete one
    /// and add another, and windows do little else.
    free_ids: Vec<Id>,
}

impl Spaces {
    pub fn recover(&mut self, id: Id, row: rows::State<'_>) {
        self.all
            .entry(row.space.into())
            .or_default()
            .insert((*row.key).into(), (id, (*row.value).into()));
    }

    pub fn delete(self, store: &mut Store) {
        self.all.into_values().for_each(|space| delete(space, store));
    }
}

fn delete(space: Space, store: &mut Store) {
    let mut ids: Vec<Id> = space.into_values().map(|(id, _)| id).collect();
    // In an order that a seed can reproduce.
    ids.sort_unstable();
    ids.into_iter().for_each(|id| store.delete::<rows::State>(id));
}

impl Core {
    pub(super) fn change_state(&mut self, vhost: VhostKey, changes: &StateChanges) {
        self.spend(changes.values.len());
        let (vhost, store) = (&mut self.vhosts[vhost], &mut self.store);
        let mut space = vhost.spaces.all.remove(&*changes.space).unwrap_or_default();
        if changes.clear {
            delete(std::mem::take(&mut space), store);
        }
        for (key, value) in &changes.values {
            let Some(value) = value else {
                if let Some((id, _)) = space.remove(key) {
                    store.delete::<rows::State>(id);
                    vhost.spaces.free_ids.push(id);
                }
                continue;
            };
            let id = match space.get_mut(key) {
                Some((id, old)) => {
                    old.clone_from(value);
                    *id
                }
                None => {
                    let id = vhost.spaces.free_ids.pop().unwrap_or_else(|| store.new_id());
                    space.insert(key.clone(), (id, value.clone()));
                    id
                }
            };
            let (space, key, value) = ((*changes.space).into(), (**key).into(), (**value).into());
            store.put(id, &rows::State { vhost: vhost.id, space, key, value });
        }
        if !space.is_empty() {
            vhost.spaces.all.insert((*changes.space).into(), space);
        }
    }

    /// What the commits so far have left in the space, synced or not, in no order.
    pub fn state(&self, vhost: &str, space: &str) -> Vec<(StateKey, StateValue)> {
        let space = self.find_vhost(vhost).and_then(|key| self.vhosts[key].spaces.all.get(space));
        space.into_iter().flatten().map(|(key, (_, value))| (key.clone(), value.clone())).collect()
    }
}
