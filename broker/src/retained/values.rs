//! Retained values in the order of their topics, which are spelled with dots.
//!
//! A million are usual, so a value costs little beside its message: its topic is read from there,
//! and values stand in short, full runs instead of in the half-empty nodes of a tree.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use crate::keys::Time;
use crate::{Message, Spelling};

/// A longer run is split.
const RUN_VALUES: usize = 64;
const GROWTH_VALUES: usize = 4;

#[derive(Clone)]
pub(crate) struct Value {
    pub message: Message,
    pub(super) offset: u64,
    /// As in [`Item`](crate::queue::Item).
    pub position: u64,
    pub expiry: Time,
}

pub(super) fn topic_of(message: &Message) -> Vec<u8> {
    let envelope = message.envelope();
    let mut topic = Vec::with_capacity(envelope.key.len());
    envelope.spelling.respell(envelope.key, Spelling::Dots, &mut topic);
    topic
}

impl Value {
    fn compare(&self, topic: &[u8]) -> Ordering {
        let envelope = self.message.envelope();
        let own =
            envelope.key.iter().map(|&byte| envelope.spelling.respell_byte(byte, Spelling::Dots));
        own.cmp(topic.iter().copied())
    }
}

fn search(run: &[Value], topic: &[u8]) -> Result<usize, usize> {
    run.binary_search_by(|value| value.compare(topic))
}

pub(super) struct Values {
    /// Each by a topic that none of its values precedes. The first is by the empty one, and stays.
    runs: BTreeMap<Box<[u8]>, Vec<Value>>,
    len: usize,
}

impl Default for Values {
    fn default() -> Self {
        Self { runs: BTreeMap::from([(Box::default(), Vec::new())]), len: 0 }
    }
}

impl Values {
    pub fn len(&self) -> usize {
        self.len
    }

    fn run(&self, topic: &[u8]) -> &[Value] {
        let mut runs = self.runs.range::<[u8], _>((Unbounded, Included(topic)));
        runs.next_back().expect("the first run stays").1
    }

    fn run_mut(&mut self, topic: &[u8]) -> (&[u8], &mut Vec<Value>) {
        let mut runs = self.runs.range_mut::<[u8], _>((Unbounded, Included(topic)));
        runs.next_back().map(|(start, run)| (&**start, run)).expect("the first run stays")
    }

    pub fn get(&self, topic: &[u8]) -> Option<&Value> {
        let run = self.run(topic);
        search(run, topic).ok().map(|index| &run[index])
    }

    pub fn starting(&self, start: Bound<&[u8]>) -> impl Iterator<Item = &Value> + use<'_> {
        let topic = if let Included(topic) | Excluded(topic) = start { topic } else { &[] };
        let run = self.run(topic);
        let first = match search(run, topic) {
            Ok(index) => index + usize::from(matches!(start, Excluded(_))),
            Err(index) => index,
        };
        let later = self.runs.range::<[u8], _>((Excluded(topic), Unbounded));
        run[first..].iter().chain(later.flat_map(|(_, run)| run))
    }

    /// Returns the value that it replaces.
    pub fn insert(&mut self, value: Value) -> Option<Value> {
        let topic = topic_of(&value.message);
        let (_, run) = self.run_mut(&topic);
        let index = match search(run, &topic) {
            Ok(index) => return Some(std::mem::replace(&mut run[index], value)),
            Err(index) => index,
        };
        if run.len() == run.capacity() {
            run.reserve_exact(GROWTH_VALUES);
        }
        run.insert(index, value);
        if run.len() > RUN_VALUES {
            let upper = run.split_off(RUN_VALUES / 2);
            // An allocator may keep the whole block for a shrink.
            *run = run.to_vec();
            self.runs.insert(topic_of(&upper[0].message).into(), upper);
        }
        self.len += 1;
        None
    }

    pub fn remove(&mut self, topic: &[u8]) -> Option<Value> {
        let (start, run) = self.run_mut(topic);
        let value = run.remove(search(run, topic).ok()?);
        run.shrink_to(2 * run.len());
        if run.is_empty() && !start.is_empty() {
            let start = start.to_vec();
            self.runs.remove(&start[..]);
        }
        self.len -= 1;
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Envelope;

    #[test]
    fn agrees_with_a_plain_map() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut values, mut model) = (Values::default(), BTreeMap::new());
        for offset in 0..20_000 {
            let key: Vec<u8> = (0..random.usize(..6)).map(|_| b"-./0"[random.usize(..4)]).collect();
            let spelling = [Spelling::Dots, Spelling::Slashes][random.usize(..2)];
            let message =
                Message::new(&Envelope { key: &key, spelling, ..Default::default() }, b"");
            let topic = topic_of(&message);
            // It fills and empties in turn, so that runs split and go.
            let (old, expected) = if offset / 5_000 % 2 == 0 {
                let value = Value { message, offset, position: 0, expiry: 0 };
                (values.insert(value), model.insert(topic.clone(), offset))
            } else {
                (values.remove(&topic), model.remove(&topic))
            };
            assert_eq!((old.map(|value| value.offset), values.len()), (expected, model.len()));
            assert_eq!(values.get(&topic).map(|value| &value.offset), model.get(&topic));
            let start = [Included(&topic[..]), Excluded(&topic[..]), Unbounded][random.usize(..3)];
            let expected = model.range::<[u8], _>((start, Unbounded)).map(|(_, offset)| *offset);
            assert!(
                values.starting(start).map(|value| value.offset).take(40).eq(expected.take(40))
            );
        }
    }
}
