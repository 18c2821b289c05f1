//! SQL expressions over named values, as in JMS selectors: compiled once, evaluated per message.
//!
//! Logic is three-valued: a missing name is NULL, and NULL is neither true nor false. Evaluation
//! cannot fail. Length and depth are bounded, so no expression can exhaust the stack.
//!
//! A selector is an [`Expression`]. A larger language parses its own statements, and has
//! [`compile`] turn their expressions into [`Node`]s, with a [`Scope`] to say what names mean
//! and a [`Meter`] to bound their time.

mod compile;
mod error;
mod functions;
pub mod json;
mod like;
mod meter;
mod node;
mod scalar;
mod syntax;
pub mod time;

pub use compile::{Scope, arguments, compile, quoted};
pub use error::{Mistake, ParseError};
pub use functions::is_sampled;
pub use meter::{Meter, Overwork};
pub use node::Node;
pub use scalar::Scalar;
pub use sqlparser;
use sqlparser::ast::Expr;

#[derive(Debug)]
pub struct Expression {
    source: Box<str>,
    names: Names,
    root: Node,
}

impl Expression {
    pub fn parse(source: &str) -> Result<Self, ParseError> {
        let mut names = Names::default();
        let root = syntax::parse(source).and_then(|tree| compile(&tree, &mut names, 0));
        let root = root.map_err(|mistake| mistake.within(source))?;
        Ok(Self { source: source.into(), names, root })
    }

    /// The text that it was parsed from.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Its value, where `lookup` gives the value of each name.
    pub fn evaluate<'a>(&'a self, lookup: &dyn Fn(&str) -> Scalar<'a>) -> Scalar<'a> {
        self.root.evaluate(&|slot| lookup(&self.names.0[slot]), &Meter::new(u64::MAX))
    }

    /// Whether it is true, rather than false or unknown.
    pub fn is_true<'a>(&'a self, lookup: &dyn Fn(&str) -> Scalar<'a>) -> bool {
        self.evaluate(lookup).truth() == Some(true)
    }
}

/// A selector's names, by slot.
#[derive(Debug, Default)]
struct Names(Vec<Box<str>>);

impl Scope for Names {
    fn resolve(&mut self, tree: &Expr, _depth: usize) -> Result<Option<usize>, Mistake> {
        let Expr::Identifier(name) = tree else { return Ok(None) };
        self.0.push(name.value.as_str().into());
        Ok(Some(self.0.len() - 1))
    }
}
