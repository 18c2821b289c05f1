//! The certificates of the TLS listeners.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::ListenerName;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct TlsSettings {
    /// The broker's certificate, then the rest of its chain.
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// The authorities whose certificates name a user.
    pub client_ca_file: Option<PathBuf>,
    /// The listeners that turn away a client with no such certificate.
    pub require_client_certificate: Vec<ListenerName>,
}
