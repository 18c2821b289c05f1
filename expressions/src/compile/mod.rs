//! From sqlparser's tree to ours: literals are parsed, patterns prepared and chains flattened.

mod calls;

use std::collections::HashSet;

pub use calls::arguments;
use sqlparser::ast::{
    BinaryOperator, DataType, Expr, InTarget, UnaryOperator, Value, ValueWithSpan,
};

use crate::error::Mistake;
use crate::like::Pattern;
use crate::node::{Node, Operation};
use crate::scalar::{Arithmetic, Comparison, Scalar};
use crate::{functions, time};

/// Compiling and evaluating recurse this far. A chain of `AND`s or of `OR`s counts as one level.
const MAX_DEPTH: usize = 64;

/// Says what names mean, and adds functions of its own.
pub trait Scope {
    /// The slot that will hold the value of `tree`, or `None` to have it compiled as usual. Every
    /// part of an expression is offered, the larger first. `depth` is for [`compile`].
    fn resolve(&mut self, tree: &Expr, depth: usize) -> Result<Option<usize>, Mistake>;

    /// Whether a name or a call of its own stands for a time.
    fn is_time(&self, _tree: &Expr) -> bool {
        false
    }
}

/// Compiles `tree`, which lies `depth` operations below the top of its expression.
pub fn compile(tree: &Expr, scope: &mut dyn Scope, depth: usize) -> Result<Node, Mistake> {
    if depth > MAX_DEPTH {
        return Err(Mistake::about(tree, format!("more than {MAX_DEPTH} operations deep")));
    }
    match scope.resolve(tree, depth + 1)? {
        Some(slot) => Ok(Node(Operation::Slot(slot))),
        None => Operands { scope, depth: depth + 1 }.operation(tree).map(Node),
    }
}

/// Compiles the operands of one operation.
struct Operands<'a> {
    scope: &'a mut dyn Scope,
    depth: usize,
}

impl Operands<'_> {
    fn one(&mut self, tree: &Expr) -> Result<Node, Mistake> {
        compile(tree, self.scope, self.depth)
    }

    fn boxed(&mut self, tree: &Expr) -> Result<Box<Node>, Mistake> {
        self.one(tree).map(Box::new)
    }

    fn all<'t>(
        &mut self,
        trees: impl IntoIterator<Item = &'t Expr>,
    ) -> Result<Box<[Node]>, Mistake> {
        trees.into_iter().map(|tree| self.one(tree)).collect()
    }

    fn operation(&mut self, tree: &Expr) -> Result<Operation, Mistake> {
        let invalid = || Mistake::about(tree, "not a valid value");
        match tree {
            Expr::Value(value) => literal(&value.value).map(Operation::Literal).ok_or_else(invalid),
            Expr::Interval(_) => {
                time::interval_ms(tree).map(Scalar::Integer).map(Operation::Literal)
            }
            Expr::Nested(inner) => self.one(inner).map(|node| node.0),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.boxed(expr).map(Operation::Not),
            Expr::UnaryOp { op: sign @ (UnaryOperator::Plus | UnaryOperator::Minus), expr } => {
                let factor = Scalar::Integer(if *sign == UnaryOperator::Minus { -1 } else { 1 });
                let operands = [Node(Operation::Literal(factor)), self.one(expr)?];
                Ok(Operation::Calculate(Arithmetic::Multiply, Box::new(operands)))
            }
            Expr::BinaryOp { op: op @ BinaryOperator::And, .. } => {
                self.all(chain(tree, op)).map(Operation::All)
            }
            Expr::BinaryOp { op: op @ BinaryOperator::Or, .. } => {
                self.all(chain(tree, op)).map(Operation::Any)
            }
            Expr::BinaryOp { left, op, right } => {
                let operands = match op {
                    BinaryOperator::StringConcat => [self.one(left)?, self.one(right)?],
                    _ => [self.operand(left, &[right])?, self.operand(right, &[left])?],
                };
                binary(op, Box::new(operands))
                    .ok_or_else(|| Mistake::about(tree, format!("{op} is not supported")))
            }
            Expr::Case { operand, conditions, else_result, .. } => Ok(Operation::Case {
                subject: operand.as_ref().map(|tree| self.boxed(tree)).transpose()?,
                branches: conditions
                    .iter()
                    .map(|branch| Ok([self.one(&branch.condition)?, self.one(&branch.result)?]))
                    .collect::<Result<_, Mistake>>()?,
                otherwise: else_result.as_ref().map(|tree| self.boxed(tree)).transpose()?,
            }),
            Expr::Function(call) => self.function(tree, call),
            Expr::Cast { .. }
            | Expr::Extract { .. }
            | Expr::Substring { .. }
            | Expr::Trim { .. } => self.keyword_function(tree),
            _ => self.predicate(tree),
        }
    }

    /// What meets a time or an interval in a sum or a comparison can be a time in any spelling.
    fn operand(&mut self, tree: &Expr, others: &[&Expr]) -> Result<Node, Mistake> {
        let node = self.one(tree)?;
        Ok(match others.iter().any(|other| self.is_time(other)) {
            true => Node(Operation::Call(&functions::AS_TIME, Box::new([node]))),
            false => node,
        })
    }

    fn is_time(&self, mut tree: &Expr) -> bool {
        loop {
            tree = match tree {
                Expr::Nested(inner) => inner,
                Expr::BinaryOp {
                    left,
                    op: BinaryOperator::Plus | BinaryOperator::Minus,
                    right,
                } => {
                    if self.is_time(right) {
                        return true;
                    } else {
                        left
                    }
                }
                Expr::Interval(_) | Expr::Cast { data_type: DataType::Timestamp(..), .. } => {
                    return true;
                }
                Expr::Function(call) if call.name.to_string() == "date_trunc" => return true,
                _ => return self.scope.is_time(tree),
            };
        }
    }

    fn predicate(&mut self, tree: &Expr) -> Result<Operation, Mistake> {
        let same = |operands| Operation::Call(&functions::SAME, operands);
        let truth = |truth| Node(Operation::Literal(Scalar::Bool(truth)));
        let (negated, operation) = match tree {
            Expr::IsNull(operand) | Expr::IsNotNull(operand) => {
                (matches!(tree, Expr::IsNotNull(_)), Operation::IsNull(self.boxed(operand)?))
            }
            Expr::IsTrue(operand) | Expr::IsNotTrue(operand) => {
                (matches!(tree, Expr::IsNotTrue(_)), same([self.one(operand)?, truth(true)].into()))
            }
            Expr::IsFalse(operand) | Expr::IsNotFalse(operand) => {
                let operands = [self.one(operand)?, truth(false)];
                (matches!(tree, Expr::IsNotFalse(_)), same(operands.into()))
            }
            Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
                (matches!(tree, Expr::IsDistinctFrom(..)), same(self.all([&**left, right])?))
            }
            Expr::Between { expr, negated, low, high } => {
                let operands = [
                    self.operand(expr, &[low, high])?,
                    self.operand(low, &[expr, high])?,
                    self.operand(high, &[expr, low])?,
                ];
                (*negated, Operation::Between(Box::new(operands)))
            }
            Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                (*negated, Operation::In(self.boxed(expr)?, without_repeats(self.all(list)?)))
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                let pattern = like(pattern, escape_char.as_deref(), str::to_owned)?;
                (*negated, Operation::Like(self.boxed(expr)?, pattern))
            }
            Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                let pattern = like(pattern, escape_char.as_deref(), str::to_lowercase)?;
                let subject = Node(self.call(tree, "lower", &[expr])?);
                (*negated, Operation::Like(Box::new(subject), pattern))
            }
            Expr::RLike { negated, expr, pattern, .. } => {
                (*negated, self.call(tree, "regexp_like", &[expr, pattern])?)
            }
            _ => return Err(Mistake::about(tree, "this form of expression is not supported")),
        };
        Ok(if negated { Operation::Not(Box::new(Node(operation))) } else { operation })
    }
}

/// The operands of `a OR b OR c`, which sqlparser nests to the left.
fn chain<'a>(mut tree: &'a Expr, operator: &BinaryOperator) -> Vec<&'a Expr> {
    let mut operands = Vec::new();
    while let Expr::BinaryOp { left, op, right } = tree
        && op == operator
    {
        operands.push(&**right);
        tree = left;
    }
    operands.push(tree);
    operands.reverse();
    operands
}

/// No limit on operators bounds a list, so it could have one long text read thousands of times.
fn without_repeats(list: Box<[Node]>) -> Box<[Node]> {
    let mut seen = HashSet::new();
    list.into_iter().filter(|item| item.slot().is_none_or(|slot| seen.insert(slot))).collect()
}

fn binary(operator: &BinaryOperator, operands: Box<[Node; 2]>) -> Option<Operation> {
    Some(match operator {
        BinaryOperator::Eq => Operation::Compare(Comparison::Equal, operands),
        BinaryOperator::NotEq => Operation::Compare(Comparison::Unequal, operands),
        BinaryOperator::Lt => Operation::Compare(Comparison::Less, operands),
        BinaryOperator::LtEq => Operation::Compare(Comparison::AtMost, operands),
        BinaryOperator::Gt => Operation::Compare(Comparison::Greater, operands),
        BinaryOperator::GtEq => Operation::Compare(Comparison::AtLeast, operands),
        BinaryOperator::Plus => Operation::Calculate(Arithmetic::Add, operands),
        BinaryOperator::Minus => Operation::Calculate(Arithmetic::Subtract, operands),
        BinaryOperator::Multiply => Operation::Calculate(Arithmetic::Multiply, operands),
        BinaryOperator::Divide => Operation::Calculate(Arithmetic::Divide, operands),
        BinaryOperator::Modulo => Operation::Calculate(Arithmetic::Remainder, operands),
        BinaryOperator::StringConcat => Operation::Call(&functions::JOIN, operands),
        _ => return None,
    })
}

fn literal(value: &Value) -> Option<Scalar<'static>> {
    match value {
        Value::Null => Some(Scalar::Null),
        Value::Boolean(value) => Some(Scalar::Bool(*value)),
        Value::Number(digits, _) => Scalar::parse_number(digits),
        Value::SingleQuotedString(text) => Some(Scalar::Text(text.clone().into())),
        _ => None,
    }
}

fn like(
    pattern: &Expr,
    escape: Option<&Expr>,
    fold: fn(&str) -> String,
) -> Result<Pattern, Mistake> {
    let text = quoted(pattern)
        .ok_or_else(|| Mistake::about(pattern, "LIKE needs a pattern in single quotes"))?;
    let escape = escape.map(|escape| {
        quoted(escape)
            .and_then(|text| fold(text).parse().ok())
            .ok_or_else(|| Mistake::about(escape, "ESCAPE needs one character in single quotes"))
    });
    Pattern::new(&fold(text), escape.transpose()?).map_err(|cause| Mistake::about(pattern, cause))
}

/// The text of a literal in single quotes.
pub fn quoted(tree: &Expr) -> Option<&str> {
    match tree {
        Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), .. }) => Some(text),
        _ => None,
    }
}
