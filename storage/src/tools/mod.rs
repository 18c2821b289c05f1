//! What an operator runs: backup, check and repair.

pub mod backup;
pub mod check;
pub mod findings;
pub mod repair;
mod salvage;
pub mod survey;
mod table_scan;
