//! `troika import` and `troika export`.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use clap::ArgGroup;
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::json;
use troika_admin::definitions::{Report, read_text};
use troika_clients::remote::encode;

use super::remote::Api;
use crate::console::{printable, say};

const SPIN: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[command(group(ArgGroup::new("files").required(true).multiple(true)))]
pub struct ImportArgs {
    /// RabbitMQ's definitions.json, or what `troika export` wrote
    #[arg(group = "files", conflicts_with_all = ["passwords", "acl"])]
    definitions: Option<PathBuf>,
    /// Mosquitto's password_file
    #[arg(long, value_name = "FILE", group = "files")]
    passwords: Option<PathBuf>,
    /// Mosquitto's acl_file
    #[arg(long, value_name = "FILE", group = "files")]
    acl: Option<PathBuf>,
    /// Import into this virtual host alone
    #[arg(long)]
    vhost: Option<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    api: Api,
}

#[derive(clap::Args)]
pub struct ExportArgs {
    /// Where to write; a new file is readable only by you [default: standard output]
    file: Option<PathBuf>,
    /// Only this virtual host, and no users or rights
    #[arg(long)]
    vhost: Option<String>,
    #[command(flatten)]
    api: Api,
}

pub fn import(args: &ImportArgs) -> Result<()> {
    let read =
        |file: &Option<PathBuf>| file.as_deref().map(read_text).transpose().map_err(Error::msg);
    let (path, body) = match read(&args.definitions)? {
        Some(text) => ("/api/definitions", text),
        None => {
            let files = json!({ "passwords": read(&args.passwords)?, "acl": read(&args.acl)? });
            ("/api/import/mosquitto", files.to_string())
        }
    };
    let spinner = spinner("importing");
    let answer = args.api.connect()?.call("POST", &within(path, &args.vhost), body.as_bytes())?;
    drop(spinner);
    if args.json {
        return say(answer);
    }
    let report: Report = serde_json::from_value(answer).context("the broker sent no report")?;
    report.skipped.iter().try_for_each(|line| say(format!("skipped {}", printable(line))))?;
    say(report)
}

pub fn export(args: &ExportArgs) -> Result<()> {
    let spinner = spinner("exporting");
    let definitions = args.api.connect()?.get(&within("/api/definitions", &args.vhost))?;
    drop(spinner);
    let Some(file) = &args.file else { return say(format!("{definitions:#}")) };
    // It holds password hashes.
    let opened = File::options().write(true).create(true).truncate(true).mode(0o600).open(file);
    let written = opened.and_then(|mut out| out.write_all(format!("{definitions:#}\n").as_bytes()));
    written.with_context(|| format!("cannot write {}", file.display()))
}

fn within(path: &str, vhost: &Option<String>) -> String {
    vhost.as_ref().map_or(path.into(), |vhost| format!("{path}/{}", encode(vhost)))
}

/// It is drawn only on a terminal, and leaves nothing behind.
fn spinner(doing: &'static str) -> ProgressBar {
    let spinner =
        ProgressBar::new_spinner().with_message(doing).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(SPIN);
    spinner
}
