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
#[path = "../system/sync_gate.rs"]
#[allow(dead_code, reason = "the tests of the whole system use the rest")]
mod sync_gate;
mod syncs;
mod tools;
mod topics;
mod topology;
