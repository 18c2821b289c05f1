//! The example file and the manual say what the code does.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, to_value};
use troika_config::Settings;

const EXAMPLE: &str = include_str!("../troika.example.toml");
const MANUAL: &str = include_str!("../../docs/configuration.md");

/// The example file with its unset settings given.
fn full_example() -> String {
    let lines = EXAMPLE.lines().filter(|line| !line.starts_with("# "));
    lines.map(|line| format!("{}\n", line.trim_start_matches('#'))).collect()
}

/// Values by dotted key. A list of tables adds its tables' keys, and a definition is one value.
fn flatten(key: &str, value: Value) -> BTreeMap<String, Value> {
    match value {
        Value::Object(fields) if key != "policies.definition" => {
            let dotted = |name| format!("{key}.{name}").trim_start_matches('.').to_owned();
            fields.into_iter().flat_map(|(name, value)| flatten(&dotted(name), value)).collect()
        }
        Value::Array(items) if !items.is_empty() && items.iter().all(Value::is_object) => {
            items.into_iter().flat_map(|item| flatten(key, item)).collect()
        }
        value => [(key.into(), value)].into(),
    }
}

fn settings_of(text: &str) -> BTreeMap<String, Value> {
    flatten("", to_value(toml::from_str::<Settings>(text).unwrap()).unwrap())
}

/// The first two cells of each row in a table of keys.
fn documented_defaults() -> BTreeMap<&'static str, &'static str> {
    let tables = MANUAL.split("\n\n").filter(|block| block.starts_with("| Key | Default |"));
    let rows = tables.flat_map(|table| table.lines().skip(2));
    let cells = rows.map(|row| row.split('|').map(|cell| cell.trim().trim_matches('`')));
    cells.map(|mut cells| (cells.nth(1).unwrap(), cells.next().unwrap())).collect()
}

#[test]
fn the_example_gives_the_defaults() {
    assert_eq!(settings_of(EXAMPLE), settings_of(""));
}

#[test]
fn the_example_shows_every_setting() {
    let written = flatten("", toml::from_str(&full_example()).unwrap());
    let keys = |map: BTreeMap<String, Value>| map.into_keys().collect::<BTreeSet<_>>();
    let (written, all) = (keys(written), keys(settings_of(&full_example())));
    assert_eq!(all.difference(&written).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_table_refuses_an_unknown_key() {
    let example = full_example();
    for header in example.lines().filter(|line| line.starts_with('[')) {
        let text = example.replacen(header, &format!("{header}\nmisspelt = 1"), 1);
        let error = toml::from_str::<Settings>(&text).expect_err(header);
        assert!(error.message().contains("misspelt"), "{error}");
    }
}

#[test]
fn the_manual_lists_every_setting_with_its_default() {
    let (documented, all) = (documented_defaults(), settings_of(&full_example()));
    assert_eq!(documented.keys().collect::<Vec<_>>(), all.keys().collect::<Vec<_>>());

    for (key, default) in settings_of("") {
        let stated = match documented.get(key.as_str()) {
            // An empty list of tables, whose keys have rows of their own.
            None => Value::Array(Vec::new()),
            Some(&"unset") => Value::Null,
            Some(text) => to_value(text.parse::<toml::Value>().unwrap()).unwrap(),
        };
        assert_eq!(stated, default, "{key}");
    }
}

#[test]
fn the_manuals_examples_are_valid() {
    let blocks: Vec<_> = MANUAL.split("```toml\n").skip(1).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        assert_ne!(settings_of(block.split("```").next().unwrap()), settings_of(""));
    }
}
