//! The handshakes of QoS 1 and 2: a client's word on deliveries, and on its own publishes.

use std::ops::RangeInclusive;

use crate::connection::{Attachment, PACKET_ID_SPAN};
use crate::keys::{ChannelKey, ConnectionKey};
use crate::machine::Core;
use crate::queue::Mark;
use crate::store::rows;
use crate::{Answer, Event, Notice, Progress, Refusal};

impl Attachment {
    /// The channel whose deliveries get `packet_id`, and the last id that they get.
    #[inline]
    fn channel_of(self, packet_id: u64) -> (ChannelKey, u64) {
        match packet_id {
            ..=PACKET_ID_SPAN => (self.own_channel, PACKET_ID_SPAN),
            _ => (self.shared_channel, 2 * PACKET_ID_SPAN),
        }
    }
}

impl Core {
    #[inline(always)]
    pub fn progress(
        &mut self,
        connection: ConnectionKey,
        packet_ids: &RangeInclusive<u16>,
        progress: Progress,
    ) -> Result<(), Refusal> {
        let attachment = self.attachment(connection)?;
        let (mut packet_id, last_id) =
            (u64::from(*packet_ids.start()), u64::from(*packet_ids.end()));
        while packet_id <= last_id {
            let (channel, channel_end) = attachment.channel_of(packet_id);
            if let Some(unacked) = self.channels.get_mut(channel).map(|found| &mut found.unacked)
                && let Some(tag) = unacked.tag_of(packet_id as u16)
            {
                if progress == Progress::Received {
                    let is_own = channel == attachment.own_channel;
                    self.release_delivery(channel, tag, packet_id as u16, is_own);
                } else if unacked.first_tag() == Some(tag) {
                    // The ids that follow are those of the tags that follow.
                    let following = last_id.min(channel_end) - packet_id;
                    self.connections[connection].window +=
                        self.acknowledge(channel, tag + following);
                    packet_id += following;
                } else if let Some(taken) = unacked.remove(tag) {
                    self.connections[connection].window += 1;
                    self.finish(&taken, None);
                }
            }
            packet_id += 1;
        }
        self.save_bookmarks();
        Ok(())
    }

    /// The client has a QoS 2 message. PUBREL follows once that is on disk.
    #[inline(always)]
    fn release_delivery(&mut self, channel: ChannelKey, tag: u64, packet_id: u16, is_own: bool) {
        let channel = &mut self.channels[channel];
        let Some(taken) = channel.unacked.get_mut(tag) else { return };
        let mut outlet = self.connections.outlet(channel.connection);
        let is_repeat = taken.item.mark.has(Mark::RELEASED);
        // A client that does not read has its answer on the way already.
        if is_repeat && !outlet.connection.outbox.has_room() {
            return;
        }
        taken.item.mark.set(Mark::RELEASED);
        if let Some(queue) = self.queues.get_mut(taken.queue).filter(|_| !is_repeat) {
            let lane = queue.lane_mut(taken.priority);
            if is_own {
                lane.store_mark(&taken.item, &mut self.store);
            } else {
                // Its packet id dies with the connection, so there is nothing to resume.
                lane.finish(&taken.item, &mut self.store);
                taken.item.position = 0;
            }
        }
        let notice = Event::Notice(Notice::Release { packet_id });
        outlet.send(self.store.gate(), notice, size_of::<Event>());
        self.spend(1);
    }

    #[inline]
    pub fn was_received(
        &mut self,
        connection: ConnectionKey,
        packet_id: u16,
    ) -> Result<bool, Refusal> {
        let key = self.attachment(connection)?.queue;
        Ok(self.queues[key].session_mut().received.contains(&packet_id))
    }

    /// Says whether that is durable.
    pub fn note_received(&mut self, connection: ConnectionKey, packet_id: u16) -> bool {
        let queue =
            &mut self.queues[self.connections[connection].attachment.expect("checked").queue];
        queue.session_mut().received.insert(packet_id);
        if queue.is_durable {
            self.store.put(rows::Received::id(queue.id, packet_id), &rows::Received);
        }
        queue.is_durable
    }

    /// Gives the answer, and whether it speaks of anything durable.
    pub fn release(
        &mut self,
        connection: ConnectionKey,
        packet_id: u16,
    ) -> Result<(Answer, bool), Refusal> {
        let key = self.attachment(connection)?.queue;
        let queue = &mut self.queues[key];
        let was_in_use = queue.session_mut().received.remove(&packet_id);
        if was_in_use && queue.is_durable {
            self.store.delete::<rows::Received>(rows::Received::id(queue.id, packet_id));
        }
        Ok((if was_in_use { Answer::Done } else { Answer::Empty }, queue.is_durable))
    }
}
