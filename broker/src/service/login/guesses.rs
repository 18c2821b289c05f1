//! Limits how fast one address can try passwords for one name.
//!
//! A guesser need not wait for a refusal: that no welcome comes tells it enough. So here the check
//! itself waits. Only a new wrong password counts, so a device that keeps sending an old one holds
//! up nobody, and neither does a guesser at another address or of another name.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv6Addr};
use std::time::Instant;

use super::failures::{FORGET_AFTER, FREE_FAILURES, MAX_DELAY, delay_after};

/// Wrong passwords that are known again, and so cost nothing to refuse.
const REMEMBERED: usize = 16;

/// One machine can have a whole IPv6 network.
pub(super) fn source_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[derive(Default)]
pub(super) struct Guesses {
    /// Fingerprints of the latest.
    wrong: VecDeque<u64>,
    count: u32,
    last: Option<Instant>,
}

impl Guesses {
    /// When a password that came at `start` may be checked. `None` refuses it unchecked: it is known
    /// to be wrong, or so many are ahead of it that its refusal would be due first.
    pub fn check_at(&self, fingerprint: u64, start: Instant) -> Option<Instant> {
        let last = self.last.filter(|_| self.count > FREE_FAILURES);
        let at = last.map_or(start, |last| last + delay_after(self.count));
        (at <= start + MAX_DELAY && !self.wrong.contains(&fingerprint)).then_some(at)
    }

    pub fn count(&mut self, fingerprint: u64, now: Instant) {
        self.count = if self.are_recent(now) { self.count.saturating_add(1) } else { 1 };
        self.last = Some(now);
        self.wrong.truncate(REMEMBERED - 1);
        self.wrong.push_front(fingerprint);
    }

    pub fn are_recent(&self, now: Instant) -> bool {
        self.last.is_some_and(|last| now - last <= FORGET_AFTER)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_flood_gets_one_check_in_five_seconds() {
        let (begin, mut guesses) = (Instant::now(), Guesses::default());
        let mut checked = 0;
        for guess in 0..600_000 {
            if let Some(at) = guesses.check_at(guess, begin + Duration::from_millis(guess)) {
                guesses.count(guess, at.max(begin + Duration::from_millis(guess)));
                checked += 1;
            }
        }
        assert!((120..=130).contains(&checked), "{checked}");
    }

    #[test]
    fn a_wrong_password_counts_once() {
        let (now, mut guesses) = (Instant::now(), Guesses::default());
        guesses.count(7, now);
        assert_eq!([7, 8].map(|password| guesses.check_at(password, now)), [None, Some(now)]);
    }

    #[test]
    fn a_network_of_ipv6_is_one_source_and_mapped_addresses_are_not() {
        let source = |text: &str| source_of(text.parse().unwrap());
        assert_eq!(source("2001:db8::1"), source("2001:db8::ffff:2"));
        assert_ne!(source("2001:db8::1"), source("2001:db8:0:1::1"));
        assert_ne!(source("::ffff:192.0.2.1"), source("::ffff:192.0.2.2"));
    }
}
