//! Tests of what needs no connection. The conversation is tested on the real binary.

mod against_rumqttc;
mod conversions;
mod mutations;
mod samples;

/// The seed is printed, and `TEST_SEED` repeats it.
fn seeded_rng() -> fastrand::Rng {
    let seed = std::env::var("TEST_SEED")
        .map_or_else(|_| fastrand::u64(..), |seed| seed.parse().expect("TEST_SEED is a number"));
    println!("TEST_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}
