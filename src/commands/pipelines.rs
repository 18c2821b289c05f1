//! `troika pipelines`.

use std::io::{read_to_string, stdin};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use serde_json::{Value, json};
use troika_admin::definitions::read_text;
use troika_clients::remote::encode;

use super::api::{Place, VhostList, items, segment, within};
use crate::console::{self, printable, say};
use crate::table::{Column, cell};

const PIPELINE_COLUMNS: &[Column] = &[
    ("VHOST", "/vhost"),
    ("NAME", "/name"),
    ("SOURCE", "/source/name"),
    ("SINK", "/sink/name"),
    ("IN", "/messages_in"),
    ("OUT", "/messages_out"),
    ("ERRORS", "/errors"),
    ("LAG", "/lag"),
    ("STATUS", "/status"),
    ("REASON", "/reason"),
];
const TABLE_COLUMNS: &[Column] =
    &[("VHOST", "/vhost"), ("NAME", "/name"), ("ROWS", "/rows"), ("BYTES", "/bytes")];

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    list: VhostList,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the pipelines, with their counts and lag (the default)
    List(VhostList),
    /// Create or replace a pipeline
    Put {
        /// Up to 64 letters, digits, - and _
        name: String,
        #[command(flatten)]
        statement: Statement,
        /// Where messages go that it cannot use [default: pipelines/NAME/errors]
        #[arg(long, value_name = "TOPIC")]
        error_topic: Option<String>,
        #[command(flatten)]
        place: Place,
    },
    /// Print a pipeline's statement
    Show(Named),
    /// Delete a pipeline, with its state
    Delete(Named),
    /// Print a pipeline's current values, one JSON object a line
    Values {
        #[command(flatten)]
        pipeline: Named,
        /// One value for each GROUP BY key [default: all keys]
        key: Vec<String>,
        /// The most keys to print
        #[arg(long, default_value_t = 100)]
        limit: u32,
    },
    /// Run a statement on sample messages, and change nothing
    Try {
        #[command(flatten)]
        statement: Statement,
        /// A message a line: its topic, a space and its payload, as `troika sub -v` prints them
        #[arg(long, value_name = "FILE")]
        samples: PathBuf,
        #[command(flatten)]
        place: Place,
    },
    /// List the tables that pipelines look things up in
    Tables(VhostList),
    /// Create or replace a table
    PutTable {
        #[command(flatten)]
        table: Named,
        /// CSV with a header line, or - for standard input
        file: PathBuf,
    },
    /// Delete a table that no pipeline uses
    DeleteTable(Named),
}

#[derive(clap::Args)]
struct Statement {
    /// The statement: INSERT INTO ... SELECT ...
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    sql: Option<String>,
    /// A file that holds the statement, or - for standard input
    #[arg(short, long)]
    file: Option<PathBuf>,
}

#[derive(clap::Args)]
struct Named {
    /// Its name
    name: String,
    #[command(flatten)]
    place: Place,
}

pub fn run(Args { command, list }: Args) -> Result<()> {
    match &command.unwrap_or(Command::List(list)) {
        Command::List(args) => print(args, "/api/pipelines", PIPELINE_COLUMNS),
        Command::Put { name, statement, error_topic, place } => {
            let body = json!({ "sql": statement.read()?, "error_topic": error_topic });
            place.call("PUT", "pipelines", &segment(name), &body.to_string())?;
            say(format!("pipeline {name} is in place"))
        }
        Command::Show(pipeline) => {
            let found = pipeline.call("GET", "pipelines", "", "")?;
            let mut lines = found["sql"].as_str().unwrap_or_default().lines();
            lines.try_for_each(|line| console::list(printable(&line.replace('\t', "    "))))
        }
        Command::Delete(pipeline) => pipeline.call("DELETE", "pipelines", "", "").map(drop),
        Command::Values { pipeline, key, limit } => {
            let key: String = key.iter().map(|part| format!("&key={}", encode(part))).collect();
            let found =
                pipeline.call("GET", "pipelines", &format!("/values?limit={limit}{key}"), "")?;
            items(&found["values"]).try_for_each(console::list)?;
            note_if_truncated(&found);
            Ok(())
        }
        Command::Try { statement, samples, place } => try_on(statement, samples, place),
        Command::Tables(args) => print(args, "/api/tables", TABLE_COLUMNS),
        Command::PutTable { table, file } => {
            table.call("PUT", "tables", "", &read(file)?)?;
            say(format!("table {} is in place", table.name))
        }
        Command::DeleteTable(table) => table.call("DELETE", "tables", "", "").map(drop),
    }
}

fn try_on(statement: &Statement, samples: &Path, place: &Place) -> Result<()> {
    let samples = read(samples)?;
    let lines: Vec<_> = (1..).zip(samples.lines()).filter(|(_, line)| !line.is_empty()).collect();
    let messages = lines.iter().map(|(_, line)| {
        let (topic, payload) = line.split_once(' ').unwrap_or((line, ""));
        json!({ "topic": topic, "payload": payload })
    });
    let body = json!({ "sql": statement.read()?, "messages": messages.collect::<Value>() });
    let outcome = place.call("POST", "pipeline-trials", "", &body.to_string())?;
    for row in items(&outcome["rows"]) {
        console::list(format!("{} {}", cell(&row["to"]), cell(&row["payload"])))?;
    }
    for error in items(&outcome["errors"]) {
        let sample = error["message"].as_u64().and_then(|index| lines.get(index as usize));
        let place = sample.map_or("a row".into(), |(number, _)| format!("line {number}"));
        console::note(format!("{place}: {}", cell(&error["reason"])));
    }
    note_if_truncated(&outcome);
    Ok(())
}

fn print(VhostList { vhost, list }: &VhostList, path: &str, columns: &[Column]) -> Result<()> {
    list.print(&within(path, vhost.as_deref()), columns)
}

fn note_if_truncated(answer: &Value) {
    if answer["truncated"] == true {
        console::note("there are more than these");
    }
}

fn read(file: &Path) -> Result<String> {
    let text = match file == Path::new("-") {
        true => read_to_string(stdin()).context("cannot read standard input")?,
        false => read_text(file).map_err(Error::msg)?,
    };
    Ok(text.trim_start_matches('\u{feff}').into())
}

impl Statement {
    fn read(&self) -> Result<String> {
        self.file.as_deref().map_or_else(|| Ok(self.sql.clone().unwrap_or_default()), read)
    }
}

impl Named {
    fn call(&self, method: &str, kind: &str, rest: &str, body: &str) -> Result<Value> {
        self.place.call(method, kind, &(segment(&self.name) + rest), body)
    }
}
