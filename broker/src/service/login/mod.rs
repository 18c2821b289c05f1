//! Tells who a client is: by its certificate, a token, a password, or for lack of any.

mod failures;
mod guesses;
mod hashes;
mod passwords;
mod signatures;
mod tokens;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

pub(super) use hashes::check_hash;
use parking_lot::Mutex;
pub use tokens::TokenKeys;

use self::failures::{Failures, MAX_DELAY};
use self::passwords::Passwords;
use super::Broker;
use crate::{Credentials, Identity, Peer, Refusal, RefusalKind};

/// Of a user name in a refusal.
const SHOWN_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct Logins {
    admits_guests: AtomicBool,
    pub passwords: Passwords,
    token_keys: Mutex<Arc<TokenKeys>>,
    failures: Failures,
}

fn shown(name: &str) -> std::str::EscapeDebug<'_> {
    name[..name.floor_char_boundary(SHOWN_BYTES)].escape_debug()
}

fn wrong_password(name: &str) -> String {
    format!("wrong user name or password for '{}'", shown(name))
}

impl Broker {
    /// Lets local clients in as `guest`, or with no login.
    pub fn admit_guests(&self) {
        self.0.logins.admits_guests.store(true, Relaxed);
    }

    /// Replaces the keys that tokens are checked with.
    pub fn trust_tokens(&self, keys: TokenKeys) {
        *self.0.logins.token_keys.lock() = Arc::new(keys);
    }

    /// A refusal comes late, and later after many. Dropping the future gives up its place in line.
    pub async fn log_in(&self, credentials: Credentials, peer: Peer) -> Result<Identity, Refusal> {
        self.identify(credentials, peer, true).await
    }

    /// For credentials that the broker accepted and kept itself, so that no guesser can slow them.
    pub async fn log_in_again(
        &self,
        credentials: Credentials,
        peer: Peer,
    ) -> Result<Identity, Refusal> {
        self.identify(credentials, peer, false).await
    }

    async fn identify(
        &self,
        credentials: Credentials,
        peer: Peer,
        may_be_guess: bool,
    ) -> Result<Identity, Refusal> {
        if let Some(name) = &peer.certificate_name {
            if !self.0.shared.with(|core| core.access.directory.knows_certified(name)) {
                let text = format!("the certificate names '{}', who is no user", shown(name));
                return Err(RefusalKind::BadLogin.because(text));
            }
            return Ok(Identity::Certified(name.to_string()));
        }
        let Credentials::Password { user, password } = credentials else {
            let identity = self.anonymous_user(&peer);
            let identity = identity.or(self.admits_guest(&peer).then_some(Identity::Anonymous));
            return identity
                .ok_or_else(|| self.refuse_guest("a user name and a password are needed"));
        };
        let start = Instant::now();
        // There is nothing to guess about this one, so its refusal need not wait.
        if user == Identity::GUEST && password == user.as_bytes() && self.user(&user).is_none() {
            let identity = self.admits_guest(&peer).then_some(Identity::Guest);
            let identity = identity.or_else(|| self.anonymous_user(&peer));
            return identity.ok_or_else(|| self.refuse_guest(&wrong_password(&user)));
        }
        let mut cause = match self.check_password(&user, password, &peer, may_be_guess).await {
            Ok(identity) => return Ok(identity),
            Err(cause) => cause,
        };
        let delay = self.0.logins.failures.count(&user, peer.address.ip(), Instant::now());
        // For any name, or it would tell which exist.
        if delay == MAX_DELAY {
            cause.push_str(", or too many wrong passwords were just tried");
        }
        tokio::time::sleep_until((start + delay).into()).await;
        Err(RefusalKind::BadLogin.because(cause))
    }

    async fn check_password(
        &self,
        name: &str,
        password: Vec<u8>,
        peer: &Peer,
        may_be_guess: bool,
    ) -> Result<Identity, String> {
        let (logins, settings) = (&self.0.logins, self.settings());
        if settings.jwt.is_on() && tokens::is_token(&password) {
            let keys = logins.token_keys.lock().clone();
            let token = keys.verify(&password, settings);
            let token = token.map_err(|cause| format!("the token is refused: {cause}"))?;
            return Ok(Identity::Token(Box::new(token)));
        }
        let identity = match self.user(name).map(|user| user.password_hash) {
            Some(Some(stored)) => {
                let address = may_be_guess.then(|| peer.address.ip());
                let is_right = logins.passwords.verify(name, password, stored, address);
                is_right.await.then(|| Identity::User(name.into()))
            }
            Some(None) => None,
            None => self.anonymous_user(peer),
        };
        identity.ok_or_else(|| wrong_password(name))
    }

    fn admits_guest(&self, peer: &Peer) -> bool {
        let is_local = peer.address.ip().to_canonical().is_loopback() && !peer.relayed;
        is_local && self.0.logins.admits_guests.load(Relaxed)
    }

    fn refuse_guest(&self, cause: &str) -> Refusal {
        let exception = match self.0.logins.admits_guests.load(Relaxed) {
            true => {
                ": no guest may come through a proxy, or from a page of another origin \
                     (listen.guest_origins)"
            }
            false => "",
        };
        RefusalKind::BadLogin.because(format!("{cause}{exception}"))
    }

    fn anonymous_user(&self, peer: &Peer) -> Option<Identity> {
        Some(Identity::User(self.user(peer.anonymous_user.as_deref()?)?.name))
    }
}
