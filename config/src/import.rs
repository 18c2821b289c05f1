//! Other brokers' files, which are imported at each start.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ImportSettings {
    /// RabbitMQ's `definitions.json`, or an export of Troika's.
    pub definitions: Option<PathBuf>,
    pub mosquitto_passwords: Option<PathBuf>,
    pub mosquitto_acl: Option<PathBuf>,
}
