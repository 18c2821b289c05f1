//! Checks logins. A hash takes tens of milliseconds and 19 MiB, so few run at once, on threads of
//! their own.

use std::sync::atomic::Ordering::Relaxed;

use argon2::password_hash::phc::PasswordHash;
use argon2::{Argon2, PasswordHasher, PasswordVerifier};

use super::Broker;
use crate::{Credentials, Identity, Peer, Refusal, RefusalKind};

pub(super) const CONCURRENT_HASHES: usize = 2;
const GUEST: &str = "guest";

fn hash(password: &[u8]) -> String {
    Argon2::default().hash_password(password).expect("the default parameters are valid").to_string()
}

/// Takes as long for an unknown user, so that the time does not tell who exists.
fn verify(password: &[u8], stored: Option<String>) -> bool {
    match stored.as_deref().map(PasswordHash::new) {
        Some(Ok(stored)) => Argon2::default().verify_password(password, &stored).is_ok(),
        _ => std::hint::black_box(hash(password)).is_empty(),
    }
}

impl Broker {
    /// Lets local clients in as `guest`, or with no login.
    pub fn admit_guests(&self) {
        self.0.admits_guests.store(true, Relaxed);
    }

    pub fn users(&self) -> Vec<String> {
        self.0.shared.with(|core| core.user_names())
    }

    /// A user who does not exist yet becomes an administrator. It is on disk when this returns.
    pub async fn set_password(&self, user: &str, password: &str) {
        let password = password.to_owned();
        let password_hash = self.hashing(move || hash(password.as_bytes())).await;
        self.0.shared.with(|core| core.set_password_hash(user, password_hash));
        self.sync().await;
    }

    pub async fn log_in(&self, credentials: Credentials, peer: Peer) -> Result<Identity, Refusal> {
        let is_local = peer.address.ip().to_canonical().is_loopback() && !peer.relayed;
        let admits_guest = is_local && self.0.admits_guests.load(Relaxed);
        let Credentials::Password { user, password } = credentials else {
            let refusal = || RefusalKind::BadLogin.because("a user name and a password are needed");
            return admits_guest.then_some(Identity::Anonymous).ok_or_else(refusal);
        };
        let stored = self.0.shared.with(|core| core.password_hash(&user));
        let is_guest =
            admits_guest && stored.is_none() && user == GUEST && password == GUEST.as_bytes();
        if is_guest || self.hashing(move || verify(&password, stored)).await {
            return Ok(Identity::User(user));
        }
        let user = user[..user.floor_char_boundary(64)].escape_debug();
        Err(RefusalKind::BadLogin.because(format!("wrong user name or password for '{user}'")))
    }

    async fn hashing<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let permit = self.0.hashing.clone().acquire_owned().await;
        let task = tokio::task::spawn_blocking(move || (work(), permit));
        task.await.expect("hashing does not panic").0
    }
}
