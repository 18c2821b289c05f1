//! What can go wrong, each in words that name the file and the way out.

use std::io;
use std::path::PathBuf;

use crate::Findings;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Only an error that [`is_no_space`](Error::is_no_space) may be retried. After any other, stop:
/// recovery knows what to trust.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("no space is left for {}; free some on its disk", path.display())]
    NoSpace { path: PathBuf },
    #[error(
        "{} is damaged: {problem}; restore a backup, or save what is readable with `troika repair`",
        path.display()
    )]
    Damaged { path: PathBuf, problem: String },
    #[error("{0}restore a backup, or save what is readable with `troika repair`")]
    Unsound(Findings),
    #[error("{} is in use by another process: stop that, unless you meant another data directory", path.display())]
    Locked { path: PathBuf },
    #[error("{} names format {found}, which is newer than this Troika reads; upgrade Troika", path.display())]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("{} is not empty (it holds {found:?}); choose a new or empty directory", path.display())]
    NotEmpty { path: PathBuf, found: String },
    #[error("{} is missing, so this is not a Troika data directory; check the path", path.display())]
    NoData { path: PathBuf },
}

impl Error {
    /// Nothing was harmed, and the same call may succeed once there is room.
    pub fn is_no_space(&self) -> bool {
        matches!(self, Error::NoSpace { .. })
    }

    /// For an operation that can be repeated after it found the disk full.
    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>, cause: io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Error::NoSpace { path: path.into() }
            }
            _ => Error::fatal(action, path, cause),
        }
    }

    /// For an operation that must never be repeated, such as a sync.
    pub(crate) fn fatal(action: &'static str, path: impl Into<PathBuf>, cause: io::Error) -> Error {
        let path = path.into();
        match cause.kind() {
            io::ErrorKind::InvalidData => Error::damaged(path, cause.to_string()),
            _ => Error::Io { action, path, cause },
        }
    }

    pub(crate) fn damaged(path: impl Into<PathBuf>, problem: impl Into<String>) -> Error {
        Error::Damaged { path: path.into(), problem: problem.into() }
    }
}
