//! The command line, and the wiring of the crates behind it.

mod allocator;
mod commands;
mod console;
mod listeners;
mod logins;
mod protocols;
mod token_keys;

use std::io::{Write, stderr};
use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    match commands::CommandLine::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // With nowhere to say why, the status still says that it failed.
            let _ = writeln!(stderr(), "troika: {error:#}");
            ExitCode::FAILURE
        }
    }
}
