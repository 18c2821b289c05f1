//! The ways in for an operator: the HTTP port, and the control socket in the data directory.

pub mod control;
mod dashboard;
mod http;
mod relay;
mod websocket;

pub use http::Http;
