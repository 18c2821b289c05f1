//! An expression that stands alone, over values that it knows by name.
//!
//! It has no [`Meter`] to stop it, so its cost is bounded by its form: no name is looked up more
//! than a few times, and each operator reads its operands no more than twice.

use std::cell::OnceCell;
use std::collections::HashMap;

use sqlparser::ast::Expr;

use crate::{Meter, Mistake, Node, ParseError, Scalar, Scope, compile, syntax};

/// Up to here, looking names up again costs less than keeping their values.
const MAX_REPEATED_LOOKUPS: usize = 8;

#[derive(Debug)]
pub struct Expression {
    source: Box<str>,
    /// By slot.
    names: Box<[Box<str>]>,
    keeps_values: bool,
    root: Node,
}

impl Expression {
    pub fn parse(source: &str) -> Result<Self, ParseError> {
        let mut scope = Names::default();
        let root = syntax::parse(source).and_then(|tree| compile(&tree, &mut scope, 0));
        let root = root.map_err(|mistake| mistake.within(source))?;
        let keeps_values = scope.uses > scope.by_slot.len() + MAX_REPEATED_LOOKUPS;
        Ok(Self { source: source.into(), names: scope.by_slot.into(), keeps_values, root })
    }

    /// The text that it was parsed from.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// How many different names it has.
    pub fn name_count(&self) -> usize {
        self.names.len()
    }

    /// Its value, where `lookup` gives the value of each name.
    pub fn evaluate<'a>(&'a self, lookup: &dyn Fn(&str) -> Scalar<'a>) -> Scalar<'a> {
        let (fetch, meter) = (|slot: usize| lookup(&self.names[slot]), Meter::new(u64::MAX));
        if !self.keeps_values {
            return self.root.evaluate(&fetch, &meter);
        }
        let known = vec![OnceCell::new(); self.names.len()];
        self.root.evaluate(&|slot| known[slot].get_or_init(|| fetch(slot)).clone(), &meter)
    }

    /// Whether it is true, rather than false or unknown.
    pub fn is_true<'a>(&'a self, lookup: &dyn Fn(&str) -> Scalar<'a>) -> bool {
        self.evaluate(lookup).truth() == Some(true)
    }
}

#[derive(Default)]
struct Names {
    by_slot: Vec<Box<str>>,
    slots: HashMap<String, usize>,
    uses: usize,
}

impl Scope for Names {
    fn resolve(&mut self, tree: &Expr, _depth: usize) -> Result<Option<usize>, Mistake> {
        let Expr::Identifier(name) = tree else { return Ok(None) };
        self.uses += 1;
        let slot = self.slots.entry(name.value.clone()).or_insert_with(|| {
            self.by_slot.push(name.value.as_str().into());
            self.by_slot.len() - 1
        });
        Ok(Some(*slot))
    }
}
