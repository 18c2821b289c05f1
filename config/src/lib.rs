//! Troika's settings: their types and defaults, and how they are read.

mod limits;
mod policy;
mod settings;

pub use limits::Limits;
pub use policy::{Policy, PolicyTarget, PolicyValue};
pub use settings::{MqttSettings, Settings};
