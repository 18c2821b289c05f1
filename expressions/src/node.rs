//! A compiled expression, and its evaluation.

use crate::like::Pattern;
use crate::scalar::{Arithmetic, Comparison, Scalar};

#[derive(Debug)]
pub(crate) enum Node {
    Literal(Scalar<'static>),
    Name(Box<str>),
    Not(Box<Node>),
    All(Box<[Node]>),
    Any(Box<[Node]>),
    IsNull(Box<Node>),
    Compare(Comparison, Box<[Node; 2]>),
    Calculate(Arithmetic, Box<[Node; 2]>),
    /// The value, then its bounds.
    Between(Box<[Node; 3]>),
    In(Box<Node>, Box<[Node]>),
    Like(Box<Node>, Pattern),
}

impl Node {
    pub fn evaluate<'a>(&'a self, lookup: &dyn Fn(&str) -> Scalar<'a>) -> Scalar<'a> {
        let value = |node: &'a Self| node.evaluate(lookup);
        let truth = |node: &'a Self| value(node).truth();
        let outcome = match self {
            Self::Literal(Scalar::Text(text)) => return Scalar::Text(text.as_ref().into()),
            Self::Literal(literal) => return literal.clone(),
            Self::Name(name) => return lookup(name),
            Self::Calculate(arithmetic, operands) => {
                return arithmetic.apply(&value(&operands[0]), &value(&operands[1]));
            }
            Self::Not(operand) => truth(operand).map(|truth| !truth),
            Self::All(operands) => decided_by(false, operands.iter().map(truth)),
            Self::Any(operands) => decided_by(true, operands.iter().map(truth)),
            Self::IsNull(operand) => Some(value(operand) == Scalar::Null),
            Self::Compare(comparison, operands) => {
                comparison.holds(&value(&operands[0]), &value(&operands[1]))
            }
            Self::Between(operands) => {
                let [subject, low, high] = operands.each_ref().map(value);
                let above = Comparison::AtLeast.holds(&subject, &low);
                decided_by(false, [above, Comparison::AtMost.holds(&subject, &high)])
            }
            Self::In(subject, list) => {
                let subject = value(subject);
                let equals = |item| Comparison::Equal.holds(&subject, &value(item));
                decided_by(true, list.iter().map(equals))
            }
            Self::Like(subject, pattern) => match value(subject) {
                Scalar::Null => None,
                Scalar::Text(text) => Some(pattern.matches(&text)),
                _ => Some(false),
            },
        };
        outcome.map_or(Scalar::Null, Scalar::Bool)
    }
}

/// Three-valued `AND` (which one `false` decides) or `OR` (which one `true` decides).
fn decided_by(decisive: bool, truths: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut outcome = Some(!decisive);
    for truth in truths {
        match truth {
            Some(truth) if truth == decisive => return Some(decisive),
            Some(_) => {}
            None => outcome = None,
        }
    }
    outcome
}
