//! The TOML file.

use std::path::Path;

use super::{Error, keys};
use crate::Settings;

/// The file's table, once its settings are known to be right.
pub(super) fn read(path: &Path) -> Result<toml::Table, Error> {
    let error = |problem| Error { place: path.display().to_string(), problem };
    let bytes = std::fs::read(path).map_err(|cause| error(format!("cannot be read: {cause}")))?;
    let text = String::from_utf8(bytes).map_err(|_| error("must be saved as UTF-8".into()))?;
    let at_line = |cause: toml::de::Error| {
        let offset = cause.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Error { place: format!("{}, line {line}", path.display()), problem: keys::explain(&cause) }
    };
    toml::from_str::<Settings>(&text).map_err(at_line)?.validate().map_err(error)?;
    text.parse().map_err(at_line)
}
