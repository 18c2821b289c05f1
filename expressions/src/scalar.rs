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
    /// An array or an object, as valid JSON.
    Json(Cow<'a, str>),
}

impl<'a> Scalar<'a> {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    #[inline]
    pub fn borrowed(&self) -> Scalar<'_> {
        match self {
            Self::Text(text) => Scalar::Text(Cow::Borrowed(text)),
            Self::Json(text) => Scalar::Json(Cow::Borrowed(text)),
            plain => plain.clone(),
        }
    }

    pub fn into_owned(self) -> Scalar<'static> {
        match self {
            Self::Null => Scalar::Null,
            Self::Bool(truth) => Scalar::Bool(truth),
            Self::Integer(integer) => Scalar::Integer(integer),
            Self::Float(float) => Scalar::Float(float),
            Self::Text(text) => Scalar::Text(text.into_owned().into()),
            Self::Json(text) => Scalar::Json(text.into_owned().into()),
        }
    }

    /// The length of the text or JSON that it holds, if any.
    #[inline]
    pub fn text_bytes(&self) -> usize {
        if let Self::Text(text) | Self::Json(text) = self { text.len() } else { 0 }
    }

    /// NULL, unless `float` is finite.
    pub fn finite(float: f64) -> Self {
        if float.is_finite() { Self::Float(float) } else { Self::Null }
    }

    /// Every value but NULL has a text.
    pub fn into_text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Null => None,
            Self::Text(text) | Self::Json(text) => Some(text),
            Self::Bool(truth) => Some(if truth { "true" } else { "false" }.into()),
            Self::Integer(integer) => Some(integer.to_string().into()),
            Self::Float(float) => Some(format!("{float:?}").into()),
        }
    }

    /// The integer or float that it is, or reads as.
    #[inline]
    pub fn to_number(&self) -> Option<Scalar<'static>> {
        self.number().map(Number::to_scalar)
    }

    #[inline]
    pub fn to_float(&self) -> Option<f64> {
        self.number().map(Number::to_float)
    }

    /// Without its fraction, if an integer can hold that.
    pub fn to_integer(&self) -> Option<i64> {
        match self.number()? {
            Number::Integer(integer) => Some(integer),
            Number::Float(float) => (float.abs() < i64::MAX as f64).then_some(float as i64),
        }
    }

    /// A total order, for sorting: NULL, booleans, whatever reads as a number, other text, JSON.
    pub fn order(&self, other: &Scalar<'_>) -> Ordering {
        fn rank<'a>(value: &'a Scalar<'_>) -> (u8, &'a str) {
            match value {
                Scalar::Null => (0, ""),
                Scalar::Bool(truth) => (1 + u8::from(*truth), ""),
                Scalar::Text(text) if value.number().is_none() => (4, text),
                Scalar::Json(text) => (5, text),
                Scalar::Integer(_) | Scalar::Float(_) | Scalar::Text(_) => (3, ""),
            }
        }
        numeric_order(self, other).unwrap_or_else(|| rank(self).cmp(&rank(other)))
    }

    pub(crate) fn parse_number(text: &str) -> Option<Scalar<'static>> {
        Number::parse(text).map(Number::to_scalar)
    }

    #[inline]
    pub fn truth(&self) -> Option<bool> {
        match self {
            Self::Bool(truth) => Some(*truth),
            Self::Text(text) if text.eq_ignore_ascii_case("true") => Some(true),
            Self::Text(text) if text.eq_ignore_ascii_case("false") => Some(false),
            _ => None,
        }
    }

    #[inline]
    fn number(&self) -> Option<Number> {
        match self {
            Self::Integer(integer) => Some(Number::Integer(*integer)),
            Self::Float(float) => Some(Number::Float(*float)),
            Self::Text(text) => Number::parse(text),
            Self::Null | Self::Bool(_) | Self::Json(_) => None,
        }
    }
}

#[derive(Clone, Copy)]
enum Number {
    Integer(i64),
    Float(f64),
}

impl Number {
    /// Words such as `inf` and `NaN` stay text.
    fn parse(text: &str) -> Option<Self> {
        let float = || text.parse().ok().filter(|float: &f64| float.is_finite()).map(Self::Float);
        text.parse().ok().map(Self::Integer).or_else(float)
    }

    fn to_scalar(self) -> Scalar<'static> {
        match self {
            Self::Integer(integer) => Scalar::Integer(integer),
            Self::Float(float) => Scalar::Float(float),
        }
    }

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
            (Scalar::Json(one), Scalar::Json(other)) => Some(one.cmp(other)),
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
        (Number::Float(left), Number::Float(right)) => left.partial_cmp(&right),
        (Number::Integer(left), Number::Float(right)) => mixed_order(left, right),
        (Number::Float(left), Number::Integer(right)) => {
            mixed_order(right, left).map(Ordering::reverse)
        }
    }
}

/// Several large integers round to one float. If all were equal to it, a sort could panic.
fn mixed_order(integer: i64, float: f64) -> Option<Ordering> {
    let rounded = (integer as f64).partial_cmp(&float)?;
    Some(rounded.then_with(|| i128::from(integer).cmp(&(float as i128))))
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
        Scalar::finite(self.on_floats(left.to_float(), right.to_float()))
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
