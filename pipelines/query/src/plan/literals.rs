//! Arguments that must be written out in the statement.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use troika_expressions::sqlparser::ast::{Expr, Value};
use troika_expressions::{Mistake, quoted};

pub(super) fn number<T: FromStr + PartialOrd + Display>(
    tree: &Expr,
    range: RangeInclusive<T>,
) -> Result<T, Mistake> {
    if let Expr::Value(value) = tree
        && let Value::Number(digits, _) = &value.value
        && let Some(number) = digits.parse().ok().filter(|number| range.contains(number))
    {
        return Ok(number);
    }
    Err(Mistake::about(
        tree,
        format!("expected a number from {} to {}", range.start(), range.end()),
    ))
}

pub(super) fn text<'t>(tree: &'t Expr, what: &str) -> Result<&'t str, Mistake> {
    quoted(tree).ok_or_else(|| Mistake::about(tree, format!("expected {what} in single quotes")))
}
