//! Tells an operator whose messages a lane holds.

use troika_storage::{Key, LaneId, Rows};

use super::rows::{self, Row};
use crate::keys::Id;
use crate::queue::split_lane_id;

/// `None` if a start from these rows would find no owner, and drop the lane.
pub fn name_lane_owner(lane: LaneId, stored: Rows<'_>) -> Option<String> {
    let (owner, _) = split_lane_id(lane);
    let place = |vhost| {
        let name = read::<rows::Vhost>(vhost, stored)?.name;
        Some(format!(" in vhost '{}'", name.escape_debug()))
    };
    Some(match read::<rows::Queue>(owner, stored) {
        Some(queue) => format!("{}{}", queue.name, place(queue.vhost).unwrap_or_default()),
        None => format!("the retained set{}", place(owner)?),
    })
}

fn read<R: Row>(id: Id, stored: Rows<'_>) -> Option<R> {
    minicbor::decode(stored(Key { table: R::TABLE, id })?).ok()
}
