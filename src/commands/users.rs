//! `troika users`.

use std::fs;
use std::io::stdin;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tokio::runtime::Runtime;
use troika_admin::control::Request;
use troika_config::{Flags, MAX_NAME_BYTES, Settings};

use super::accounts;
use super::api::List;
use super::data::ask;
use crate::console::say;
use crate::data_dir;
use crate::logins::{FIRST_USER, random_password};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    list: List,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Account(accounts::Command),
    /// Give a user a new password; one that does not exist is created as an administrator
    ResetPassword {
        /// Whose password it is
        #[arg(default_value = FIRST_USER)]
        user: String,
        #[command(flatten)]
        password: NewPassword,
        #[command(flatten)]
        flags: Flags,
    },
}

#[derive(clap::Args)]
pub struct NewPassword {
    /// Read the password from standard input, instead of printing a random one
    #[arg(long)]
    password_stdin: bool,
}

impl NewPassword {
    pub(super) fn give(&self, user: &str, set: impl FnOnce(&str) -> Result<()>) -> Result<()> {
        let password = if self.password_stdin { read_password()? } else { random_password()? };
        set(&password)?;
        if self.password_stdin {
            say(format!("{user:?} has the new password"))
        } else {
            say(format!("for {user:?}, the password is {password}"))
        }
    }
}

pub fn run(Args { command, list }: Args) -> Result<()> {
    match command.unwrap_or(Command::Account(accounts::Command::List(list))) {
        Command::Account(command) => accounts::run(command),
        Command::ResetPassword { user, password, flags } => reset(&user, &password, &flags),
    }
}

/// It needs the data directory, and no login.
fn reset(user: &str, password: &NewPassword, flags: &Flags) -> Result<()> {
    let settings = super::configure(flags)?;
    let fits = (1..=MAX_NAME_BYTES).contains(&user.len());
    ensure!(fits, "a user's name must have from 1 to {MAX_NAME_BYTES} bytes");
    password.give(user, |password| {
        let request = Request::SetPassword { user: user.into(), password: password.into() };
        match ask(&settings.data_dir, &request)? {
            Some(_) => Ok(()),
            None => set_while_stopped(settings, user, password),
        }
    })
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
    let broker = data_dir::open(settings)?;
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
