//! Why an expression was refused, and where.

use sqlparser::tokenizer::Location;

/// Enough of the source to recognise the place.
const EXCERPT_CHARS: usize = 24;
/// A cause can quote a token, which can be as long as the source.
const CAUSE_CHARS: usize = 160;

/// Shown as one line, in which the source's own text is escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}, at character {position} ({place})")]
pub struct ParseError {
    cause: String,
    position: usize,
    place: String,
}

impl ParseError {
    /// In characters, from 1. One past the last if the source ended too soon.
    pub fn position(&self) -> usize {
        self.position
    }
}

/// An error that has not been placed in its source yet.
pub(crate) struct Mistake {
    cause: String,
    /// Empty for the end of the source.
    location: Location,
}

impl Mistake {
    pub fn at(location: Location, cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), location }
    }

    pub fn within(self, source: &str) -> ParseError {
        let skipped = match (self.location.line as usize).checked_sub(1) {
            Some(lines) => {
                let above = source.split_inclusive('\n').take(lines).flat_map(str::chars).count();
                above + (self.location.column as usize).saturating_sub(1)
            }
            None => source.chars().count(),
        };
        let excerpt: String = source.chars().skip(skipped).take(EXCERPT_CHARS).collect();
        let place = if excerpt.is_empty() { "the end".into() } else { format!("{excerpt:?}") };
        let printable = |char: char| if char.is_control() { ' ' } else { char };
        let cause = self.cause.chars().take(CAUSE_CHARS).map(printable).collect();
        ParseError { cause, position: skipped + 1, place }
    }
}
