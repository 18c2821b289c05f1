//! The parts of `troika users` that go through the HTTP API.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::api::{Api, List, Place, rows, segment};
use super::users::NewPassword;
use crate::console::say;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the users (the default)
    List(List),
    /// Create a user, who has no rights until it is given some
    Add {
        /// The user's name
        user: String,
        /// administrator, monitoring, policymaker, management, or a group; may be repeated
        #[arg(long = "tag", value_name = "TAG")]
        tags: Vec<String>,
        #[command(flatten)]
        password: NewPassword,
        #[command(flatten)]
        api: Api,
    },
    /// Set which queues and exchanges a user may use; what is not given is denied
    #[command(group(clap::ArgGroup::new("rights").required(true).multiple(true)))]
    Permit {
        /// The user's name
        user: String,
        /// Those that it may declare and delete
        #[arg(long, value_name = "REGEX", group = "rights")]
        configure: Option<String>,
        /// Those that it may publish to
        #[arg(long, value_name = "REGEX", group = "rights")]
        write: Option<String>,
        /// Those that it may consume and bind from
        #[arg(long, value_name = "REGEX", group = "rights")]
        read: Option<String>,
        #[command(flatten)]
        place: Place,
    },
    /// Set a user's topic rules: MQTT filters, which may hold {username} and {client_id}
    #[command(group(clap::ArgGroup::new("rules").required(true).multiple(true)))]
    Topics {
        /// The user's name
        user: String,
        /// Allow publishing; each of these may be repeated
        #[arg(long, value_name = "FILTER", group = "rules")]
        publish: Vec<String>,
        /// Allow subscribing
        #[arg(long, value_name = "FILTER", group = "rules")]
        subscribe: Vec<String>,
        /// Forbid both
        #[arg(long, value_name = "FILTER", group = "rules")]
        deny: Vec<String>,
        #[command(flatten)]
        place: Place,
    },
    /// Delete a user, with its connections and sessions
    Remove {
        /// The user's name
        user: String,
        #[command(flatten)]
        api: Api,
    },
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::List(list) => list.print("/api/users", &[("NAME", "/name"), ("TAGS", "/tags")]),
        Command::Add { user, tags, password, api } => {
            let http = api.connect()?;
            let is_new = rows(&http, "/api/users")?.iter().all(|other| other["name"] != *user);
            ensure!(is_new, "there is a user {user:?} already");
            password.give(&user, |password| {
                let body = json!({ "password": password, "tags": tags }).to_string();
                http.call("PUT", &user_path(&user), body.as_bytes()).map(drop)
            })
        }
        Command::Permit { user, configure, write, read, place } => {
            let rights = [("configure", configure), ("write", write), ("read", read)];
            let body =
                Value::from_iter(rights.map(|(verb, regex)| (verb, regex.unwrap_or_default())));
            grant(&place, "permissions", &user, &body)
        }
        Command::Topics { user, publish, subscribe, deny, place } => {
            let body = json!({
                "publish": publish, "subscribe": subscribe,
                "deny_publish": deny, "deny_subscribe": deny,
            });
            grant(&place, "topic-rules", &user, &body)
        }
        Command::Remove { user, api } => {
            api.connect()?.call("DELETE", &user_path(&user), &[])?;
            say(format!("removed {user:?}"))
        }
    }
}

fn user_path(user: &str) -> String {
    format!("/api/users{}", segment(user))
}

fn grant(place: &Place, kind: &str, user: &str, body: &Value) -> Result<()> {
    place.call("PUT", kind, &segment(user), &body.to_string())?;
    say(format!("set the {} of {user:?} in vhost {:?}", kind.replace('-', " "), place.vhost))
}
