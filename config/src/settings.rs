//! Every setting, with its default.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    Bridge, DeclaredPipeline, DeclaredRights, DeclaredTable, DeclaredUser, DeclaredVhost, HttpSink,
    ImportSettings, Jwt, Limits, Listen, Policy, Secret, TlsSettings,
};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub data_dir: PathBuf,
    pub default_vhost: String,
    /// The administrator to create if there is no user yet. It turns `guest` off.
    pub default_user: Option<String>,
    pub default_pass: Option<Secret>,
    pub default_pass_file: Option<PathBuf>,
    #[serde(deserialize_with = "crate::keyword::any_case")]
    pub log_level: LogLevel,
    #[serde(deserialize_with = "crate::keyword::any_case")]
    pub log_format: LogFormat,
    pub listen: Listen,
    pub tls: TlsSettings,
    pub limits: Limits,
    pub mqtt: MqttSettings,
    pub jwt: Jwt,
    pub import: ImportSettings,
    pub vhosts: Vec<DeclaredVhost>,
    pub users: Vec<DeclaredUser>,
    pub rights: Vec<DeclaredRights>,
    pub policies: Vec<Policy>,
    pub bridges: Vec<Bridge>,
    pub pipelines: Vec<DeclaredPipeline>,
    pub tables: Vec<DeclaredTable>,
    pub http_sinks: Vec<HttpSink>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            data_dir: "data".into(),
            default_vhost: "/".into(),
            default_user: None,
            default_pass: None,
            default_pass_file: None,
            log_level: LogLevel::Info,
            log_format: LogFormat::Text,
            listen: Listen::default(),
            tls: TlsSettings::default(),
            limits: Limits::default(),
            mqtt: MqttSettings::default(),
            jwt: Jwt::default(),
            import: ImportSettings::default(),
            vhosts: Vec::new(),
            users: Vec::new(),
            rights: Vec::new(),
            policies: Vec::new(),
            bridges: Vec::new(),
            pipelines: Vec::new(),
            tables: Vec::new(),
            http_sinks: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    /// One object a line.
    Json,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct MqttSettings {
    /// QoS 1 and 2 deliveries that one client may leave unacknowledged.
    pub max_inflight: u16,
    /// QoS 1 and 2 publishes that one 5.0 client may leave unfinished.
    pub receive_maximum: u16,
    /// Topic aliases on one connection, in each direction.
    pub max_topic_aliases: u16,
    /// A 5.0 client that asks for a longer keep-alive, or for none, is told to use this one.
    pub max_keep_alive_seconds: Option<u16>,
    /// How long any session may outlive its connection.
    pub max_session_expiry_seconds: Option<u32>,
    /// How long after a restart a client has to return before its will is published.
    pub will_grace_seconds: u64,
    /// How often the `$SYS` topics are brought up to date.
    pub sys_interval_seconds: u64,
}

impl Default for MqttSettings {
    fn default() -> Self {
        Self {
            max_inflight: 1_024,
            receive_maximum: 1_024,
            max_topic_aliases: 128,
            max_keep_alive_seconds: None,
            max_session_expiry_seconds: None,
            will_grace_seconds: 30,
            sys_interval_seconds: 10,
        }
    }
}
