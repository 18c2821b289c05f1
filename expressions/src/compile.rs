//! From sqlparser's tree to ours: literals are parsed, patterns prepared and chains flattened.

use sqlparser::ast::{BinaryOperator, Expr, InTarget, UnaryOperator, Value, ValueWithSpan};
use sqlparser::tokenizer::Location;

use crate::error::Mistake;
use crate::like::Pattern;
use crate::node::Node;
use crate::scalar::{Arithmetic, Comparison, Scalar};

/// Compiling and evaluating recurse this far. A chain of `AND`s or of `OR`s counts as one level.
const MAX_DEPTH: usize = 64;

pub(crate) fn compile(tree: &Expr) -> Result<Node, Mistake> {
    node(tree, 0)
}

fn node(tree: &Expr, depth: usize) -> Result<Node, Mistake> {
    if depth > MAX_DEPTH {
        return Err(mistake(tree, format!("more than {MAX_DEPTH} operations deep")));
    }
    let child = |tree: &Expr| node(tree, depth + 1);
    let boxed = |tree: &Expr| child(tree).map(Box::new);
    let not_if = |negated: bool, node| if negated { Node::Not(Box::new(node)) } else { node };
    Ok(match tree {
        Expr::Identifier(name) => Node::Name(name.value.as_str().into()),
        Expr::Value(value) => {
            Node::Literal(literal(&value.value).ok_or_else(|| mistake(tree, "not a valid value"))?)
        }
        Expr::Nested(inner) => child(inner)?,
        Expr::IsNull(operand) => Node::IsNull(boxed(operand)?),
        Expr::IsNotNull(operand) => not_if(true, Node::IsNull(boxed(operand)?)),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => Node::Not(boxed(expr)?),
        Expr::UnaryOp { op: sign @ (UnaryOperator::Plus | UnaryOperator::Minus), expr } => {
            let factor = Scalar::Integer(if *sign == UnaryOperator::Minus { -1 } else { 1 });
            Node::Calculate(Arithmetic::Multiply, Box::new([Node::Literal(factor), child(expr)?]))
        }
        Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
            let operands = chain(tree, op).into_iter().map(child).collect::<Result<_, _>>()?;
            if *op == BinaryOperator::And { Node::All(operands) } else { Node::Any(operands) }
        }
        Expr::BinaryOp { left, op, right } => {
            binary(op, Box::new([child(left)?, child(right)?]))
                .ok_or_else(|| mistake(tree, format!("{op} is not supported")))?
        }
        Expr::Between { expr, negated, low, high } => {
            not_if(*negated, Node::Between(Box::new([child(expr)?, child(low)?, child(high)?])))
        }
        Expr::In { expr, target: InTarget::List(list), negated, .. } => {
            let list = list.iter().map(child).collect::<Result<_, _>>()?;
            not_if(*negated, Node::In(boxed(expr)?, list))
        }
        Expr::Like { negated, expr, pattern, escape_char, .. } => {
            not_if(*negated, Node::Like(boxed(expr)?, like(pattern, escape_char.as_deref())?))
        }
        _ => return Err(mistake(tree, "this form of expression is not supported")),
    })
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

fn binary(operator: &BinaryOperator, operands: Box<[Node; 2]>) -> Option<Node> {
    Some(match operator {
        BinaryOperator::Eq => Node::Compare(Comparison::Equal, operands),
        BinaryOperator::NotEq => Node::Compare(Comparison::Unequal, operands),
        BinaryOperator::Lt => Node::Compare(Comparison::Less, operands),
        BinaryOperator::LtEq => Node::Compare(Comparison::AtMost, operands),
        BinaryOperator::Gt => Node::Compare(Comparison::Greater, operands),
        BinaryOperator::GtEq => Node::Compare(Comparison::AtLeast, operands),
        BinaryOperator::Plus => Node::Calculate(Arithmetic::Add, operands),
        BinaryOperator::Minus => Node::Calculate(Arithmetic::Subtract, operands),
        BinaryOperator::Multiply => Node::Calculate(Arithmetic::Multiply, operands),
        BinaryOperator::Divide => Node::Calculate(Arithmetic::Divide, operands),
        BinaryOperator::Modulo => Node::Calculate(Arithmetic::Remainder, operands),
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

fn like(pattern: &Expr, escape: Option<&Expr>) -> Result<Pattern, Mistake> {
    let text =
        quoted(pattern).ok_or_else(|| mistake(pattern, "LIKE needs a pattern in single quotes"))?;
    let escape = escape.map(|escape| {
        quoted(escape)
            .and_then(|text| text.parse().ok())
            .ok_or_else(|| mistake(escape, "ESCAPE needs one character in single quotes"))
    });
    Pattern::new(text, escape.transpose()?).map_err(|cause| mistake(pattern, cause))
}

fn quoted(tree: &Expr) -> Option<&str> {
    match tree {
        Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), .. }) => Some(text),
        _ => None,
    }
}

/// Points at the first name or value in `tree`. sqlparser's own `span` would recurse.
fn mistake(mut tree: &Expr, cause: impl Into<String>) -> Mistake {
    let location = loop {
        tree = match tree {
            Expr::Identifier(name) => break name.span.start,
            Expr::Value(value) => break value.span.start,
            Expr::Tuple(items) if !items.is_empty() => &items[0],
            Expr::Nested(first)
            | Expr::IsNull(first)
            | Expr::IsNotNull(first)
            | Expr::IsTrue(first)
            | Expr::IsNotTrue(first)
            | Expr::IsFalse(first)
            | Expr::IsNotFalse(first)
            | Expr::BinaryOp { left: first, .. }
            | Expr::UnaryOp { expr: first, .. }
            | Expr::Between { expr: first, .. }
            | Expr::In { expr: first, .. }
            | Expr::Like { expr: first, .. } => first,
            _ => break Location::new(1, 1),
        }
    };
    Mistake::at(location, cause)
}
