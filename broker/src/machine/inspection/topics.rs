//! The tree of topics: the retained values, and the last live ones while someone watches.
//!
//! A watch is no subscription: it makes no message routable and holds no publisher back.

use std::collections::BTreeMap;
use std::ops::Bound::{self, Included, Unbounded};

use crate::access::{Direction, Holder, Reach};
use crate::keys::{Time, VhostKey};
use crate::machine::Core;
use crate::routing::Pattern;
use crate::{Identity, LiveValue, Message, Refusal, RefusalKind, Spelling, TopicLevel, TopicView};

/// A watch ends this long after the last look.
const WATCH_MS: u64 = 30_000;
const WATCH_TOPICS: usize = 10_000;
const WATCH_BYTES: usize = 16 << 20;
const LIVE_BODY_BYTES: usize = 64 << 10;
/// One look gives up after this many steps over what its reader may not see.
const LOOK_STEPS: usize = 12_000;
/// One branch may take only a part of them, so that it does not hide those after it.
const BRANCH_STEPS: usize = 4_000;

#[derive(Default)]
struct Effort {
    steps: usize,
    /// Some branch was not searched to its end.
    gave_up: bool,
}

pub(in crate::machine) struct Watch {
    vhost: VhostKey,
    since: u64,
    until: Time,
    /// By topic, spelled with dots.
    values: BTreeMap<Box<[u8]>, LiveValue>,
    bytes: usize,
    is_full: bool,
}

impl Watch {
    fn note(&mut self, topic: &[u8], message: &Message, time: u64) {
        let (envelope, body) = message.parts();
        let message = match body.split_at_checked(LIVE_BODY_BYTES) {
            Some((start, _)) => Message::new(&envelope, start),
            None => message.clone(),
        };
        let mut value = LiveValue { message, body_bytes: body.len(), time, count: 1 };
        let has_room = self.values.len() < WATCH_TOPICS;
        let old = self.values.get_mut(topic);
        let old_bytes = old.as_ref().map_or(0, |old| old.message.size_bytes());
        let bytes = self.bytes - old_bytes + value.message.size_bytes();
        match old {
            Some(old) if bytes <= WATCH_BYTES => {
                value.count += old.count;
                (*old, self.bytes) = (value, bytes);
            }
            None if bytes <= WATCH_BYTES && has_room => {
                self.values.insert(topic.into(), value);
                self.bytes = bytes;
            }
            // No value is better than a stale one.
            _ => {
                self.values.remove(topic);
                (self.bytes, self.is_full) = (self.bytes - old_bytes, true);
            }
        }
    }
}

/// Someone who looks at a virtual host's topics, and sees what a subscription of theirs would.
pub(crate) struct Reader {
    vhost: VhostKey,
    rights: Holder,
}

impl Reader {
    /// `topic` is spelled with dots.
    fn may_read(&self, topic: &[u8]) -> bool {
        self.rights.as_ref().is_none_or(|rights| rights.allows(Direction::Subscribe, topic))
    }

    /// Whether the rules allow any topic there, be it in use or not.
    fn may_read_below(&self, topic: &[u8]) -> bool {
        self.rights.as_ref().is_none_or(|rights| {
            let topic = Spelling::Dots.respelled(topic, Spelling::Slashes);
            let below = Pattern::new(&format!("{topic}/+/#"), Spelling::Slashes);
            matches!(rights.reach(Direction::Subscribe, &below), Reach::Part | Reach::All)
        })
    }
}

fn dotted(topic: &str) -> Vec<u8> {
    Spelling::Slashes.respelled(topic.as_bytes(), Spelling::Dots).into()
}

impl Core {
    /// `topic` is spelled with dots.
    #[cold]
    pub fn note_live(&mut self, vhost: VhostKey, topic: &[u8], message: &Message) {
        let time = self.wall_ms();
        if let Some(watch) = self.inspection.watches.iter_mut().find(|watch| watch.vhost == vhost) {
            watch.note(topic, message, time);
        }
    }

    pub fn end_idle_watches(&mut self) {
        self.inspection.watches.retain(|watch| watch.until > self.now);
    }

    pub fn reader(&self, identity: &Identity, name: &str) -> Result<Reader, Refusal> {
        let vhost = self.find_vhost(name).ok_or_else(|| {
            RefusalKind::NotFound.because(format!("no vhost '{}'", name.escape_debug()))
        })?;
        let rights = self.rights_of(Some(identity), vhost, None);
        rights.as_ref().map_or(Ok(()), |rights| self.check_entry(rights, vhost))?;
        Ok(Reader { vhost, rights })
    }

    /// Starts or prolongs the virtual host's watch, and gives its index.
    fn watch(&mut self, vhost: VhostKey) -> usize {
        let since = self.wall_ms();
        let watches = &mut self.inspection.watches;
        let index = watches.iter().position(|watch| watch.vhost == vhost).unwrap_or_else(|| {
            let values = BTreeMap::new();
            watches.push(Watch { vhost, since, until: 0, values, bytes: 0, is_full: false });
            watches.len() - 1
        });
        watches[index].until = self.now + WATCH_MS;
        index
    }

    /// The first topic with a value from `start` on.
    fn next_topic(&self, watch: &Watch, start: &[u8]) -> Option<Vec<u8>> {
        let live = watch.values.range::<[u8], _>((Included(start), Unbounded)).next();
        let retained = self.vhosts[watch.vhost].retained.starting(Included(start)).next();
        live.map(|(topic, _)| topic.to_vec())
            .into_iter()
            .chain(retained.map(|(topic, _)| topic))
            .min()
    }

    /// A branch's name can be a secret, so it shows only if a readable topic is found under it.
    fn finds_readable_below(
        &self,
        reader: &Reader,
        watch: &Watch,
        key: &[u8],
        effort: &mut Effort,
    ) -> bool {
        let below = [key, b"."].concat();
        let (mut start, most) = (below.clone(), LOOK_STEPS.min(effort.steps + BRANCH_STEPS));
        while let Some(topic) = self.next_topic(watch, &start).filter(|it| it.starts_with(&below)) {
            if reader.may_read(&topic) {
                return true;
            }
            if effort.steps >= most {
                effort.gave_up = true;
                break;
            }
            let ends = memchr::memchr_iter(b'.', &topic).filter(|&end| end >= key.len());
            let closed = ends.map(|end| &topic[..end]).find(|branch| {
                effort.steps += 1;
                !reader.may_read_below(branch)
            });
            start = match closed {
                Some(branch) => [branch, &[b'.' + 1]].concat(),
                None => [&topic[..], &[0]].concat(),
            };
        }
        false
    }

    fn topic_view(
        &self,
        reader: &Reader,
        watch: &Watch,
        key: &[u8],
        effort: &mut Effort,
    ) -> TopicView {
        let topic = Spelling::Dots.respelled(key, Spelling::Slashes);
        let has_children = self.finds_readable_below(reader, watch, key, effort);
        if !reader.may_read(key) {
            return TopicView { topic, has_children, ..TopicView::default() };
        }
        let retained = self.vhosts[watch.vhost].retained.starting(Included(key)).next();
        let retained = retained.filter(|(found, value)| *found == key && value.expiry > self.now);
        let retained = retained.map(|(_, value)| value.message.clone());
        TopicView { topic, has_children, retained, live: watch.values.get(key).cloned() }
    }

    pub fn topic(&mut self, reader: &Reader, topic: &str) -> TopicView {
        let index = self.watch(reader.vhost);
        let watch = &self.inspection.watches[index];
        self.topic_view(reader, watch, &dotted(topic), &mut Effort::default())
    }

    /// Steps over whole subtrees, so the work grows with `limit` and not with the tree.
    pub fn topic_level(&mut self, reader: &Reader, prefix: &str, limit: usize) -> TopicLevel {
        let (index, prefix) = (self.watch(reader.vhost), dotted(prefix));
        let watch = &self.inspection.watches[index];
        let (mut children, mut start) = (BTreeMap::new(), prefix.clone());
        let mut effort = Effort::default();
        while children.len() <= limit
            && effort.steps < LOOK_STEPS
            && let Some(topic) = self.next_topic(watch, &start)
            && let Some(rest) = topic.strip_prefix(&prefix[..])
        {
            let (child, next_byte) = match memchr::memchr(b'.', rest) {
                Some(end) => (&topic[..prefix.len() + end], b'.' + 1),
                None => (&topic[..], 0),
            };
            let view = self.topic_view(reader, watch, child, &mut effort);
            if view.has_children || view.retained.is_some() || view.live.is_some() {
                children.insert(child.to_vec(), view);
            } else {
                effort.steps += 1;
            }
            start = [child, &[next_byte]].concat();
        }
        TopicLevel {
            watching_since: watch.since,
            is_full: watch.is_full,
            has_more: children.len() > limit || effort.gave_up || effort.steps >= LOOK_STEPS,
            children: children.into_values().take(limit).collect(),
        }
    }

    /// Adds the values among the next `limit` to `found`. Gives where to go on, if there may be more.
    pub fn retained_slice(
        &self,
        reader: &Reader,
        start: Bound<&[u8]>,
        limit: usize,
        found: &mut Vec<Message>,
    ) -> Option<Vec<u8>> {
        let mut values = self.vhosts.get(reader.vhost)?.retained.starting(start);
        let alive = values.by_ref().take(limit).filter(|(_, value)| value.expiry > self.now);
        let readable = alive.filter(|(topic, _)| reader.may_read(topic));
        found.extend(readable.map(|(_, value)| value.message.clone()));
        values.next().map(|(topic, _)| topic)
    }
}
