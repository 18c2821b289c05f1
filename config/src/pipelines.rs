//! SQL pipelines, the tables that they look things up in, and the endpoints that they may call.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Secret;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct DeclaredPipeline {
    pub name: String,
    pub sql: String,
    /// Unset, it is the default one.
    pub vhost: Option<String>,
    /// Whose rights it has. Unset, it has all.
    pub user: Option<String>,
    pub error_topic: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct DeclaredTable {
    pub name: String,
    /// CSV, with the names of the columns in its first line.
    pub file: PathBuf,
    pub vhost: Option<String>,
}

/// The pipelines of one virtual host may post their rows to it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct HttpSink {
    pub name: String,
    /// A secret, since that of a webhook is all it takes to use it.
    pub url: Secret,
    pub vhost: Option<String>,
    /// The value of the `Authorization` header.
    pub authorization: Option<Secret>,
    /// Whom to trust. Unset, the system's authorities.
    pub ca_file: Option<PathBuf>,
    #[serde(default = "default_batch_rows")]
    pub batch_rows: NonZeroU16,
    #[serde(default = "default_timeout_seconds")]
    pub timeout_seconds: NonZeroU32,
}

fn default_batch_rows() -> NonZeroU16 {
    const { NonZeroU16::new(500).unwrap() }
}

fn default_timeout_seconds() -> NonZeroU32 {
    const { NonZeroU32::new(10).unwrap() }
}
