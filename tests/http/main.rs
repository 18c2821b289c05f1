//! The HTTP API, the metrics and the probes of the real binary.

mod clients;
mod imports;
mod limits;
mod login;
mod messages;
mod monitoring;
mod moves;
mod mutations;
mod openapi;
mod policies;
mod revoking;
mod routes;
mod tools;
mod topics;
mod topology;
