//! Reads the settings: flags beat variables, which beat the file, which beats the defaults.

mod environment;
mod file;
mod flags;
pub(crate) mod keys;

use std::ffi::OsString;

pub use flags::{Flags, ListenFlags};

use crate::Settings;

/// One line that says which setting is wrong, and where it was given.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct Error {
    place: String,
    problem: String,
}

#[derive(Debug)]
pub struct Loaded {
    pub settings: Settings,
    /// For the log, which cannot start before the settings are known.
    pub warnings: Vec<String>,
}

pub fn load(
    flags: &Flags,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Result<Loaded, Error> {
    let variables: Vec<_> = variables.into_iter().collect();
    let file = flags.config.clone().or_else(|| environment::named_file(&variables));
    let mut table = file.as_deref().map(file::read).transpose()?.unwrap_or_default();
    let warnings = environment::apply(variables, &mut table)?;
    let error = |problem| Error { place: "settings".into(), problem };
    let mut settings = interpret(table).map_err(error)?;
    settings.complete_access().map_err(error)?;
    if settings.default_user.is_some() != settings.default_pass.is_some() {
        let problem =
            "give both default_user and default_pass (TROIKA_DEFAULT_USER, TROIKA_DEFAULT_PASS)";
        return Err(error(problem.into()));
    }
    flags.apply(&mut settings);
    Ok(Loaded { settings, warnings })
}

fn interpret(table: toml::Table) -> Result<Settings, String> {
    let settings: Settings = table.try_into().map_err(|error| keys::explain(&error))?;
    settings.validate()?;
    Ok(settings)
}
