//! Troika's settings: their types and defaults, and how they are read.

mod limits;
mod settings;

pub use limits::Limits;
pub use settings::{MqttSettings, Settings};
