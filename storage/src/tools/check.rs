//! Verifies a stopped broker's data, and changes nothing.

use std::fmt;
use std::path::{Path, PathBuf};

use super::survey::{Survey, Totals};
use crate::{Error, NameOwner, Result};

/// Describes a directory that is sound.
#[derive(Debug)]
pub struct CheckReport {
    pub path: PathBuf,
    pub totals: Totals,
}

/// Reads all that a broker could ever need from `path`. Damage is an [`Error::Unsound`].
pub fn check(path: &Path, name_owner: NameOwner) -> Result<CheckReport> {
    let survey = Survey::take(path, name_owner)?;
    if survey.findings.damage.is_empty() && survey.findings.lost_journal.is_empty() {
        Ok(CheckReport { path: path.into(), totals: survey.totals() })
    } else {
        Err(Error::Unsound(survey.findings))
    }
}

impl fmt::Display for CheckReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} is sound: it holds {}", self.path.display(), self.totals)
    }
}
