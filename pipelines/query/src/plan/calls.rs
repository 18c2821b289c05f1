//! The functions that read more than their arguments: the message, a table or a retained value.

use troika_expressions::json::Paths;
use troika_expressions::sqlparser::ast::{Expr, Function};
use troika_expressions::sqlparser::tokenizer::Location;
use troika_expressions::{Mistake, arguments};

use super::binder::{Binder, not_grouped};
use super::literals::{number, text};
use super::{Column, Lookup, Slot, Template, Window, aggregates};

/// Each can take megabytes.
const MAX_PATTERNS: usize = 64;

impl Binder<'_> {
    pub fn call(
        &mut self,
        tree: &Expr,
        call: &Function,
        depth: usize,
    ) -> Result<Option<Slot>, Mistake> {
        let refuse = |cause: &str| Err(Mistake::about(tree, cause));
        let name = call.name.to_string();
        let usage = match name.as_str() {
            name if aggregates::NAMES.contains(&name) => {
                return self.aggregate(tree, call, depth).map(Some);
            }
            _ if call.over.is_some() || call.filter.is_some() => return Ok(None),
            name if name.starts_with("regexp_") => return self.count_pattern(tree),
            name if Window::FUNCTIONS.contains(&name) => {
                return refuse("a window belongs in GROUP BY");
            }
            "unnest" => {
                return refuse("UNNEST follows the source: FROM \"topic\", UNNEST(list) AS item");
            }
            "level" | "header" | "now" if self.is_window_row() => return Err(not_grouped(tree)),
            "level" => "level(number)",
            "header" => "header('name')",
            "now" => "now()",
            "lookup" => "lookup('table', key, 'column')",
            "lookup_ip" => "lookup_ip('table', address, 'column')",
            "retained" => "retained('topic') or retained('topic', 'path')",
            _ => return Ok(None),
        };
        let location =
            call.name.0[0].as_ident().map_or(Location::new(1, 1), |name| name.span.start);
        let column = match (name.as_str(), &arguments(tree, call)?[..]) {
            ("level", [level]) => Column::Level(number(level, 1..=usize::from(u16::MAX))? - 1),
            ("header", [name]) => Column::Header(text(name, "a header's name")?.into()),
            ("now", []) => Column::ArrivalTime,
            ("lookup" | "lookup_ip", [table, key, column]) => {
                let key = self.bind(key, depth)?;
                let table = text(table, "a table's name")?.into();
                let column = text(column, "a column's name")?.into();
                self.lookups.push(Lookup {
                    table,
                    column,
                    by_prefix: name == "lookup_ip",
                    location,
                });
                Column::Lookup { lookup: self.lookups.len() - 1, key }
            }
            ("retained", [topic, path @ ..]) if path.len() < 2 => {
                let path = path.first().map(|path| Paths::parse(path)).transpose()?;
                let name = |name: &str| self.named(name, location, depth);
                Column::Retained {
                    topic: Template::parse(text(topic, "a topic")?, location, name)?,
                    path,
                }
            }
            _ => return refuse(&format!("expected {usage}")),
        };
        Ok(Some(self.add(column)))
    }

    pub fn count_pattern(&mut self, tree: &Expr) -> Result<Option<Slot>, Mistake> {
        self.patterns += 1;
        let cause = || format!("a statement may have at most {MAX_PATTERNS} regular expressions");
        if self.patterns > MAX_PATTERNS { Err(Mistake::about(tree, cause())) } else { Ok(None) }
    }
}
