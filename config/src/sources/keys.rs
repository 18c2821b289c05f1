//! The names of the settings, and help with a misspelt one.

use serde_json::Value;

use crate::Settings;

/// Every setting's dotted key, such as `limits.headers`. A list or a map counts as one setting.
pub(super) fn known() -> Vec<String> {
    // JSON, because TOML has no way to write a setting that is unset.
    let defaults = serde_json::to_value(Settings::default()).expect("settings to be plain data");
    leaves(&defaults, "")
}

fn leaves(value: &Value, key: &str) -> Vec<String> {
    let Some(fields) = value.as_object().filter(|fields| !fields.is_empty()) else {
        return vec![key.into()];
    };
    let dot = if key.is_empty() { "" } else { "." };
    fields.iter().flat_map(|(name, value)| leaves(value, &format!("{key}{dot}{name}"))).collect()
}

pub(crate) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> &'a str {
    let likeness = |other: &str| strsim::sorensen_dice(&word.to_lowercase(), &other.to_lowercase());
    let best = known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    best.unwrap_or_default()
}

/// The error as one line. In place of serde's list of all that it expected, it names one key.
pub(super) fn explain(error: &toml::de::Error) -> String {
    let message = error.message();
    let unknown = message.strip_prefix("unknown field `");
    let Some((key, expected)) = unknown.and_then(|rest| rest.rsplit_once("`, expected ")) else {
        return in_plain_words(message);
    };
    let home = known().into_iter().find_map(|known| match known.rsplit_once('.') {
        Some((table, name)) => (name == key).then(|| format!("under [{table}]")),
        None => (known == key).then(|| "above the first table".into()),
    });
    let nearest = nearest(key, expected.split('`').skip(1).step_by(2));
    match home {
        Some(home) => format!("unknown key {key:?} here; it belongs {home}"),
        None => format!("unknown key {key:?}; the nearest known is {nearest:?}"),
    }
}

/// serde speaks of Rust's types.
fn in_plain_words(message: &str) -> String {
    let message = message.replace('\n', "; ").replacen("unknown variant", "unknown value", 1);
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message };
    let expected = match expected {
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" => "a whole number from 0 to 4294967295",
        "u64" | "usize" => "a whole number, 0 or more, with no quotes or unit",
        "i32" => "a whole number",
        other => other,
    };
    format!("{found}, expected {expected}")
}
