//! Calls of functions, in their plain form and in those that SQL spells with keywords.

use sqlparser::ast::{
    DataType, Expr, Function as Call, FunctionArg, FunctionArgExpr, FunctionArguments,
    TrimWhereField,
};

use super::{Operands, quoted};
use crate::error::Mistake;
use crate::functions::{self, Function, Search};
use crate::json::Paths;
use crate::node::{Node, Operation};
use crate::scalar::Scalar;
use crate::time;

/// The arguments of `call`, which is `tree`, if they are a plain list. `FILTER` and `OVER` are the
/// caller's to look at.
pub fn arguments<'t>(tree: &Expr, call: &'t Call) -> Result<Vec<&'t Expr>, Mistake> {
    let refusal = || Mistake::about(tree, format!("{} takes a plain list of values", call.name));
    let FunctionArguments::List(list) = &call.args else { return Err(refusal()) };
    let plain = list.duplicate_treatment.is_none()
        && list.clauses.is_empty()
        && call.within_group.is_empty()
        && call.null_treatment.is_none();
    let values = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    });
    values.collect::<Option<_>>().filter(|_| plain).ok_or_else(refusal)
}

impl Operands<'_> {
    pub(super) fn function(&mut self, tree: &Expr, call: &Call) -> Result<Operation, Mistake> {
        if call.filter.is_some() || call.over.is_some() {
            return Err(Mistake::about(tree, format!("{} is not an aggregate", call.name)));
        }
        self.call(tree, &call.name.to_string(), &arguments(tree, call)?)
    }

    pub(super) fn call(
        &mut self,
        tree: &Expr,
        name: &str,
        arguments: &[&Expr],
    ) -> Result<Operation, Mistake> {
        match (name, arguments) {
            ("json_extract", [whole, path]) => {
                let paths = Paths::parse(path)?;
                return Ok(Operation::Within(self.boxed(whole)?, Box::new(paths)));
            }
            ("json_extract", _) => {
                return Err(Mistake::about(tree, "json_extract takes JSON and a path"));
            }
            ("date_part" | "date_trunc", [unit, _]) => {
                let units = if name == "date_part" { time::PARTS } else { time::UNITS };
                let known = |text: &str| units.iter().any(|unit| unit.eq_ignore_ascii_case(text));
                if !quoted(unit).is_some_and(known) {
                    return Err(Mistake::about(unit, expected(units)));
                }
            }
            ("format_time", [_, format]) => {
                if let Some(Err(error)) = quoted(format).map(|format| time::format(0, format)) {
                    return Err(Mistake::about(format, error.to_string()));
                }
            }
            _ => {}
        }
        if let Some(search) = Search::new(tree, name, arguments)? {
            return Ok(Operation::Search(Box::new(search), self.boxed(arguments[0])?));
        }
        let function = Function::named(name, arguments.len());
        let function = function.map_err(|cause| Mistake::about(tree, cause))?;
        Ok(Operation::Call(function, self.all(arguments.iter().copied())?))
    }

    pub(super) fn keyword_function(&mut self, tree: &Expr) -> Result<Operation, Mistake> {
        match tree {
            Expr::Cast { expr, data_type, format: None, .. } => {
                let cause = "the types are TEXT, INTEGER, DOUBLE, BOOLEAN, TIMESTAMP and JSON";
                let function = cast(data_type).ok_or_else(|| Mistake::about(tree, cause))?;
                Ok(Operation::Call(function, Box::new([self.one(expr)?])))
            }
            Expr::Extract { field, expr, .. } => {
                let part = field.to_string().to_lowercase();
                if !time::PARTS.contains(&part.as_str()) {
                    return Err(Mistake::about(tree, expected(time::PARTS)));
                }
                let part = Node(Operation::Literal(Scalar::Text(part.into())));
                Ok(Operation::Call(&functions::DATE_PART, Box::new([part, self.one(expr)?])))
            }
            Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                let arguments = [&**expr, from].into_iter().chain(substring_for.as_deref());
                self.call(tree, "substr", &Vec::from_iter(arguments))
            }
            Expr::Trim { expr, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                let unwanted = trim_what.as_deref().into_iter();
                let unwanted = unwanted.chain(trim_characters.iter().flatten());
                self.call(tree, name, &Vec::from_iter([&**expr].into_iter().chain(unwanted)))
            }
            _ => Err(Mistake::about(tree, "this form of the function is not supported")),
        }
    }
}

fn expected(units: &[&str]) -> String {
    format!("expected one of '{}'", units.join("', '"))
}

/// A length or a precision would have to be ignored, so types that have one are not known.
fn cast(data_type: &DataType) -> Option<&'static Function> {
    Some(match data_type.to_string().to_lowercase().as_str() {
        "text" | "varchar" | "string" => &functions::AS_TEXT,
        "integer" | "int" | "bigint" => &functions::AS_INTEGER,
        "double" | "double precision" | "float" | "real" => &functions::AS_FLOAT,
        "boolean" | "bool" => &functions::AS_BOOLEAN,
        "timestamp" => &functions::AS_TIME,
        "json" => &functions::AS_JSON,
        _ => return None,
    })
}
