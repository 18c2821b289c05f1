//! Values, and how they compare and combine.
//!
//! Headers are often text only, so text that reads as a number or a boolean counts as one
//! wherever a number or a boolean is called for.

use std::borrow::Cow;
use std::cmp::Ordering;

#[derive(Clone, Debug, PartialEq)]
pub enum Scalar<'a> {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(Cow<'a, str>),
}

impl Scalar<'_> {
    /// Words such as `inf` and `NaN` stay text.
    pub(crate) fn parse_number(text: &str) -> Option<Scalar<'static>> {
        let float = || text.parse().ok().filter(|float: &f64| float.is_finite()).map(Scalar::Float);
        text.parse().ok().map(Scalar::Integer).or_else(float)
    }

    pub(crate) fn truth(&self) -> Option<bool> {
        match self {
            Self::Bool(truth) => Some(*truth),
            Self::Text(text) if text.eq_ignore_ascii_case("true") => Some(true),
            Self::Text(text) if text.eq_ignore_ascii_case("false") => Some(false),
            _ => None,
        }
    }

    fn number(&self) -> Option<Number> {
        match self {
            Self::Integer(integer) => Some(Number::Integer(*integer)),
            Self::Float(float) => Some(Number::Float(*float)),
            Self::Text(text) => Self::parse_number(text)?.number(),
            Self::Null | Self::Bool(_) => None,
        }
    }
}

#[derive(Clone, Copy)]
enum Number {
    Integer(i64),
    Float(f64),
}

impl Number {
    fn to_float(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    /// Unknown if either is NULL. As in JMS, no comparison holds between values of unlike kinds.
    pub fn holds(self, left: &Scalar<'_>, right: &Scalar<'_>) -> Option<bool> {
        let ordering = match (left, right) {
            (Scalar::Null, _) | (_, Scalar::Null) => return None,
            (Scalar::Text(one), Scalar::Text(other)) => match self {
                Self::Equal | Self::Unequal => Some(one.cmp(other)),
                // `price > limit` means numbers, even when both came as text.
                _ => numeric_order(left, right).or_else(|| Some(one.cmp(other))),
            },
            (Scalar::Bool(_), _) | (_, Scalar::Bool(_)) => {
                left.truth().zip(right.truth()).map(|(left, right)| left.cmp(&right))
            }
            _ => numeric_order(left, right),
        };
        Some(ordering.is_some_and(match self {
            Self::Equal => Ordering::is_eq,
            Self::Unequal => Ordering::is_ne,
            Self::Less => Ordering::is_lt,
            Self::AtMost => Ordering::is_le,
            Self::Greater => Ordering::is_gt,
            Self::AtLeast => Ordering::is_ge,
        }))
    }
}

fn numeric_order(left: &Scalar<'_>, right: &Scalar<'_>) -> Option<Ordering> {
    match (left.number()?, right.number()?) {
        (Number::Integer(left), Number::Integer(right)) => Some(left.cmp(&right)),
        (left, right) => left.to_float().partial_cmp(&right.to_float()),
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    /// Exact where an integer can hold the result, and NULL where no number can.
    pub fn apply(self, left: &Scalar<'_>, right: &Scalar<'_>) -> Scalar<'static> {
        let Some((left, right)) = left.number().zip(right.number()) else { return Scalar::Null };
        if let (Number::Integer(left), Number::Integer(right)) = (left, right)
            && let Some(exact) = self.on_integers(left, right)
        {
            return Scalar::Integer(exact);
        }
        let float = self.on_floats(left.to_float(), right.to_float());
        if float.is_finite() { Scalar::Float(float) } else { Scalar::Null }
    }

    fn on_integers(self, left: i64, right: i64) -> Option<i64> {
        match self {
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => left.checked_div(right).filter(|_| left % right == 0),
            Self::Remainder => left.checked_rem(right),
        }
    }

    fn on_floats(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Remainder => left % right,
        }
    }
}
