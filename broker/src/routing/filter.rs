//! One MQTT filter, for a caller that has too few of them to need a trie.

use super::pattern::{Level, overlap};

/// As in a subscription, a leading wildcard matches no topic that starts with `$`.
#[derive(Clone, Copy)]
pub struct Filter<'a>(pub &'a str);

impl<'a> Filter<'a> {
    /// Whether `+` and `#` each fill a level, and `#` only the last.
    pub fn has_sound_wildcards(self) -> bool {
        let mut levels = self.0.rsplit('/').enumerate();
        levels.all(|level| matches!(level, (_, "+") | (0, "#")) || !level.1.contains(['+', '#']))
    }

    /// A wildcard in `topic`, which a routing key may hold, is text.
    #[inline]
    pub fn matches(self, topic: &str) -> bool {
        self.0 == topic
            || self.has_dollar_like(topic)
                && overlap(self.levels(), split(topic).map(Level::Literal))
    }

    /// Whether some topic matches both.
    pub fn overlaps(self, other: Filter<'_>) -> bool {
        self.has_dollar_like(other.0) && overlap(self.levels(), other.levels())
    }

    #[inline]
    fn has_dollar_like(self, other: &str) -> bool {
        self.0.starts_with('$') == other.starts_with('$')
    }

    #[inline]
    fn levels(self) -> impl Iterator<Item = Level<'a>> {
        split(self.0).map(|level| Level::read(level, b"+"))
    }
}

#[inline]
fn split(text: &str) -> impl Iterator<Item = &[u8]> {
    text.as_bytes().split(|&byte| byte == b'/')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Spelling::{Dots, Slashes};
    use crate::routing::{Pattern, Trie};

    /// Every text of up to `most` levels, each of which is one of `words`.
    fn all(words: &[&str], most: usize) -> Vec<String> {
        let mut all: Vec<_> = words.iter().map(|word| word.to_string()).collect();
        for parent in 0.. {
            if all[parent].split('/').count() == most {
                break;
            }
            let parent = all[parent].clone();
            all.extend(words.iter().map(|word| format!("{parent}/{word}")));
        }
        all
    }

    #[test]
    fn a_filter_agrees_with_the_trie_and_overlaps_those_that_share_a_topic() {
        let (topics, mut filters) =
            (all(&["a", "$s", "+", "#"], 3), all(&["a", "$s", "+", "#"], 3));
        filters.retain(|filter| Filter(filter).has_sound_wildcards());
        assert_eq!(filters.len(), 4 + 3 * 4 + 9 * 4);
        let matched = Vec::from_iter(filters.iter().map(|filter| {
            let mut trie = Trie::default();
            trie.edit(&Pattern::new(filter, Slashes), |values| values.push(()));
            Vec::from_iter(topics.iter().map(|topic| {
                let (key, mut is_found) = (Slashes.respelled(topic.as_bytes(), Dots), false);
                trie.visit(key.as_bytes(), true, |values| is_found |= !values.is_empty());
                assert_eq!(Filter(filter).matches(topic), is_found, "{filter} {topic}");
                is_found
            }))
        }));
        for (one, ours) in filters.iter().zip(&matched) {
            for (other, theirs) in filters.iter().zip(&matched) {
                let is_shared = ours.iter().zip(theirs).any(|(ours, theirs)| *ours && *theirs);
                assert_eq!(Filter(one).overlaps(Filter(other)), is_shared, "{one} {other}");
            }
        }
    }
}
