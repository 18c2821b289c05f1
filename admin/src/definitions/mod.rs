//! Moving in and out: RabbitMQ's definitions, and Mosquitto's password and ACL files.
//!
//! A file that cannot be read changes nothing. Of one that can, all that has a meaning here lands
//! in one commit, and the rest is named. Tables and pipelines follow, each in a commit of its own.
//! Where a right has no exact equal, a narrower one is given.

mod document;
mod export;
mod files;
pub(crate) mod handlers;
mod mosquitto;
mod pipelines;
mod plan;
mod report;
mod rights;
pub(crate) mod topic_permission;
mod topic_regex;
mod topology;

pub use files::{Files, read_text};
pub use pipelines::PipelineImport;
pub use report::Report;
