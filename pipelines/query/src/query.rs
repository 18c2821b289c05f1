//! A checked statement, and what can be told about it without running it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::{panic, thread};

use troika_expressions::Mistake;
use troika_expressions::sqlparser::tokenizer::Location;

use crate::plan::{self, Plan};
use crate::{Sink, Source, SqlError, syntax};

/// sqlparser prints, copies and compares its trees recursively, and unoptimised it takes tens of
/// kilobytes for each operator. So planning gets a stack of its own, whatever the caller has left.
const STACK_BYTES: usize = 64 << 20;
/// How much of a long line is shown on each side of an error.
const EXCERPT_CHARS: usize = 60;

/// A checked statement. Cheap to clone, `Send` and `Sync`.
#[derive(Clone, Debug)]
pub struct Query {
    sql: Arc<str>,
    pub(crate) plan: Arc<Plan>,
}

impl Query {
    pub fn parse(sql: &str) -> Result<Self, SqlError> {
        let sql = sql.trim_start_matches('\u{feff}');
        let plan = || syntax::parse(sql).and_then(|statement| plan::build(&statement));
        let planned = thread::scope(|scope| {
            match thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, plan) {
                Ok(planner) => planner.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
                Err(error) => {
                    Err(Mistake::at(Location::new(1, 1), format!("cannot plan: {error}")))
                }
            }
        });
        match planned {
            Ok(plan) => Ok(Self { sql: sql.into(), plan: Arc::new(plan) }),
            Err(mistake) => Err(locate(&mistake, sql)),
        }
    }

    pub fn source(&self) -> &Source {
        &self.plan.source
    }

    pub fn sink(&self) -> &Sink {
        &self.plan.sink
    }

    /// The names of the CSV tables that it looks things up in.
    pub fn tables(&self) -> Vec<&str> {
        let names = self.plan.lookups.iter().map(|lookup| lookup.table.as_str());
        Vec::from_iter(BTreeSet::from_iter(names))
    }

    /// The names of the columns that its state is kept by, in order.
    pub fn key_names(&self) -> Vec<&str> {
        let keys = self.plan.grouping.iter().flat_map(|grouping| &grouping.keys);
        keys.map(|key| key.name.as_str()).collect()
    }

    /// Equal for two statements if the state of one fits the other. The same in every version.
    pub fn fingerprint(&self) -> u64 {
        self.plan.fingerprint
    }

    pub(crate) fn error(&self, mistake: &Mistake) -> SqlError {
        locate(mistake, &self.sql)
    }
}

fn locate(mistake: &Mistake, sql: &str) -> SqlError {
    let sql = sql.trim_end();
    let at = sql.char_indices().nth(mistake.chars_before(sql)).map_or(sql.len(), |(at, _)| at);
    let (above, below) = sql.split_at(at);
    let before = above.rsplit('\n').next().unwrap_or_default();
    let after = below.lines().next().unwrap_or_default();
    let column = before.chars().count();
    let shown = column.min(EXCERPT_CHARS);
    let line = before.chars().skip(column - shown).chain(after.chars().take(EXCERPT_CHARS));
    let line: String = line.map(|char| if char.is_control() { ' ' } else { char }).collect();
    SqlError {
        cause: mistake.cause(),
        line: above.matches('\n').count() + 1,
        column: column + 1,
        excerpt: format!("{line}\n{:shown$}^", ""),
    }
}
