//! The subcommands.

mod accounts;
mod api;
mod data;
mod definitions;
mod inspect;
mod messages;
mod moving;
mod pipelines;
mod remote;
mod serve;
mod settings;
mod users;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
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
    /// Publish a message to any broker, and wait for its confirmation
    Pub(messages::PublishArgs),
    /// Print messages from any broker
    Sub(messages::SubscribeArgs),
    /// Show how a broker is doing
    Status(inspect::StatusArgs),
    /// List the queues
    Queues(inspect::QueuesArgs),
    /// List the connections of every protocol
    Clients(inspect::ClientsArgs),
    /// Exit 0 if the broker answers at /healthz, and 1 if not
    Health(api::Api),
    /// Load RabbitMQ's definitions, or Mosquitto's password and ACL files, all at once
    Import(definitions::ImportArgs),
    /// Write out the users, rights, policies, exchanges, queues, bindings and pipelines
    Export(definitions::ExportArgs),
    /// Drain another broker's queues into this one, or copy its retained messages
    Move(moving::Args),
    /// Manage the SQL pipelines, and try statements
    Pipelines(Box<pipelines::Args>),
    /// Work with the settings
    #[command(subcommand)]
    Config(settings::Command),
    /// Manage who may log in
    Users(Box<users::Args>),
    /// Copy a running broker's data; to restore, serve from the copy
    Backup(data::CopyArgs),
    /// Verify a stopped broker's data
    Check(Flags),
    /// Save all that is readable of damaged data, and leave the original as it is
    Repair(data::CopyArgs),
    Bench(Box<bench::Args>),
    /// Print the completion script for a shell
    Completions {
        /// The shell that is to run it
        shell: Shell,
    },
}

impl CommandLine {
    pub fn run(self) -> Result<()> {
        match self.command.unwrap_or(Command::Serve(self.serve.into())) {
            Command::Serve(args) => serve::run(*args),
            Command::Pub(args) => messages::publish(args),
            Command::Sub(args) => messages::subscribe(&args),
            Command::Status(args) => inspect::status(&args),
            Command::Queues(args) => inspect::queues(&args),
            Command::Clients(args) => inspect::clients(&args),
            Command::Health(api) => inspect::health(&api),
            Command::Import(args) => definitions::import(&args),
            Command::Export(args) => definitions::export(&args),
            Command::Move(args) => moving::run(&args),
            Command::Pipelines(args) => pipelines::run(*args),
            Command::Config(command) => settings::run(&command),
            Command::Users(args) => users::run(*args),
            Command::Backup(args) => data::backup(&args),
            Command::Check(flags) => data::check(&flags),
            Command::Repair(args) => data::repair(&args),
            Command::Bench(args) => bench::run(*args),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "troika", &mut script);
                console::say(String::from_utf8(script)?)
            }
        }
    }
}

/// Reads the settings, and starts the log that they describe.
fn configure(flags: &Flags) -> Result<Settings> {
    let Loaded { mut settings, warnings } = troika_config::load(flags, std::env::vars_os())?;
    // So that every message says which directory was meant.
    settings.data_dir = std::path::absolute(&settings.data_dir).context("cannot find data_dir")?;
    console::start_log(settings.log_level, settings.log_format);
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONNECTION_FLAGS: [&str; 5] = ["url", "mqtt_version", "config", "ca_file", "timeout"];

    #[test]
    fn every_argument_has_help_under_the_right_heading() {
        let mut commands = vec![CommandLine::command()];
        while let Some(command) = commands.pop() {
            for argument in command.get_arguments() {
                let (name, id) = (command.get_name(), argument.get_id().as_str());
                assert!(argument.get_help().is_some(), "{name} {id}");
                let is_under_connection = argument.get_help_heading() == Some("Connection");
                assert!(!is_under_connection || CONNECTION_FLAGS.contains(&id), "{name} {id}");
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
