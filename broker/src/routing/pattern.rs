//! Binding keys and filters, level by level, and how the topics of two of them relate.

use crate::Spelling;

/// A binding key or a filter, with its levels respelled with dots.
pub(crate) struct Pattern {
    text: Vec<u8>,
    one: &'static [u8],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Level<'a> {
    Literal(&'a [u8]),
    One,
    Many,
}

impl<'a> Level<'a> {
    /// `one` is the spelling of the wildcard for one level.
    #[inline]
    pub fn read(level: &'a [u8], one: &[u8]) -> Self {
        match level {
            b"#" => Self::Many,
            _ if level == one => Self::One,
            _ => Self::Literal(level),
        }
    }
}

/// An empty key has no level, as in RabbitMQ.
#[inline]
pub(super) fn levels(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|&byte| byte == b'.').skip(key.is_empty().into())
}

/// Whether some topic has both. It is exact if `#` stands only last, and otherwise may say yes.
#[inline]
pub(super) fn overlap<'a>(
    mut levels: impl Iterator<Item = Level<'a>>,
    mut others: impl Iterator<Item = Level<'a>>,
) -> bool {
    loop {
        match (levels.next(), others.next()) {
            (Some(Level::Many), _) | (_, Some(Level::Many)) | (None, None) => return true,
            (None, _) | (_, None) => return false,
            (Some(Level::Literal(a)), Some(Level::Literal(b))) if a != b => return false,
            _ => {}
        }
    }
}

impl Pattern {
    pub fn new(pattern: &str, spelling: Spelling) -> Self {
        let mut text = Vec::with_capacity(pattern.len());
        spelling.respell(pattern.as_bytes(), Spelling::Dots, &mut text);
        Self { text, one: if spelling == Spelling::Dots { b"*" } else { b"+" } }
    }

    pub(super) fn levels(&self) -> impl Iterator<Item = Level<'_>> {
        levels(&self.text).map(|level| Level::read(level, self.one))
    }

    /// The range of keys, in byte order, outside which it matches nothing.
    pub fn bounds(&self) -> (Vec<u8>, Option<Vec<u8>>) {
        let literals: Vec<&[u8]> = self
            .levels()
            .map_while(|level| if let Level::Literal(text) = level { Some(text) } else { None })
            .collect();
        let start = literals.join(&b'.');
        let is_exact = literals.len() == self.levels().count();
        let end = [&start[..], if is_exact { b"\0" } else { b"/" }].concat();
        (start, (is_exact || !literals.is_empty()).then_some(end))
    }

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
        overlap(self.levels(), other.levels())
    }
}
