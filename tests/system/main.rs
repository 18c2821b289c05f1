//! The real binary as a whole: its command line, its ports, and its promise across protocols.

mod access;
mod api_syncs;
mod commands;
mod containers;
mod crashes;
mod crossings;
mod floods;
mod hang_ups;
mod lifecycle;
mod sync_gate;
mod syncs;
mod web;
