//! Lists of JSON objects, as aligned columns for people or as they are for scripts.

use anyhow::Result;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::console::{list, printable};

/// A heading, and the JSON pointer to its value in each row.
pub type Column = (&'static str, &'static str);

pub fn print(rows: &[Value], columns: &[Column], as_json: bool) -> Result<()> {
    list(if as_json { serde_json::to_string(rows)? } else { render(rows, columns) })
}

/// Numbers stand to the right.
fn render(rows: &[Value], columns: &[Column]) -> String {
    let mut lines = vec![String::new(); 1 + rows.len()];
    for &(heading, pointer) in columns {
        let values = || rows.iter().map(|row| row.pointer(pointer).unwrap_or(&Value::Null));
        let cells: Vec<_> = [heading.into()].into_iter().chain(values().map(cell)).collect();
        let width = cells.iter().map(|cell| cell.width()).max().unwrap_or_default();
        let has_numbers = values().any(Value::is_number);
        for (line, cell) in lines.iter_mut().zip(&cells) {
            let padding = " ".repeat(width - cell.width());
            line.extend(if has_numbers { [&padding, cell, "  "] } else { [cell, &padding, "  "] });
        }
    }
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}

pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
        Value::Number(number) if number.is_f64() => {
            format!("{:.1}", number.as_f64().unwrap_or(0.0))
        }
        Value::String(text) => printable(text),
        Value::Array(items) if items.is_empty() => "-".into(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn columns_line_up_and_a_name_cannot_steer_the_terminal() {
        let rows = [json!({"name": "注文", "n": 1500}), json!({"name": "a\n\u{1b}", "rate": 0.26})];
        let table = render(&rows, &[("NAME", "/name"), ("N", "/n"), ("RATE", "/rate")]);
        let expected = ["NAME          N  RATE", "注文       1500     -", r"a\n\u{1b}     -   0.3"];
        assert_eq!(table.lines().collect::<Vec<_>>(), expected);
    }
}
