//! The subcommands.

mod data;
mod serve;
mod users;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use troika_clients::bench;
use troika_config::{Flags, Loaded, Settings};

use crate::console;

#[derive(Parser)]
#[command(version, about, args_conflicts_with_subcommands = true)]
pub struct CommandLine {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Run the broker (the default)
    Serve(Box<serve::Args>),
    /// Manage who may log in
    #[command(subcommand)]
    Users(users::Command),
    /// Copy a running broker's data; to restore, serve from the copy
    Backup(data::CopyArgs),
    /// Verify a stopped broker's data
    Check(Flags),
    /// Save all that is readable of damaged data, and leave the original as it is
    Repair(data::CopyArgs),
    Bench(Box<bench::Args>),
}

impl CommandLine {
    pub fn run(self) -> Result<()> {
        match self.command.unwrap_or(Command::Serve(self.serve.into())) {
            Command::Serve(args) => serve::run(*args),
            Command::Users(command) => users::run(command),
            Command::Backup(args) => data::backup(&args),
            Command::Check(flags) => data::check(&flags),
            Command::Repair(args) => data::repair(&args),
            Command::Bench(args) => bench::run(*args),
        }
    }
}

/// Reads the settings, and starts the log that they describe.
fn configure(flags: &Flags) -> Result<Settings> {
    let Loaded { mut settings, warnings } = troika_config::load(flags, std::env::vars_os())?;
    // So that every message says which directory was meant.
    settings.data_dir = std::path::absolute(&settings.data_dir).context("cannot find data_dir")?;
    console::start_log(settings.log_level);
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(settings)
}
