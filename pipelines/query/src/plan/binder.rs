//! Gives each name in a statement its meaning, and each value its slot.

use troika_expressions::json::{Paths, Step};
use troika_expressions::sqlparser::ast::{AccessExpr, Expr, Ident, Subscript};
use troika_expressions::sqlparser::tokenizer::{Location, Span};
use troika_expressions::{Mistake, Scope, compile, quoted};

use super::aggregates::{self, Over};
use super::literals::{number, text};
use super::{Aggregate, Column, Fields, Lookup, Slot, Window};
use crate::syntax::{Item, Statement};

/// Bounds the work for each row. An alias counts in full wherever it is used.
const MAX_PARTS: usize = 20_000;
/// An operation takes about as long as a pass over this many bytes.
const STEPS_PER_PART: usize = 16;
/// An alias can lead to another through the topic of `retained`.
const MAX_ALIAS_NESTING: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// A row on its way in: `WHERE`, `GROUP BY` and the arguments of aggregates.
    Input,
    /// A row on its way out, with its key and aggregates.
    Output,
}

pub(super) struct Binder<'s> {
    statement: &'s Statement,
    pub stage: Stage,
    pub window: Window,
    pub keys: Vec<&'s Expr>,
    /// The name that `UNNEST` gave.
    pub element: Option<&'s Ident>,
    pub columns: Vec<Column>,
    pub fields: Fields,
    pub lookups: Vec<Lookup>,
    pub aggregates: Vec<Aggregate>,
    pub over: Option<Over>,
    /// The items of the select list that are being bound, innermost last.
    expanding: Vec<usize>,
    pub steps: usize,
    parts: usize,
    pub patterns: usize,
}

impl Scope for Binder<'_> {
    fn resolve(&mut self, tree: &Expr, depth: usize) -> Result<Option<Slot>, Mistake> {
        self.parts += 1;
        self.steps += STEPS_PER_PART + quoted(tree).map_or(0, str::len);
        if self.parts > MAX_PARTS {
            return Err(Mistake::about(
                tree,
                "the statement is too large with its aliases written out",
            ));
        }
        if let Expr::Identifier(name) = tree
            && let Some(item) = self.alias(&name.value)
        {
            return self.item(item, depth).map(Some);
        }
        if self.stage == Stage::Output
            && let Some(key) = self.keys.iter().position(|key| *key == tree)
        {
            return Ok(Some(self.add(Column::Key(key))));
        }
        match tree {
            Expr::Identifier(name) => self.path(tree, name, Vec::new()).map(Some),
            Expr::CompoundIdentifier(names) => {
                self.path(tree, &names[0], names[1..].iter().map(member).collect()).map(Some)
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                let steps = access_chain.iter().map(|access| step(tree, access));
                let steps = steps.collect::<Result<Vec<_>, _>>()?;
                if let Expr::Identifier(name) = &**root {
                    return self.path(tree, name, steps).map(Some);
                }
                let whole = self.bind(root, depth)?;
                Ok(Some(self.add(Column::Within(whole, Paths::single(&steps)))))
            }
            Expr::Function(call) => self.call(tree, call, depth),
            Expr::RLike { .. } => self.count_pattern(tree),
            _ => Ok(None),
        }
    }

    fn is_time(&self, tree: &Expr) -> bool {
        match tree {
            Expr::Identifier(name) => {
                matches!(
                    built_in_name(name).as_str(),
                    "arrival_time" | "window_start" | "window_end"
                )
            }
            Expr::Function(call) => call.name.to_string() == "now",
            _ => false,
        }
    }
}

impl<'s> Binder<'s> {
    pub fn new(statement: &'s Statement) -> Self {
        Self {
            statement,
            stage: Stage::Input,
            window: Window::Unbounded,
            keys: Vec::new(),
            element: None,
            columns: Vec::new(),
            fields: Fields::default(),
            lookups: Vec::new(),
            aggregates: Vec::new(),
            over: None,
            expanding: Vec::new(),
            steps: 0,
            parts: 0,
            patterns: 0,
        }
    }

    pub fn bind(&mut self, tree: &Expr, depth: usize) -> Result<Slot, Mistake> {
        let node = compile(tree, self, depth)?;
        Ok(node.slot().unwrap_or_else(|| self.add(Column::Computed(node))))
    }

    pub fn add(&mut self, column: Column) -> Slot {
        self.columns.push(column);
        self.columns.len() - 1
    }

    /// Binds the select list's item at `index`.
    pub fn item(&mut self, index: usize, depth: usize) -> Result<Slot, Mistake> {
        let value = &self.statement.items[index].value;
        if self.expanding.len() >= MAX_ALIAS_NESTING {
            return Err(Mistake::about(value, "too many aliases lead from one to another"));
        }
        self.expanding.push(index);
        let slot = self.bind(value, depth);
        self.expanding.pop();
        slot
    }

    /// With no schema to ask, a name that the select list both reads and gives is a field, except
    /// in the clauses that come after it.
    fn alias(&self, name: &str) -> Option<usize> {
        let is_after_select = self.stage == Stage::Output && self.expanding.is_empty();
        let is_element = self.element.is_some_and(|element| element.value == name);
        if !is_after_select && (is_element || self.statement.names_read.contains(name)) {
            return None;
        }
        let is_it = |item: &Item| {
            given_name(item) == Some(name) && (self.stage == Stage::Output || is_per_row(item))
        };
        self.statement.items.iter().position(is_it).filter(|index| !self.expanding.contains(index))
    }

    fn path(&mut self, tree: &Expr, root: &Ident, mut steps: Vec<Step>) -> Result<Slot, Mistake> {
        let is_element = self.element.is_some_and(|element| element.value == root.value);
        let whole = match built_in_name(root).as_str() {
            "window_start" if self.is_window_row() => Column::WindowStart,
            "window_end" if self.is_window_row() => Column::WindowEnd,
            _ if !steps.is_empty() && self.is_key(root) => {
                let whole = self.bind(&Expr::Identifier(root.clone()), 0)?;
                return Ok(self.add(Column::Within(whole, Paths::single(&steps))));
            }
            _ if self.is_window_row() => return Err(not_grouped(tree)),
            _ if is_element => Column::Element,
            "topic" => Column::Topic,
            "arrival_time" => Column::ArrivalTime,
            "payload" if steps.is_empty() => Column::Payload,
            "payload" => return Ok(self.field(&steps, None)),
            _ => {
                let header = steps.is_empty().then(|| root.value.as_str().into());
                steps.insert(0, member(root));
                return Ok(self.field(&steps, header));
            }
        };
        let whole = self.add(whole);
        Ok(if steps.is_empty() {
            whole
        } else {
            self.add(Column::Within(whole, Paths::single(&steps)))
        })
    }

    fn field(&mut self, path: &[Step], header: Option<Box<str>>) -> Slot {
        let place = self.fields.paths.insert(path, self.fields.count);
        self.fields.count = self.fields.count.max(place + 1);
        self.add(Column::Field { place, header })
    }

    fn is_key(&self, name: &Ident) -> bool {
        let is_it = |key: &&Expr| matches!(key, Expr::Identifier(key) if key == name);
        self.stage == Stage::Output && self.keys.iter().any(is_it)
    }

    /// Such a row comes from no one message.
    pub fn is_window_row(&self) -> bool {
        self.stage == Stage::Output && self.window.is_timed()
    }

    /// Binds a name that is written inside a topic.
    pub fn named(&mut self, name: &str, at: Location, depth: usize) -> Result<Slot, Mistake> {
        if name.is_empty()
            || !name.chars().all(|char| char.is_alphanumeric() || "_-".contains(char))
        {
            return Err(Mistake::at(
                at,
                format!("{{{name}}} is not a plain name: give it an alias"),
            ));
        }
        self.bind(&Expr::Identifier(Ident::with_span(Span::new(at, at), name)), depth)
    }
}

/// The item's alias, or the name of the field that it is.
pub(super) fn given_name(item: &Item) -> Option<&str> {
    let name = item.alias.as_ref().or(match &item.value {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(names) => names.last(),
        _ => None,
    });
    name.map(|name| name.value.as_str())
}

/// Whether the item has a value before rows are grouped.
pub(super) fn is_per_row(item: &Item) -> bool {
    !item.words.iter().any(|word| match word.strip_suffix('(') {
        Some(function) => aggregates::NAMES.contains(&function),
        None => matches!(word.as_str(), "window_start" | "window_end"),
    })
}

/// Built-in columns are known in any letter case, unless they are quoted.
pub(super) fn built_in_name(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() }
}

fn member(name: &Ident) -> Step {
    Step::Member(name.value.as_str().into())
}

fn step(tree: &Expr, access: &AccessExpr) -> Result<Step, Mistake> {
    match access {
        AccessExpr::Dot(Expr::Identifier(name)) => Ok(member(name)),
        AccessExpr::Subscript(Subscript::Index { index }) => match text(index, "a name") {
            Ok(name) => Ok(Step::Member(name.into())),
            Err(_) => number(index, 0..=u32::MAX as usize).map(Step::Element),
        },
        _ => Err(Mistake::about(tree, "a path is made of .name, ['name'] and [number]")),
    }
}

pub(super) fn not_grouped(tree: &Expr) -> Mistake {
    Mistake::about(tree, format!("{tree} must be in GROUP BY, or inside an aggregate such as last"))
}
