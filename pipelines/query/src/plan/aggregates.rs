//! Calls of aggregates, with their `FILTER` and `OVER`.

use troika_expressions::sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
};
use troika_expressions::{Mistake, arguments};

use super::binder::{Binder, Stage, built_in_name};
use super::literals::number;
use super::window::MAX_ROWS;
use super::{Aggregate, Column, Slot, Window};
use crate::aggregate::Kind;

/// With [`MAX_KEPT`], bounds the size of a stored entry.
const MAX_AGGREGATES: usize = 64;
const MAX_KEPT: usize = 100;

pub(super) const NAMES: &[&str] = &[
    "count",
    "sum",
    "avg",
    "min",
    "max",
    "first",
    "last",
    "lag",
    "stddev",
    "variance",
    "top",
    "approx_top_k",
    "approx_count_distinct",
    "approx_quantile",
];

/// What the `OVER` clauses of a statement say, which must agree.
pub(super) struct Over {
    pub partition: Vec<Expr>,
    /// `None` while only `lag` has had a say.
    pub window: Option<Window>,
}

impl Binder<'_> {
    pub fn aggregate(
        &mut self,
        tree: &Expr,
        call: &Function,
        depth: usize,
    ) -> Result<Slot, Mistake> {
        let refuse = |cause: &str| Err(Mistake::about(tree, cause));
        if self.stage == Stage::Input {
            return refuse("an aggregate cannot be in WHERE, in GROUP BY or in another aggregate");
        }
        let (kind, argument) = kind(tree, call)?;
        if let Some(over) = &call.over {
            self.agree(tree, kind, over)?;
        }
        if let (Kind::Lag(rows), Window::LastRows(kept)) = (kind, self.window)
            && rows >= kept
        {
            return refuse("lag reaches further back than the window");
        }
        if matches!(kind, Kind::Lag(_)) && call.filter.is_some() {
            return refuse("lag takes no FILTER");
        }

        self.stage = Stage::Input;
        let mut bind = |tree: Option<&Expr>| tree.map(|tree| self.bind(tree, depth)).transpose();
        let (argument, filter) = (bind(argument)?, bind(call.filter.as_deref())?);
        self.stage = Stage::Output;
        let text = Function { over: None, ..call.clone() }.to_string();
        let known = self.aggregates.iter().position(|known| known.text == text);
        let index = known.unwrap_or_else(|| {
            self.aggregates.push(Aggregate { text, kind, argument, filter });
            self.aggregates.len() - 1
        });
        if index >= MAX_AGGREGATES {
            return refuse(&format!("a statement may have at most {MAX_AGGREGATES} aggregates"));
        }
        Ok(self.add(Column::Aggregate(index)))
    }

    fn agree(&mut self, tree: &Expr, kind: Kind, over: &WindowType) -> Result<(), Mistake> {
        let refuse = |cause| Err(Mistake::about(tree, cause));
        let WindowType::WindowSpec(spec @ WindowSpec { window_name: None, .. }) = over else {
            return refuse("expected OVER (PARTITION BY key)");
        };
        for order in &spec.order_by {
            let is_arrival = matches!(&order.expr, Expr::Identifier(name) if built_in_name(name) == "arrival_time");
            if !is_arrival || order.to_string().ends_with("DESC") {
                let cause = "OVER takes rows as they arrive: order by arrival_time, or not at all";
                return Err(Mistake::about(&order.expr, cause));
            }
        }
        let says_nothing = matches!(kind, Kind::Lag(_)) && spec.window_frame.is_none();
        let window = Some(frame(tree, spec)?).filter(|_| !says_nothing);
        let agreed =
            self.over.get_or_insert_with(|| Over { partition: spec.partition_by.clone(), window });
        agreed.window = agreed.window.or(window);
        if agreed.partition != spec.partition_by || window.is_some() && agreed.window != window {
            return refuse("every OVER in a statement must have the same partition and rows");
        }
        Ok(())
    }
}

fn frame(tree: &Expr, spec: &WindowSpec) -> Result<Window, Mistake> {
    let Some(frame) = &spec.window_frame else { return Ok(Window::Unbounded) };
    match (frame.units, &frame.start_bound, &frame.end_bound) {
        (
            WindowFrameUnits::Rows,
            WindowFrameBound::Preceding(rows),
            None | Some(WindowFrameBound::CurrentRow),
        ) => match rows {
            Some(rows) => Ok(Window::LastRows(number(rows, 0..=MAX_ROWS - 1)? + 1)),
            None => Ok(Window::Unbounded),
        },
        _ => Err(Mistake::about(tree, "expected ROWS BETWEEN n PRECEDING AND CURRENT ROW")),
    }
}

fn kind<'t>(tree: &Expr, call: &'t Function) -> Result<(Kind, Option<&'t Expr>), Mistake> {
    let name = call.name.to_string();
    if let ("count", FunctionArguments::List(list)) = (name.as_str(), &call.args) {
        if list.duplicate_treatment == Some(DuplicateTreatment::Distinct) {
            let cause = "an exact distinct count has no bound: use approx_count_distinct";
            return Err(Mistake::about(tree, cause));
        }
        if list.args == [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] && list.clauses.is_empty()
        {
            return Ok((Kind::Count, None));
        }
    }
    let arguments = arguments(tree, call)?;
    let usage = |more| Err(Mistake::about(tree, format!("expected {name}(value{more})")));
    let kind = match (name.as_str(), &arguments[..]) {
        ("count", [_]) => Kind::Count,
        ("sum", [_]) => Kind::Sum,
        ("avg", [_]) => Kind::Average,
        ("min", [_]) => Kind::Min,
        ("max", [_]) => Kind::Max,
        ("first", [_]) => Kind::First,
        ("last", [_]) => Kind::Last,
        ("stddev", [_]) => Kind::Deviation,
        ("variance", [_]) => Kind::Variance,
        ("approx_count_distinct", [_]) => Kind::Distinct,
        ("lag", [_]) => Kind::Lag(1),
        ("lag", [_, rows]) => Kind::Lag(number(rows, 1..=MAX_KEPT)?),
        ("top", [_, count]) => Kind::Greatest(number(count, 1..=MAX_KEPT)?),
        ("approx_top_k", [_, count]) => Kind::Frequent(number(count, 1..=MAX_KEPT)?),
        ("approx_quantile", [_, fraction]) => Kind::Quantile(number(fraction, 0.0..=1.0)?),
        ("lag" | "top" | "approx_top_k", _) => return usage(", count"),
        ("approx_quantile", _) => return usage(", fraction"),
        _ => return usage(""),
    };
    Ok((kind, Some(arguments[0])))
}
