//! Starts the core on its data directory, and says what to do if that cannot be written.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Error, Result, anyhow};
use rustix::process::{getegid, geteuid};
use troika_broker::{Broker, StartError};
use troika_config::Settings;

use crate::protocols;

pub fn open(settings: Settings) -> Result<Broker> {
    let data_dir = settings.data_dir.clone();
    Broker::start(settings, protocols::dialects()).map_err(|error| explain(error, &data_dir))
}

/// The error in one line, with the way out if the directory's owner or its mount is the cause.
fn explain(error: StartError, data_dir: &Path) -> Error {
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
