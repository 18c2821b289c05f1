//! Links to other MQTT brokers.

use std::num::NonZeroU16;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Secret;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Bridge {
    /// Names it in the log, and names its queues.
    pub name: String,
    /// The remote broker, as `HOST:PORT`.
    pub address: String,
    /// Names its session on the remote broker, so no other site may use it.
    pub client_id: String,
    pub user: Option<String>,
    pub password: Option<Secret>,
    #[serde(default)]
    pub protocol: BridgeProtocol,
    #[serde(default = "default_keep_alive_seconds")]
    pub keep_alive_seconds: NonZeroU16,
    /// The local virtual host. Unset, it is the default one.
    pub vhost: Option<String>,
    /// Unset, the link is plain TCP.
    pub tls: Option<BridgeTls>,
    pub topics: Vec<BridgeTopic>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum BridgeProtocol {
    #[default]
    #[serde(rename = "5", alias = "5.0")]
    V5,
    #[serde(rename = "3.1.1")]
    V3,
}

/// PEM files.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct BridgeTls {
    /// Whom to trust. Unset, the system's authorities.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

/// Joins `local_prefix` + `filter` here with `remote_prefix` + `filter` there.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct BridgeTopic {
    pub filter: String,
    #[serde(deserialize_with = "crate::keyword::any_case")]
    pub direction: BridgeDirection,
    #[serde(default)]
    pub local_prefix: String,
    #[serde(default)]
    pub remote_prefix: String,
    /// On the link.
    #[serde(default = "default_qos")]
    pub qos: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BridgeDirection {
    In,
    Out,
    Both,
}

fn default_keep_alive_seconds() -> NonZeroU16 {
    const { NonZeroU16::new(30).unwrap() }
}

fn default_qos() -> u8 {
    1
}
