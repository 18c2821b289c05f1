//! `troika users`.

use std::fs;
use std::io::stdin;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tokio::runtime::Runtime;
use troika_admin::control::Request;
use troika_broker::Broker;
use troika_config::{Flags, Settings};

use super::data::ask;
use crate::console::say;
use crate::logins::{FIRST_USER, random_password};
use crate::protocols;

/// A name travels in one of AMQP's short strings.
const MAX_NAME_BYTES: usize = 255;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give a user a new password; one that does not exist is created as an administrator
    ResetPassword {
        #[arg(default_value = FIRST_USER)]
        user: String,
        /// Read the password from standard input, instead of printing a random one
        #[arg(long)]
        password_stdin: bool,
        #[command(flatten)]
        flags: Flags,
    },
}

pub fn run(Command::ResetPassword { user, password_stdin, flags }: Command) -> Result<()> {
    let settings = super::configure(&flags)?;
    let fits = (1..=MAX_NAME_BYTES).contains(&user.len());
    ensure!(fits, "a user's name must have from 1 to {MAX_NAME_BYTES} bytes");
    let password = if password_stdin { read_password()? } else { random_password()? };

    let request = Request::SetPassword { user: user.clone(), password: password.clone() };
    if ask(&settings.data_dir, &request)?.is_none() {
        set_while_stopped(settings, &user, &password)?;
    }
    if password_stdin {
        say(format!("{user:?} has the new password"))
    } else {
        say(format!("for {user:?}, the password is {password}"))
    }
}

fn read_password() -> Result<String> {
    let line = stdin().lines().next().transpose().context("cannot read the password")?;
    let line = line.unwrap_or_default();
    let password = line.trim_start_matches('\u{feff}');
    ensure!(!password.is_empty(), "the first line of standard input holds no password");
    Ok(password.into())
}

fn set_while_stopped(settings: Settings, user: &str, password: &str) -> Result<()> {
    require_own_data(&settings.data_dir)?;
    let runtime = Runtime::new().context("cannot start threads")?;
    let _context = runtime.enter();
    let broker = Broker::start(settings, protocols::dialects()).map_err(anyhow::Error::msg)?;
    let outcome = runtime.block_on(broker.set_password(user, password));
    broker.stop();
    Ok(outcome?)
}

/// Opening the data makes new files, and the broker could not read those of another user.
fn require_own_data(data_dir: &Path) -> Result<()> {
    let place = data_dir.display();
    let format = fs::metadata(data_dir.join("format"));
    let owner = format.with_context(|| format!("no data directory at {place}"))?.uid();
    ensure!(
        owner == rustix::process::geteuid().as_raw(),
        "the data in {place} belongs to user {owner}; run this as that user, or start the broker first"
    );
    Ok(())
}
