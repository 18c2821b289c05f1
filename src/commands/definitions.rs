//! `troika import` and `troika export`.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Error, Result};
use clap::ArgGroup;
use serde_json::json;
use troika_admin::definitions::{Report, read_text};

use super::api::{Api, within};
use crate::console::{printable, say};
use crate::progress;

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
    let path = within(path, args.vhost.as_deref());
    let post = || args.api.connect()?.call("POST", &path, body.as_bytes());
    let answer = progress::during("importing", post)?;
    if args.json {
        return say(answer);
    }
    let report: Report = serde_json::from_value(answer).context("the broker sent no report")?;
    report.skipped.iter().try_for_each(|line| say(format!("skipped {}", printable(line))))?;
    say(report)
}

pub fn export(args: &ExportArgs) -> Result<()> {
    let path = within("/api/definitions", args.vhost.as_deref());
    let definitions = progress::during("exporting", || args.api.connect()?.get(&path))?;
    let Some(file) = &args.file else { return say(format!("{definitions:#}")) };
    // It holds password hashes.
    let opened = File::options().write(true).create(true).truncate(true).mode(0o600).open(file);
    let written = opened.and_then(|mut out| out.write_all(format!("{definitions:#}\n").as_bytes()));
    written.with_context(|| format!("cannot write {}", file.display()))
}
