//! Who may log in. Each start decides it afresh, so an exposed port never inherits guests.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use tracing::{info, warn};
use troika_broker::{ADMINISTRATOR, Broker, Change, Password, UserLimits};

use crate::console::say;

pub const FIRST_USER: &str = "admin";

/// Admits guests, or else sees that there is a user.
pub async fn prepare(broker: &Broker, is_on_loopback: bool) -> Result<()> {
    let settings = broker.settings();
    let declared: HashSet<_> = settings.users.iter().map(|user| &user.name).collect();
    let users = broker.users().into_iter();
    let users = users.filter(|user| user.password_hash.is_some() && !declared.contains(&user.name));
    let users: Vec<_> = users.map(|user| user.name).collect();
    match settings.default_user.as_ref().zip(settings.default_pass.as_ref()) {
        Some((user, _)) if declared.contains(user) => {
            bail!("default_user {user:?} is in [[users]] too: give it in one place")
        }
        Some((user, password)) if users.is_empty() => {
            create_administrator(broker, user, password).await?;
            info!("created the administrator {user:?}");
        }
        Some((user, _)) if !users.contains(user) => warn!(
            "default_user {user:?} was not created, since there are users already; \
             `troika users reset-password` can create it"
        ),
        None if !declared.is_empty() => {}
        None if is_on_loopback => {
            broker.admit_guests();
            info!("every listener is on loopback, so guest/guest and no login are admitted");
        }
        None if users.is_empty() => {
            let password = random_password()?;
            // Shown first: after a crash in between, the next start makes another.
            say(format!(
                "creating the administrator {FIRST_USER:?}; shown only once, its password is {password}"
            ))?;
            create_administrator(broker, FIRST_USER, &password).await?;
        }
        _ => {}
    }
    for user in settings.listen.anonymous_user.values().filter(|user| broker.user(user).is_none()) {
        warn!("listen.anonymous_user names {user:?}, and admits nobody until there is such a user");
    }
    Ok(())
}

/// The name may be that of a user who was withdrawn from the settings, and so has no tag.
async fn create_administrator(broker: &Broker, name: &str, password: &str) -> Result<()> {
    let (tags, password) = (vec![ADMINISTRATOR.into()], Password::Plain(password.into()));
    let user = Change::PutUser { name: name.into(), tags, password, limits: UserLimits::default() };
    Ok(broker.apply(vec![user]).await?)
}

/// 128 bits, in characters that need no quoting in a URL or a shell.
pub fn random_password() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).context("cannot make a password")?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
