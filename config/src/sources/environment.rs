//! `TROIKA_*` variables: a setting's key in capitals, with `_` for each dot.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use toml::{Table, Value};

use super::{Error, interpret, keys};

const PREFIX: &str = "TROIKA_";
const CONFIG_VARIABLE: &str = "TROIKA_CONFIG";
/// They name the file, and the login of the command line's clients.
const NO_SETTINGS: [&str; 3] = [CONFIG_VARIABLE, "TROIKA_USER", "TROIKA_PASSWORD"];

pub(super) fn named_file(variables: &[(OsString, OsString)]) -> Option<PathBuf> {
    let found = variables.iter().find(|(name, path)| name == CONFIG_VARIABLE && !path.is_empty());
    found.map(|(_, path)| path.into())
}

/// Lays the variables over `table`, and returns a warning for each one that is no setting.
pub(super) fn apply(
    variables: impl IntoIterator<Item = (OsString, OsString)>,
    table: &mut Table,
) -> Result<Vec<String>, Error> {
    let variable_of = |key: &str| format!("{PREFIX}{}", key.replace('.', "_").to_uppercase());
    let known: BTreeMap<_, _> = keys::known().into_iter().map(|k| (variable_of(&k), k)).collect();
    let mut warnings = Vec::new();
    for (name, value) in variables {
        let name = name.to_string_lossy().into_owned();
        // Compose files and unit files pass a variable that was not given as an empty one.
        if !name.starts_with(PREFIX) || NO_SETTINGS.contains(&&*name) || value.is_empty() {
            continue;
        }
        if let Some(key) = known.get(&name) {
            let text = value.to_str().ok_or_else(|| "must be UTF-8".to_owned());
            let laid_over = text.and_then(|text| with_text(table, key, text));
            *table = laid_over.map_err(|problem| Error { place: name, problem })?;
        } else if !is_from_kubernetes(&name, &value.to_string_lossy()) {
            let nearest = keys::nearest(&name, known.keys().map(String::as_str));
            warnings.push(format!("ignoring the unknown {name:?}; the nearest known is {nearest}"));
        }
    }
    Ok(warnings)
}

/// Takes `text` as it is if the setting is text, so that a password may look like a number.
fn with_text(table: &Table, key: &str, text: &str) -> Result<Table, String> {
    with_value(table, key, text.into()).or_else(|problem| match text.trim().parse() {
        Ok(value) => with_value(table, key, value),
        Err(_) => Err(problem),
    })
}

fn with_value(table: &Table, key: &str, value: Value) -> Result<Table, String> {
    let mut changed = table.clone();
    insert(&mut changed, key, value);
    interpret(changed.clone())?;
    Ok(changed)
}

fn insert(table: &mut Table, key: &str, value: Value) {
    let Some((name, rest)) = key.split_once('.') else {
        table.insert(key.into(), value);
        return;
    };
    if let Value::Table(inner) = table.entry(name).or_insert(Table::new().into()) {
        insert(inner, rest, value);
    }
}

/// Every pod gets these for each Service whose name starts with `troika`.
fn is_from_kubernetes(name: &str, value: &str) -> bool {
    let protocols = ["tcp", "udp", "sctp"];
    let name = name.to_lowercase();
    let is_link = |protocol: &&str| {
        name.ends_with("_port") && value.starts_with(&format!("{protocol}://"))
            || name.contains("_port_") && name.split('_').any(|word| word == *protocol)
    };
    name.ends_with("_service_host")
        || name.contains("_service_port")
        || protocols.iter().any(is_link)
}
