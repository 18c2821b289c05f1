//! The core and storage on a faulty disk, driven from a seed and checked against what clients know.
//!
//! Clients, the journal, the index and the clock take steps in a random order. A client takes a
//! turn only if it has something to say or was woken, so a lost wake-up shows as a lost message.
//!
//! `TROIKA_SIMULATION_CRASHES` sets how long it runs, and `TROIKA_SIMULATION_SEED` where it starts.

mod client;
mod ledger;
mod publishers;
mod readers;
mod registers;
mod server;
mod subscribers;

use std::panic::catch_unwind;

use fastrand::Rng;
use troika_storage::simulated::SimulatedDisk;

use self::client::Client;
use self::ledger::Ledger;
use self::server::Server;
use super::RecoveryError;

const CRASHES_PER_SEED: u64 = 10;
/// More than any message is delayed for or rests.
const DRAIN_MS: u64 = 5_000;

struct Simulation {
    random: Rng,
    disk: SimulatedDisk,
    server: Server,
    clients: Vec<Client>,
    ledger: Ledger,
    skips_sync: bool,
}

impl Simulation {
    fn run(seed: u64, skips_sync: bool) {
        let (disk, ledger) = (SimulatedDisk::new(seed), Ledger::default());
        let server = Server::start(&disk, ledger.now).expect("the disk is sound");
        let clients =
            subscribers::all().into_iter().chain(readers::all()).map(Client::new).collect();
        let mut this =
            Self { random: Rng::with_seed(seed), disk, server, clients, ledger, skips_sync: false };
        this.settle();
        this.skips_sync = skips_sync;
        this.clients.extend(publishers::all().into_iter().chain(registers::all()).map(Client::new));
        for _ in 0..CRASHES_PER_SEED {
            this.live();
            this.crash();
        }

        this.disk.set_free_bytes(None);
        this.ledger.is_draining = true;
        this.settle();
        this.ledger.check_complete();
        assert_eq!(this.server.core.store.resident_bytes, 0, "memory is accounted for");
        this.disk.kill();
        let lanes = this.server.restart(&this.disk, this.ledger.now).expect("the disk is sound");
        assert!(
            lanes <= 2,
            "only retained values and the log are left, yet {lanes} lanes hold entries"
        );
    }

    fn plan_fault(&mut self) {
        match self.random.u8(..6) {
            0 | 1 => self.disk.fail_after(self.random.u64(..400)),
            2 => self.disk.fail_sync_after(self.random.u64(..60)),
            _ => {}
        }
    }

    /// Runs until a fault strikes or the time is up.
    fn live(&mut self) {
        self.plan_fault();
        // Each life has its own balance, so that some build backlogs and some starve a thread.
        let weights: Vec<u32> =
            (0..self.clients.len() + 3).map(|_| self.random.u32(..6).pow(2) + 1).collect();
        let weights: Vec<usize> = weights
            .iter()
            .enumerate()
            .flat_map(|(who, &weight)| {
                std::iter::repeat_n(who, (weight * if who < 2 { 4 } else { 1 }) as usize)
            })
            .collect();
        for _ in 0..self.random.usize(20..1_500) {
            let result = match weights[self.random.usize(..weights.len())] {
                0 => self.server.step_journal(self.skips_sync),
                1 => self.server.step_index(self.ledger.now),
                2 => {
                    self.step_machine();
                    Ok(true)
                }
                who => {
                    self.clients[who - 3].act(
                        &mut self.server.core,
                        &mut self.ledger,
                        &mut self.random,
                    );
                    Ok(true)
                }
            };
            if let Err(error) = result {
                return assert!(self.disk.has_failed(), "storage failed on a sound disk: {error}");
            }
            self.pass_on_wakes();
        }
    }

    fn step_machine(&mut self) {
        match self.random.u8(..40) {
            0 => self.disk.set_free_bytes(Some(self.random.u64(..40_000))),
            1..4 => self.disk.set_free_bytes(None),
            _ => {}
        }
        self.ledger.now += self.random.u64(..120);
        self.server.tick(&self.disk, self.ledger.now);
    }

    fn pass_on_wakes(&mut self) {
        for key in self.server.core.connections.woken.drain(..) {
            self.clients.iter_mut().for_each(|client| client.wake_if(key));
        }
    }

    /// Recovery itself may be cut short, any number of times.
    fn crash(&mut self) {
        loop {
            if self.random.u8(..4) == 0 {
                self.disk.kill()
            } else {
                self.disk.crash()
            }
            if self.random.u8(..4) == 0 {
                self.disk.fail_after(self.random.u64(..60));
            }
            self.ledger.now += self.random.u64(..500);
            match self.server.restart(&self.disk, self.ledger.now) {
                Ok(_) if !self.disk.has_failed() => break,
                Ok(_) => {}
                Err(_) if self.disk.has_failed() => {}
                Err(RecoveryError::Storage(error)) if error.is_no_space() => {
                    self.disk.set_free_bytes(None)
                }
                Err(error) => panic!("recovery failed on a sound disk: {error}"),
            }
        }
        self.disk.fail_after(u64::MAX);
        self.clients.iter_mut().for_each(|client| client.after_crash(&self.server.core));
    }

    /// Runs with no fault until nobody has anything left to do.
    fn settle(&mut self) {
        let mut quiet_since = self.ledger.now;
        for _ in 0..1_000_000 {
            let mut is_busy = self.server.step_journal(self.skips_sync).expect("the disk is sound");
            is_busy |= self.server.step_index(self.ledger.now).expect("the disk is sound");
            for index in 0..self.clients.len() {
                self.pass_on_wakes();
                is_busy |= self.clients[index].finish(
                    &mut self.server.core,
                    &mut self.ledger,
                    &mut self.random,
                );
            }
            if is_busy || !self.server.core.connections.woken.is_empty() {
                quiet_since = self.ledger.now;
            } else if self.ledger.now > quiet_since + DRAIN_MS {
                return;
            } else {
                self.ledger.now += 250;
            }
            self.server.tick(&self.disk, self.ledger.now);
        }
        panic!("the broker never comes to rest");
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

#[test]
fn nothing_acknowledged_is_lost_doubled_or_reordered() {
    let first = setting("TROIKA_SIMULATION_SEED", 0);
    for seed in first..first + setting("TROIKA_SIMULATION_CRASHES", 500).div_ceil(CRASHES_PER_SEED)
    {
        assert!(catch_unwind(|| Simulation::run(seed, false)).is_ok(), "seed {seed} fails");
    }
}

#[test]
fn a_missing_sync_is_noticed() {
    let failures = (0..10).filter(|&seed| catch_unwind(|| Simulation::run(seed, true)).is_err());
    assert!(failures.count() >= 8);
}
