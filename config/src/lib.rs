//! Troika's settings: their types and defaults, and how they are read.

mod access;
mod bridge;
mod import;
mod keyword;
mod limits;
mod listen;
mod pipelines;
mod policy;
mod secret;
mod settings;
mod sources;
mod tls;
mod validate;

pub use access::{DeclaredRights, DeclaredUser, DeclaredVhost, Jwt};
pub use bridge::{Bridge, BridgeDirection, BridgeProtocol, BridgeTls, BridgeTopic};
pub use import::ImportSettings;
pub use limits::Limits;
pub use listen::{Address, Addresses, Listen, ListenerName};
pub use pipelines::{DeclaredPipeline, DeclaredTable, HttpSink};
pub use policy::{DEFINITION_KEYS, Policy, PolicyTarget, PolicyValue};
pub use secret::Secret;
pub use settings::{LogFormat, LogLevel, MqttSettings, Settings};
pub use sources::{Error, Flags, ListenFlags, Loaded, load};
pub use tls::TlsSettings;
pub use validate::MAX_NAME_BYTES;
