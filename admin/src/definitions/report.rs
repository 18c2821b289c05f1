//! What an import did.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use tracing::{info, warn};

#[derive(Default, Deserialize, Serialize)]
pub struct Report {
    /// How many of each kind are now as the files say.
    pub imported: BTreeMap<String, u64>,
    /// A line for each thing that was left out or narrowed.
    pub skipped: Vec<String>,
}

impl Report {
    pub(super) fn count(&mut self, kind: &str) {
        *self.imported.entry(kind.into()).or_default() += 1;
    }

    pub(super) fn skip(&mut self, what: impl fmt::Display, why: impl fmt::Display) {
        self.skipped.push(format!("{what}: {why}"));
    }

    pub(super) fn log(&self) {
        self.skipped.iter().for_each(|line| warn!("the import skipped {line}"));
        info!("{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.imported.iter();
        let counts = counts.map(|(kind, count)| format!("{} {count}", kind.replace('_', " ")));
        match counts.collect::<Vec<_>>().join(", ").as_str() {
            "" => write!(formatter, "imported nothing"),
            counts => write!(formatter, "imported: {counts}"),
        }
    }
}
