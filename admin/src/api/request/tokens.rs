//! What a browser keeps in place of a password. A token stands for the login that it was given for,
//! which is checked again at each use, so it ends when that login would fail.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const IDLE_LIFE: Duration = Duration::from_secs(8 * 60 * 60);
const TOKENS_PER_USER: usize = 32;

#[derive(Clone)]
pub(crate) struct Login {
    pub user: String,
    pub password: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Tokens(Mutex<HashMap<String, (Login, Instant)>>);

impl Tokens {
    pub fn issue(&self, login: Login) -> Result<String, getrandom::Error> {
        let token = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        let mut all = self.0.lock();
        all.retain(|_, (_, used_at)| used_at.elapsed() < IDLE_LIFE);
        let own = || all.iter().filter(|(_, (other, _))| other.user == login.user);
        let oldest = own().min_by_key(|(_, (_, used_at))| *used_at).map(|(token, _)| token.clone());
        if let Some(oldest) = oldest.filter(|_| own().count() >= TOKENS_PER_USER) {
            all.remove(&oldest);
        }
        all.insert(token.clone(), (login, Instant::now()));
        Ok(token)
    }

    pub fn redeem(&self, token: &str) -> Option<Login> {
        let mut all = self.0.lock();
        let (login, used_at) = all.get_mut(token).filter(|(_, time)| time.elapsed() < IDLE_LIFE)?;
        *used_at = Instant::now();
        Some(login.clone())
    }

    pub fn revoke(&self, token: &str) {
        self.0.lock().remove(token);
    }
}
