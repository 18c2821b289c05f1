//! `troika config`.

use anyhow::{Error, Result};
use troika_admin::definitions::Files;
use troika_broker::Broker;
use troika_clients::bridge;
use troika_config::Flags;
use troika_pipelines::Pipelines;

use crate::console::say;
use crate::{listeners, token_keys};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the settings and the files that they name, without starting or changing anything
    Check(Flags),
}

pub fn run(Command::Check(flags): &Command) -> Result<()> {
    let settings = super::configure(flags)?;
    Broker::check(&settings).map_err(Error::msg)?;
    listeners::load_tls(&settings)?;
    token_keys::check(&settings.jwt)?;
    bridge::check(&settings)?;
    Pipelines::check(&settings)?;
    Files::read(&settings.import).map_err(Error::msg)?;
    say("the settings are valid")
}
