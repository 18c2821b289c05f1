//! The same random operations on Troika and on RabbitMQ must be seen to do the same.
//!
//! `docs/amqp.md` says how to run it, and lists the differences that it steps around.

mod observer;
pub mod operations;
mod state;

use std::time::{Duration, Instant};

use troika_test_support::{Broker, seeded_rng};

use self::observer::Observer;

const STEPS_IN_A_SEQUENCE: usize = 250;
/// RabbitMQ's queues work on after their channel has answered.
const PATIENCE: Duration = Duration::from_secs(1);

#[test]
#[ignore = "needs a RabbitMQ at RABBITMQ_ADDRESS"]
fn random_operations_do_what_they_do_on_rabbitmq() {
    let rabbitmq = std::env::var("RABBITMQ_ADDRESS").expect("RABBITMQ_ADDRESS").parse().unwrap();
    let sequences = std::env::var("SEQUENCES").map_or(20, |text| text.parse().unwrap());
    let broker = Broker::start();
    let mut seed = seeded_rng().get_seed();
    for _ in 0..sequences {
        compare([broker.amqp(), rabbitmq].map(Observer::connect), seed);
        seed = seed.wrapping_add(1);
    }
}

fn compare([mut ours, mut theirs]: [Observer; 2], seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut history = String::new();
    for _ in 0..STEPS_IN_A_SEQUENCE {
        let operation = loop {
            let state = &ours.state;
            let number = rng.choice(&state.channel.held).map_or(0, |&(number, _)| number);
            let operation = operations::random(&mut rng, number);
            // An error ends all that the channel holds, so too many would keep every state shallow.
            let is_wanted = !state.would_fail(&operation.method) || rng.u8(..8) == 0;
            if is_wanted && state.is_comparable(&operation.method) {
                break operation;
            }
        };
        history += &format!("{:?} with {:?}\n", operation.method, operation.content);
        ours.apply(&operation);
        theirs.apply(&operation);
        let start = Instant::now();
        loop {
            ours.look();
            theirs.look();
            if ours.seen == theirs.seen {
                break;
            }
            let (troika, rabbitmq) = (&ours.seen, &theirs.seen);
            assert!(
                start.elapsed() < PATIENCE,
                "{history}\nTEST_SEED={seed}\nTroika:   {troika:?}\nRabbitMQ: {rabbitmq:?}"
            );
        }
        history += &format!("    {:?}\n", ours.seen);
        ours.end_step();
        theirs.end_step();
    }
}
