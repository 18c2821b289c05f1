//! Why an expression was refused, and where.

use sqlparser::ast::Expr;
use sqlparser::parser::ParserError;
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
#[derive(Debug)]
pub struct Mistake {
    cause: String,
    /// Empty for the end of the source.
    location: Location,
}

impl Mistake {
    pub fn at(location: Location, cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), location }
    }

    /// Points at the first name or value in `tree`. sqlparser's own `span` would recurse.
    pub fn about(mut tree: &Expr, cause: impl Into<String>) -> Self {
        let location = loop {
            tree = match tree {
                Expr::Identifier(name) => break name.span.start,
                Expr::CompoundIdentifier(names) if !names.is_empty() => break names[0].span.start,
                Expr::Value(value) => break value.span.start,
                Expr::Case { case_token, .. } => break case_token.0.span.start,
                Expr::Function(call) => {
                    match call.name.0.first().and_then(|part| part.as_ident()) {
                        Some(name) => break name.span.start,
                        None => break Location::new(1, 1),
                    }
                }
                Expr::Tuple(items) if !items.is_empty() => &items[0],
                Expr::Interval(interval) => &interval.value,
                Expr::Nested(first)
                | Expr::IsNull(first)
                | Expr::IsNotNull(first)
                | Expr::IsTrue(first)
                | Expr::IsNotTrue(first)
                | Expr::IsFalse(first)
                | Expr::IsNotFalse(first)
                | Expr::IsDistinctFrom(first, _)
                | Expr::IsNotDistinctFrom(first, _)
                | Expr::CompoundFieldAccess { root: first, .. }
                | Expr::BinaryOp { left: first, .. }
                | Expr::UnaryOp { expr: first, .. }
                | Expr::Between { expr: first, .. }
                | Expr::In { expr: first, .. }
                | Expr::Cast { expr: first, .. }
                | Expr::Extract { expr: first, .. }
                | Expr::Substring { expr: first, .. }
                | Expr::Trim { expr: first, .. }
                | Expr::Like { expr: first, .. }
                | Expr::ILike { expr: first, .. }
                | Expr::RLike { expr: first, .. } => first,
                _ => break Location::new(1, 1),
            }
        };
        Self::at(location, cause)
    }

    /// For a parser that stopped at `next`, and was to nest `max_nesting` deep at most.
    pub fn from_parser(error: ParserError, next: Location, max_nesting: usize) -> Self {
        match error {
            ParserError::RecursionLimitExceeded => {
                Self::at(next, format!("nested more than {max_nesting} deep"))
            }
            ParserError::ParserError(text) | ParserError::TokenizerError(text) => {
                Self::located(&text).unwrap_or_else(|| Self::at(Location::empty(), text))
            }
        }
    }

    /// sqlparser gives the place only as the end of its message.
    fn located(message: &str) -> Option<Self> {
        let (cause, place) = message.rsplit_once(" at Line: ")?;
        let (line, column) = place.split_once(", Column: ")?;
        Some(Self::at(Location::new(line.parse().ok()?, column.parse().ok()?), cause))
    }

    /// As one short line.
    pub fn cause(&self) -> String {
        let printable = |char: char| if char.is_control() { ' ' } else { char };
        self.cause.chars().take(CAUSE_CHARS).map(printable).collect()
    }

    /// How many characters of `source` come before the place.
    pub fn chars_before(&self, source: &str) -> usize {
        match (self.location.line as usize).checked_sub(1) {
            Some(lines) => {
                let above = source.split_inclusive('\n').take(lines).flat_map(str::chars).count();
                above + (self.location.column as usize).saturating_sub(1)
            }
            None => source.chars().count(),
        }
    }

    pub(crate) fn within(self, source: &str) -> ParseError {
        let skipped = self.chars_before(source);
        let excerpt: String = source.chars().skip(skipped).take(EXCERPT_CHARS).collect();
        let place = if excerpt.is_empty() { "the end".into() } else { format!("{excerpt:?}") };
        ParseError { cause: self.cause(), position: skipped + 1, place }
    }
}
