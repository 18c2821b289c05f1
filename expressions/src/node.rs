//! A compiled expression, and its evaluation.

use std::cell::OnceCell;

use crate::functions::{Function, Search};
use crate::json::Paths;
use crate::like::Pattern;
use crate::meter::Meter;
use crate::scalar::{Arithmetic, Comparison, Scalar};

/// An expression whose names have been resolved to slots.
#[derive(Debug)]
pub struct Node(pub(crate) Operation);

#[derive(Debug)]
pub(crate) enum Operation {
    Literal(Scalar<'static>),
    Slot(usize),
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
    /// With a subject, the first of each branch is a value for it. Without, it is a condition.
    Case {
        subject: Option<Box<Node>>,
        branches: Box<[[Node; 2]]>,
        otherwise: Option<Box<Node>>,
    },
    Call(&'static Function, Box<[Node]>),
    Search(Box<Search>, Box<Node>),
    /// The one path's value within JSON.
    Within(Box<Node>, Box<Paths>),
}

impl Node {
    /// The slot, if it is nothing more than that.
    pub fn slot(&self) -> Option<usize> {
        if let Operation::Slot(slot) = self.0 { Some(slot) } else { None }
    }

    /// Its value, where `slots` gives the value of each slot. It means nothing if `meter` stops.
    ///
    /// Whoever makes a text counts it, `slots` included, and that pays for one pass over it.
    #[inline]
    pub fn evaluate<'a>(
        &'a self,
        slots: &dyn Fn(usize) -> Scalar<'a>,
        meter: &Meter,
    ) -> Scalar<'a> {
        match &self.0 {
            Operation::Slot(slot) => slots(*slot),
            operation => operation.evaluate(slots, meter),
        }
    }
}

impl Operation {
    fn evaluate<'a>(&'a self, slots: &dyn Fn(usize) -> Scalar<'a>, meter: &Meter) -> Scalar<'a> {
        let value = |node: &'a Node| node.evaluate(slots, meter);
        let truth = |node: &'a Node| value(node).truth();
        let equals = |subject: &Sought<'_>, node: &'a Node| {
            let is_allowed = meter.allows_pass(subject.value.text_bytes());
            is_allowed.then(|| subject.equals(&value(node)))?
        };
        let outcome = match self {
            Self::Literal(literal) => return literal.borrowed(),
            Self::Slot(slot) => return slots(*slot),
            Self::Case { subject, branches, otherwise } => {
                let subject = subject.as_deref().map(value).map(Sought::new);
                let taken = branches.iter().find(|[when, _]| match &subject {
                    Some(subject) => equals(subject, when) == Some(true),
                    None => truth(when) == Some(true),
                });
                let result = taken.map(|[_, then]| then).or(otherwise.as_deref());
                return result.map_or(Scalar::Null, value);
            }
            Self::Call(function, arguments) => {
                return meter.count(function.call(arguments.iter().map(value)));
            }
            Self::Search(search, subject) => {
                return meter.count(search.apply(value(subject), meter));
            }
            Self::Within(whole, path) => return meter.count(path.value_in(value(whole))),
            Self::Calculate(arithmetic, operands) => {
                return arithmetic.apply(&value(&operands[0]), &value(&operands[1]));
            }
            Self::Not(operand) => truth(operand).map(|truth| !truth),
            Self::All(operands) => decided_by(false, operands.iter().map(truth)),
            Self::Any(operands) => decided_by(true, operands.iter().map(truth)),
            Self::IsNull(operand) => Some(value(operand).is_null()),
            Self::Compare(comparison, operands) => {
                comparison.holds(&value(&operands[0]), &value(&operands[1]))
            }
            Self::Between(operands) => {
                let [subject, low, high] = operands.each_ref().map(value);
                let above = Comparison::AtLeast.holds(&subject, &low);
                decided_by(false, [above, Comparison::AtMost.holds(&subject, &high)])
            }
            Self::In(subject, list) => {
                let subject = Sought::new(value(subject));
                decided_by(true, list.iter().map(|item| equals(&subject, item)))
            }
            Self::Like(subject, pattern) => match value(subject) {
                Scalar::Null => None,
                Scalar::Text(text) => meter.allows(text.len()).then(|| pattern.matches(&text)),
                _ => Some(false),
            },
        };
        outcome.map_or(Scalar::Null, Scalar::Bool)
    }
}

/// A value that is compared with many. If it is a text, it is read as a number only once.
struct Sought<'a> {
    value: Scalar<'a>,
    number: OnceCell<Option<Scalar<'static>>>,
}

impl<'a> Sought<'a> {
    fn new(value: Scalar<'a>) -> Self {
        Self { value, number: OnceCell::new() }
    }

    fn equals(&self, other: &Scalar<'_>) -> Option<bool> {
        let (Scalar::Text(_), Scalar::Integer(_) | Scalar::Float(_)) = (&self.value, other) else {
            return Comparison::Equal.holds(&self.value, other);
        };
        let number = self.number.get_or_init(|| self.value.to_number());
        number.as_ref().map_or(Some(false), |number| Comparison::Equal.holds(number, other))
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
