//! Checks passwords with as few hashes as will do. One takes tens of milliseconds and 19 MiB, so few
//! run at once, on threads of their own, and a login that is dropped while it waits costs none.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use ring::hmac;
use ring::rand::SystemRandom;
use subtle::ConstantTimeEq;
use tokio::sync::{OwnedMutexGuard, Semaphore};

use super::guesses::{Guesses, source_of};
use super::hashes;

const CONCURRENT_HASHES: usize = 2;
/// Past this many lines, those in which nobody waits are dropped even if they saw guesses.
const MAX_LINES: usize = 1 << 16;

type LineKey = (String, Option<IpAddr>);

pub(in crate::service) struct Passwords {
    permits: Arc<Semaphore>,
    key: hmac::Key,
    fingerprints: RandomState,
    /// By user: a stored hash, and the keyed digest of the password that matched it.
    known: Arc<Mutex<HashMap<String, (String, hmac::Tag)>>>,
    /// Only stored users have lines.
    lines: Mutex<Lines>,
}

#[derive(Default)]
struct Lines {
    all: HashMap<LineKey, Arc<tokio::sync::Mutex<Guesses>>>,
    /// Empty lines are cleared away when there are this many in all.
    sweep_at: usize,
}

impl Default for Passwords {
    fn default() -> Self {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new());
        Self {
            permits: Arc::new(Semaphore::new(CONCURRENT_HASHES)),
            key: key.expect("the system has random numbers"),
            fingerprints: RandomState::new(),
            known: Arc::default(),
            lines: Mutex::default(),
        }
    }
}

impl Passwords {
    /// The user's first login with this password will need no hash.
    pub async fn hash(&self, user: &str, password: String) -> String {
        let digest = hmac::sign(&self.key, password.as_bytes());
        let hash = self.run(move || hashes::hash(password.as_bytes())).await;
        self.known.lock().insert(user.into(), (hash.clone(), digest));
        hash
    }

    pub fn forget(&self, user: &str) {
        self.known.lock().remove(user);
    }

    /// With no `address`, the password is not a guess: it was right before.
    pub(super) async fn verify(
        &self,
        user: &str,
        password: Vec<u8>,
        stored: String,
        address: Option<IpAddr>,
    ) -> bool {
        let (start, digest) = (Instant::now(), hmac::sign(&self.key, &password));
        // With the stored hash, since a wrong password may be the user's next one.
        let fingerprint = self.fingerprints.hash_one((&stored, digest.as_ref()));
        // Guesses from one address hold up a name by one hash, and a name the others by one.
        let mut guesses = None;
        if let Some(address) = address {
            let line = guesses.insert(self.wait_in((user.into(), Some(source_of(address)))).await);
            match line.check_at(fingerprint, start) {
                None => return false,
                Some(at) if at > Instant::now() => tokio::time::sleep_until(at.into()).await,
                Some(_) => {}
            }
        }
        let conclude = move |is_right: bool| {
            if let Some(mut guesses) = guesses.filter(|_| !is_right) {
                guesses.count(fingerprint, Instant::now());
            }
            is_right
        };
        if let Some(is_right) = self.recall(user, &stored, &digest) {
            return conclude(is_right);
        }
        let place = self.wait_in((user.into(), None)).await;
        if let Some(is_right) = self.recall(user, &stored, &digest) {
            return conclude(is_right);
        }
        let (known, user) = (self.known.clone(), user.to_owned());
        // It is remembered even if the client has given up, so that its next try gets in.
        self.run(move || {
            let is_right = hashes::verify(&password, &stored);
            if is_right {
                known.lock().insert(user, (stored, digest));
            }
            drop(place);
            conclude(is_right)
        })
        .await
    }

    /// Once the right password is known, a wrong one needs no hash either.
    fn recall(&self, user: &str, stored: &str, digest: &hmac::Tag) -> Option<bool> {
        let known = self.known.lock();
        let (_, right) = known.get(user).filter(|(hash, _)| hash == stored)?;
        Some(right.as_ref().ct_eq(digest.as_ref()).into())
    }

    async fn wait_in(&self, key: LineKey) -> OwnedMutexGuard<Guesses> {
        let line = {
            let mut lines = self.lines.lock();
            if lines.all.len() >= lines.sweep_at {
                let (now, has_room) = (Instant::now(), lines.all.len() < MAX_LINES);
                lines.all.retain(|_, line| {
                    Arc::strong_count(line) > 1
                        || has_room && line.try_lock().is_ok_and(|guesses| guesses.are_recent(now))
                });
                lines.sweep_at = 2 * lines.all.len() + 1;
            }
            lines.all.entry(key).or_default().clone()
        };
        line.lock_owned().await
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let permit = self.permits.clone().acquire_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work()
        });
        task.await.expect("hashing does not panic")
    }
}
