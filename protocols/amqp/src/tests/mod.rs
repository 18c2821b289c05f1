//! The hand-sliced parts of the wire, held against amq-protocol on random and on damaged input.
//!
//! `TEST_SEED` repeats a run, and `MUTATION_ROUNDS` makes it longer.

mod conversions;
mod mutations;
mod samples;

fn seeded_rng() -> fastrand::Rng {
    let seed = std::env::var("TEST_SEED").map_or(fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("TEST_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}
