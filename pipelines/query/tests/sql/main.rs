//! The language, as a runtime sees it: statements and messages in, rows and stored entries out.

mod aggregates;
mod errors;
mod harness;
mod hostile;
mod lookups;
mod model;
mod rows;
mod state;
mod windows;
