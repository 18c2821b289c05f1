//! Runs SQL statements on a broker's messages, exactly once.
//!
//! Each pipeline is a task with a connection to the core in its creator's name. All that it knows
//! is in the core's keyed state, and changes in the commit that acknowledges its input, so a task
//! may be stopped at any `await` and started afresh.

mod catalog;
mod endpoint;
mod error;
mod interface;
mod link;
mod pipelines;
mod run;
mod trial;

pub use error::Error;
pub use interface::*;
pub use pipelines::Pipelines;
