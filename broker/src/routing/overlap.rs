//! How the topics of two patterns relate. In doubt, they overlap and neither covers the other.

use super::trie::{Level, Pattern};

impl Pattern {
    pub fn starts_with_wildcard(&self) -> bool {
        matches!(self.levels().next(), Some(Level::One | Level::Many))
    }

    pub fn starts_with_dollar(&self) -> bool {
        matches!(self.levels().next(), Some(Level::Literal([b'$', ..])))
    }

    /// Whether this filter, in which `#` stands last, matches all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let mut others = other.levels();
        for level in self.levels() {
            match (level, others.next()) {
                (Level::Many, _) => return true,
                (_, None | Some(Level::Many)) => return false,
                (Level::One, _) => {}
                (level, Some(other)) if level == other => {}
                _ => return false,
            }
        }
        others.next().is_none()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (mut levels, mut others) = (self.levels(), other.levels());
        loop {
            match (levels.next(), others.next()) {
                (Some(Level::Many), _) | (_, Some(Level::Many)) | (None, None) => return true,
                (None, _) | (_, None) => return false,
                (Some(Level::Literal(a)), Some(Level::Literal(b))) if a != b => return false,
                _ => {}
            }
        }
    }
}
