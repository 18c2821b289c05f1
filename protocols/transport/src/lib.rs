//! Carries bytes between sockets and front-ends, and commands between front-ends and the core.

mod frontend;
mod link;
mod output;

pub use frontend::{Farewell, Frontend};
pub use link::Link;
