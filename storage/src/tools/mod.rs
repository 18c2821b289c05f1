//! What an operator runs: backup, check and repair.

pub mod backup;
