//! The parts of `troika users` that go through the HTTP API.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use troika_clients::remote::encode;

use super::inspect::list;
use super::remote::Api;
use super::users::NewPassword;
use crate::console::say;
use crate::table;

#[derive(clap::Args)]
pub struct ListArgs {
    /// Print all that the API says of each
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    api: Api,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the users (the default)
    List(ListArgs),
    /// Create a user, who has no rights until it is given some
    Add {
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
        user: String,
        #[arg(long, default_value = "/")]
        vhost: String,
        /// Declare and delete
        #[arg(long, value_name = "REGEX", group = "rights")]
        configure: Option<String>,
        /// Publish to
        #[arg(long, value_name = "REGEX", group = "rights")]
        write: Option<String>,
        /// Consume and bind from
        #[arg(long, value_name = "REGEX", group = "rights")]
        read: Option<String>,
        #[command(flatten)]
        api: Api,
    },
    /// Set a user's topic rules: MQTT filters, which may hold {username} and {client_id}
    #[command(group(clap::ArgGroup::new("rules").required(true).multiple(true)))]
    Topics {
        user: String,
        #[arg(long, default_value = "/")]
        vhost: String,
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
        api: Api,
    },
    /// Delete a user, with its connections and sessions
    Remove {
        user: String,
        #[command(flatten)]
        api: Api,
    },
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::List(ListArgs { json, api }) => {
            let users = list(&api.connect()?, "/api/users")?;
            table::print(&users, &[("NAME", "/name"), ("TAGS", "/tags")], json)
        }
        Command::Add { user, tags, password, api } => {
            let http = api.connect()?;
            let is_new = list(&http, "/api/users")?.iter().all(|other| other["name"] != *user);
            ensure!(is_new, "there is a user {user:?} already");
            password.give(&user, |password| {
                let body = json!({ "password": password, "tags": tags }).to_string();
                http.call("PUT", &format!("/api/users/{}", encode(&user)), body.as_bytes())
                    .map(drop)
            })
        }
        Command::Permit { user, vhost, configure, write, read, api } => {
            let rights = [("configure", configure), ("write", write), ("read", read)];
            let body =
                Value::from_iter(rights.map(|(verb, regex)| (verb, regex.unwrap_or_default())));
            grant(&api, "permissions", &user, &vhost, &body)
        }
        Command::Topics { user, vhost, publish, subscribe, deny, api } => {
            let body = json!({
                "publish": publish, "subscribe": subscribe,
                "deny_publish": deny, "deny_subscribe": deny,
            });
            grant(&api, "topic-rules", &user, &vhost, &body)
        }
        Command::Remove { user, api } => {
            api.connect()?.call("DELETE", &format!("/api/users/{}", encode(&user)), &[])?;
            say(format!("removed {user:?}"))
        }
    }
}

fn grant(api: &Api, kind: &str, user: &str, vhost: &str, body: &Value) -> Result<()> {
    let path = format!("/api/{kind}/{}/{}", encode(vhost), encode(user));
    api.connect()?.call("PUT", &path, body.to_string().as_bytes())?;
    say(format!("set the {} of {user:?} in vhost {vhost:?}", kind.replace('-', " ")))
}
