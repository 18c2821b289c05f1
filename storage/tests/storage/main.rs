//! Storage against a simple model: on a faulty disk in memory, and in real directories.

mod damage;
mod directory;
mod fixture;
mod model;
mod simulation;
mod space;
mod stored;
