//! The ways in for an operator: the HTTP port, and the control socket in the data directory.

mod api;
pub mod control;
mod dashboard;
pub mod definitions;
mod http;
mod metrics;
mod relay;
mod users;
mod websocket;

pub use api::Api;
pub use http::Http;
