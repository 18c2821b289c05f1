//! The one topic matcher.
//!
//! Matching advances a set of nodes a level at a time, so it takes at most levels × nodes steps
//! wherever `#` stands, and nothing here recurses. With millions of patterns a step costs what its
//! cache misses do, so a node holds its label, and answers most questions without the table.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use slab::Slab;
use smallvec::SmallVec;

use super::pattern::{Level, Pattern, levels};

type NodeId = u32;
/// The root is nobody's child, so its id also stands for "no child".
const ROOT: NodeId = 0;

struct Node<T> {
    parent: NodeId,
    one: NodeId,
    many: NodeId,
    literal_children: u32,
    /// Their ids, XORed: the child itself, if there is one.
    literal_ids: NodeId,
    /// The [`shape`] of each, and perhaps of some that have gone.
    shapes: u16,
    is_many: bool,
    label: SmallVec<[u8; 16]>,
    values: Vec<T>,
}

/// One bit that tells most kinds of label apart, such as numbers from words.
#[inline]
fn shape(label: &[u8]) -> u16 {
    1 << label.first().map_or(0, |&byte| if byte.is_ascii_digit() { 0 } else { 1 + byte % 15 })
}

impl<T> Node<T> {
    fn hash(&self, hasher: &RandomState) -> u64 {
        hasher.hash_one((self.parent, &*self.label))
    }

    fn is_leaf(&self) -> bool {
        self.one == ROOT && self.many == ROOT && self.literal_children == 0
    }
}

pub(crate) struct Trie<T> {
    nodes: Slab<Node<T>>,
    /// Every literal node that has a literal sibling, by its parent and label.
    literals: HashTable<NodeId>,
    hasher: RandomState,
}

impl<T> Default for Trie<T> {
    fn default() -> Self {
        let mut trie =
            Self { nodes: Slab::new(), literals: HashTable::new(), hasher: RandomState::default() };
        trie.add_node(ROOT, Level::One);
        trie
    }
}

impl<T> Trie<T> {
    /// Changes the values under `pattern`. Nodes that are left with no use are removed.
    pub fn edit<R>(&mut self, pattern: &Pattern, edit: impl FnOnce(&mut Vec<T>) -> R) -> R {
        let id = pattern.levels().fold(ROOT, |parent, level| self.child_or_new(parent, level));
        let result = edit(&mut self.nodes[id as usize].values);
        self.prune(id);
        result
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.nodes.iter().flat_map(|(_, node)| &node.values)
    }

    /// Visits the values of each pattern that matches `key`, which is spelled with dots. With
    /// `hide_dollar`, a leading wildcard does not match a key that starts with `$`.
    #[inline]
    pub fn visit(&self, key: &[u8], hide_dollar: bool, mut visit: impl FnMut(&[T])) {
        let (mut first, mut second) = (SmallVec::new(), SmallVec::new());
        let (mut active, mut next) = (&mut first, &mut second);
        let mut is_hidden = hide_dollar && key.first() == Some(&b'$');
        if is_hidden {
            active.push(ROOT);
        } else {
            self.enter(ROOT, active, &mut visit);
        }
        for level in levels(key) {
            if active.is_empty() {
                return;
            }
            let mut may_repeat = false;
            for &id in active.iter() {
                let node = self.node(id);
                if node.is_many {
                    next.push(id);
                    may_repeat = true;
                }
                if node.one != ROOT && !is_hidden {
                    self.enter(node.one, next, &mut visit);
                }
                if let Some(child) = self.literal_child(id, level) {
                    self.enter(child, next, &mut visit);
                }
            }
            if may_repeat {
                next.sort_unstable();
                next.dedup();
            }
            active.clear();
            (active, next, is_hidden) = (next, active, false);
        }
        active.iter().for_each(|&id| visit(&self.node(id).values));
    }

    /// Activates a node and the `#` nodes behind it. A final `#` matches whatever follows.
    #[inline(always)]
    fn enter(
        &self,
        mut id: NodeId,
        active: &mut SmallVec<[NodeId; 8]>,
        visit: &mut impl FnMut(&[T]),
    ) {
        loop {
            let node = self.node(id);
            if node.is_many && node.is_leaf() {
                return visit(&node.values);
            }
            active.push(id);
            if node.many == ROOT {
                return;
            }
            id = node.many;
        }
    }

    #[inline]
    fn node(&self, id: NodeId) -> &Node<T> {
        &self.nodes[id as usize]
    }

    #[inline(always)]
    fn literal_child(&self, parent: NodeId, label: &[u8]) -> Option<NodeId> {
        let &Node { shapes, literal_children, literal_ids, .. } = self.node(parent);
        if shapes & shape(label) == 0 {
            return None;
        } else if literal_children == 1 {
            return (*self.node(literal_ids).label == *label).then_some(literal_ids);
        }
        let is_child =
            |&id: &NodeId| self.node(id).parent == parent && *self.node(id).label == *label;
        self.literals.find(self.hasher.hash_one((parent, label)), is_child).copied()
    }

    fn child_or_new(&mut self, parent: NodeId, level: Level<'_>) -> NodeId {
        let existing = match level {
            Level::Literal(label) => self.literal_child(parent, label).unwrap_or(ROOT),
            Level::One => self.node(parent).one,
            Level::Many => self.node(parent).many,
        };
        if existing != ROOT {
            return existing;
        }
        let id = self.add_node(parent, level);
        let node = &mut self.nodes[parent as usize];
        match level {
            Level::One => node.one = id,
            Level::Many => node.many = id,
            Level::Literal(label) => {
                let (siblings, sibling) = (node.literal_children, node.literal_ids);
                node.literal_children += 1;
                node.literal_ids ^= id;
                node.shapes |= shape(label);
                if siblings == 1 {
                    self.index(sibling);
                }
                if siblings > 0 {
                    self.index(id);
                }
            }
        }
        id
    }

    fn index(&mut self, id: NodeId) {
        let hash = |&id: &NodeId| self.nodes[id as usize].hash(&self.hasher);
        self.literals.insert_unique(hash(&id), id, hash);
    }

    fn unindex(&mut self, id: NodeId) {
        let hash = self.node(id).hash(&self.hasher);
        self.literals.find_entry(hash, |&other| other == id).expect("indexed").remove();
    }

    fn add_node(&mut self, parent: NodeId, level: Level<'_>) -> NodeId {
        let label = if let Level::Literal(label) = level { label.into() } else { SmallVec::new() };
        let (is_many, values) = (level == Level::Many, Vec::new());
        let node = Node {
            parent,
            one: ROOT,
            many: ROOT,
            literal_children: 0,
            literal_ids: ROOT,
            shapes: 0,
            is_many,
            label,
            values,
        };
        self.nodes.insert(node) as NodeId
    }

    fn prune(&mut self, mut id: NodeId) {
        while id != ROOT && self.node(id).is_leaf() && self.node(id).values.is_empty() {
            let parent_id = self.node(id).parent;
            let parent = &mut self.nodes[parent_id as usize];
            if parent.one == id {
                parent.one = ROOT;
            } else if parent.many == id {
                parent.many = ROOT;
            } else {
                parent.literal_children -= 1;
                parent.literal_ids ^= id;
                match (parent.literal_children, parent.literal_ids) {
                    (0, _) => parent.shapes = 0,
                    (1, sibling) => [id, sibling].into_iter().for_each(|id| self.unindex(id)),
                    _ => self.unindex(id),
                }
            }
            self.nodes.remove(id as usize);
            id = parent_id;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::Spelling;

    fn naive(pattern: &[&str], key: &[&str]) -> bool {
        match (pattern.split_first(), key.split_first()) {
            (None, _) => key.is_empty(),
            (Some((&"#", rest)), _) => (0..=key.len()).any(|skip| naive(rest, &key[skip..])),
            (Some((&level, rest)), Some((&first, others))) => {
                (level == "*" || level == first) && naive(rest, others)
            }
            (Some(_), None) => false,
        }
    }

    fn split(text: &str) -> Vec<&str> {
        if text.is_empty() { Vec::new() } else { text.split('.').collect() }
    }

    #[test]
    fn agrees_with_a_naive_matcher_while_patterns_come_and_go() {
        for seed in 0..40 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut random = |words: &[&str]| {
                let levels: Vec<_> =
                    (0..rng.usize(..5)).map(|_| words[rng.usize(..words.len())]).collect();
                levels.join(".")
            };
            let (mut trie, mut patterns) = (Trie::default(), BTreeSet::new());
            for _ in 0..150 {
                let text = random(&["a", "", "$s", "+", "*", "#", "a-label-that-is-not-inline"]);
                let pattern = Pattern::new(&text, Spelling::Dots);
                if patterns.remove(&text) {
                    trie.edit(&pattern, Vec::clear);
                } else {
                    trie.edit(&pattern, |values| values.push(text.clone()));
                    patterns.insert(text);
                }

                let key = random(&["a", "a-", "", "$s", "+", "*", "a-label-that-is-not-inline"]);
                let mut found = BTreeSet::new();
                trie.visit(key.as_bytes(), true, |values| found.extend(values.iter().cloned()));
                let expected = patterns.iter().filter(|text| {
                    let is_hidden = key.starts_with('$') && text.starts_with(['*', '#']);
                    !is_hidden && naive(&split(text), &split(&key))
                });
                assert_eq!(found, expected.cloned().collect(), "seed {seed}, key {key:?}");
                for text in found {
                    let (start, end) = Pattern::new(&text, Spelling::Dots).bounds();
                    let key = key.as_bytes();
                    assert!(*start <= *key && end.is_none_or(|end| *key < *end), "{text:?}");
                }
            }
            for text in patterns {
                trie.edit(&Pattern::new(&text, Spelling::Dots), Vec::clear);
            }
            assert_eq!((trie.nodes.len(), trie.literals.len()), (1, 0));
        }
    }

    #[test]
    fn many_hashes_do_not_take_exponential_time() {
        let mut trie = Trie::default();
        let pattern = Pattern::new(&("#.a.".repeat(60) + "b"), Spelling::Dots);
        trie.edit(&pattern, |values| values.push(()));
        for (last, expected) in [("a", 0), ("b", 1)] {
            let mut matches = 0;
            trie.visit(("a.".repeat(120) + last).as_bytes(), false, |values| {
                matches += values.len()
            });
            assert_eq!(matches, expected);
        }
    }
}
