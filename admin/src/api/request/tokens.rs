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

struct Issued {
    /// Whom the login proved. With a JWT as its password, the login's own name can be anyone's.
    owner: String,
    login: Login,
    used_at: Instant,
}

impl Issued {
    fn is_live(&self) -> bool {
        self.used_at.elapsed() < IDLE_LIFE
    }
}

#[derive(Default)]
pub(crate) struct Tokens(Mutex<HashMap<String, Issued>>);

impl Tokens {
    pub fn issue(&self, owner: &str, login: Login) -> Result<String, getrandom::Error> {
        let token = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        let mut all = self.0.lock();
        all.retain(|_, issued| issued.is_live());
        let own = || all.iter().filter(|(_, issued)| issued.owner == owner);
        let oldest = own().min_by_key(|(_, issued)| issued.used_at).map(|(token, _)| token.clone());
        if let Some(oldest) = oldest.filter(|_| own().count() >= TOKENS_PER_USER) {
            all.remove(&oldest);
        }
        all.insert(token.clone(), Issued { owner: owner.into(), login, used_at: Instant::now() });
        Ok(token)
    }

    pub fn redeem(&self, token: &str) -> Option<Login> {
        let mut all = self.0.lock();
        let issued = all.get_mut(token).filter(|issued| issued.is_live())?;
        issued.used_at = Instant::now();
        Some(issued.login.clone())
    }

    pub fn revoke(&self, token: &str) {
        self.0.lock().remove(token);
    }
}
