//! The command line, and the wiring of the crates behind it.

mod allocator;
mod commands;
mod console;
mod data_dir;
mod listeners;
mod logins;
mod progress;
mod protocols;
mod table;
mod token_keys;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    match commands::CommandLine::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::note(format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
