//! What to do about a data directory that the broker may not write to.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Error, anyhow};
use rustix::process::{getegid, geteuid};
use troika_broker::StartError;

/// The error in one line, with the way out if the directory's owner or its mount is the cause.
pub fn explain(error: StartError, data_dir: &Path) -> Error {
    let StartError::Storage(troika_storage::Error::Io { cause, .. }) = &error else {
        return Error::msg(error);
    };
    match cause.kind() {
        ErrorKind::PermissionDenied => {
            let (user, group) = (geteuid().as_raw(), getegid().as_raw());
            let directory = format!("'{}'", data_dir.to_string_lossy().replace('\'', r"'\''"));
            let make = if data_dir.exists() { "" } else { &format!("mkdir -p {directory} && ") };
            anyhow!(
                "{error}; choose another --data-dir, or give this one to user {user} by running this \
                 as root (for a container: on the host, with the volume's path there): \
                 {make}chown -R {user}:{group} {directory} && chmod -R u+rwX {directory}"
            )
        }
        ErrorKind::ReadOnlyFilesystem => anyhow!(
            "{error}; mount a writable volume at {0}, as with `docker run -v troika:{0}` and no \
             `:ro`, or choose another directory with --data-dir",
            data_dir.display()
        ),
        _ => Error::msg(error),
    }
}
