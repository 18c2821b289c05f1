//! Passwords and keys, which must never reach a log.

use std::fmt;
use std::ops::Deref;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Text that neither `Debug` nor an error about its type shows.
#[derive(Clone, PartialEq, Eq, Deserialize, Serialize)]
#[serde(from = "Written", into = "String")]
pub struct Secret(String);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text, in quotes")]
enum Written {
    Text(String),
}

impl From<Written> for Secret {
    fn from(Written::Text(text): Written) -> Self {
        Self(text)
    }
}

impl From<Secret> for String {
    fn from(Secret(text): Secret) -> Self {
        text
    }
}

impl Deref for Secret {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("(secret)")
    }
}

/// Takes the setting `key` from `file`, if that is given in its place.
pub(crate) fn fill(
    key: &str,
    secret: &mut Option<Secret>,
    file: Option<&Path>,
) -> Result<(), String> {
    if let Some(file) = file {
        if secret.is_some() {
            return Err(format!("give {key} or {key}_file, not both"));
        }
        let text = std::fs::read_to_string(file)
            .map_err(|cause| format!("{key}_file {file:?} cannot be read: {cause}"))?;
        let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        *secret = Some(Secret(text.into()));
    }
    match secret.as_deref() {
        Some("") => Err(format!("{key} must not be empty")),
        _ => Ok(()),
    }
}
