//! `troika backup`, `troika check` and `troika repair`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use troika_admin::control::Request;
use troika_broker::name_lane_owner;
use troika_config::Flags;

use super::configure;
use crate::console::say;

#[derive(clap::Args)]
pub struct CopyArgs {
    /// A new or empty directory for the copy
    #[arg(value_name = "DIR")]
    destination: PathBuf,
    #[command(flatten)]
    flags: Flags,
}

pub fn backup(args: &CopyArgs) -> Result<()> {
    let data_dir = configure(&args.flags)?.data_dir;
    let request = Request::Backup { destination: std::path::absolute(&args.destination)? };
    match ask(&data_dir, &request)? {
        Some(done) => say(done),
        None => bail!(
            "no broker serves {}; to back up a stopped one, copy its directory",
            data_dir.display()
        ),
    }
}

pub fn check(flags: &Flags) -> Result<()> {
    say(troika_storage::check(&configure(flags)?.data_dir, name_lane_owner)?)
}

pub fn repair(args: &CopyArgs) -> Result<()> {
    let data_dir = configure(&args.flags)?.data_dir;
    say(troika_storage::repair(&data_dir, &args.destination, name_lane_owner)?)
}

/// What the broker that serves `data_dir` did, or `None` if there is no such broker.
pub(super) fn ask(data_dir: &Path, request: &Request) -> Result<Option<String>> {
    let outcome = request.send(data_dir);
    let outcome =
        outcome.with_context(|| format!("cannot ask the broker in {}", data_dir.display()));
    outcome?.transpose().map_err(anyhow::Error::msg)
}
