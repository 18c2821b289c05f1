//! MQTT 3.1, 3.1.1 and 5.0 against the real binary, packet by packet.
//!
//! A test cites the clauses that it checks, numbered as in 5.0 unless it says otherwise.

mod aliases;
mod connecting;
mod crossings;
mod delays;
mod exactly_once;
mod expiry;
mod fleets;
mod flow;
mod framing;
mod holds;
mod properties;
mod qos;
mod retained;
mod runs;
mod sessions;
mod sharing;
mod subscribing;
mod sys;
mod violations;
mod wills;

use std::thread;
use std::time::Duration;

use troika_test_support::Broker;
use troika_test_support::mqtt_raw::Version;

/// Runs `test` once for each version, side by side, each with a broker of its own.
fn each_version(test: impl Fn(Version, &mut Broker) + Sync) {
    each_version_with("", test);
}

fn each_version_with(settings: &str, test: impl Fn(Version, &mut Broker) + Sync) {
    let test = &test;
    thread::scope(|scope| {
        for version in Version::ALL {
            let run = move || test(version, &mut broker_with(settings));
            thread::Builder::new().name(format!("{version:?}")).spawn_scoped(scope, run).unwrap();
        }
    });
}

fn broker_with(settings: &str) -> Broker {
    Broker::setup().settings(settings).start()
}

/// Only for a test whose subject is that time has passed.
fn let_pass(milliseconds: u64) {
    thread::sleep(Duration::from_millis(milliseconds));
}
