//! `kill -9` and power cuts, at random moments and in the middle of checkpoints.

use std::time::{Duration, Instant};
use std::{fs, thread};

use fastrand::Rng;
use rustix::process::Signal;
use troika_test_support::{Broker, DEADLINE, seeded_rng};

use crate::image::Image;
use crate::load::{Load, assert_sound};

const MAX_ROUND_MILLISECONDS: u64 = 400;
/// Folding a checkpoint into sled takes longer than this under the load here.
const MAX_APPLY_MICROSECONDS: u64 = 5_000;
const CHECK_EVERY_ROUNDS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Any,
    /// `checkpoint.new` is being written.
    BeforeCommit,
    /// It has just been renamed, and its changes are going into sled.
    AfterCommit,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes minutes"]
async fn two_hundred_kills_lose_nothing() {
    crash_again_and_again("kills", Broker::start(), 200, |broker| broker.kill()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes minutes, and needs root"]
async fn fifty_power_cuts_lose_nothing() {
    let image = Image::new(16 << 30);
    let broker = Broker::setup().in_directory(image.data_dir()).start();
    let (mut cuts, mut losses) = (0, 0);
    crash_again_and_again("power cuts", broker, 50, |broker| {
        cuts += 1;
        let unsynced = image.data_dir().with_file_name(format!("unsynced-{cuts}"));
        fs::write(&unsynced, "a control").unwrap();
        image.cut_power();
        broker.kill();
        image.restore_power();
        losses += usize::from(fs::read(unsynced).unwrap_or_default().is_empty());
    })
    .await;
    println!("{losses} of the cuts lost a file that the test had not synced");
    assert!(losses > 0, "these cuts lose nothing, so they prove nothing");
}

async fn crash_again_and_again(
    what: &str,
    mut broker: Broker,
    rounds: usize,
    mut crash: impl FnMut(&mut Broker),
) {
    use Moment::{AfterCommit, Any, BeforeCommit};
    let mut rng = seeded_rng();
    let mut load = Load::create(&broker).await;
    let moments = [Any, BeforeCommit, Any, AfterCommit, Any].into_iter().cycle().take(rounds);
    for (round, moment) in (1..).zip(moments.clone()) {
        load.start(&broker, &mut rng).await;
        tokio::task::block_in_place(|| {
            wait_for(moment, &mut broker, &mut rng);
            crash(&mut broker);
        });
        load.join().await;
        if round % CHECK_EVERY_ROUNDS == 0 {
            assert_sound(&broker);
            println!("{round} {what} so far");
        }
        if rng.u8(..4) == 0 {
            broker.kill_while_starting(Duration::from_millis(rng.u64(..50)));
        }
        broker.restart();
    }
    load.verify(&broker).await;
    assert!(broker.terminate().success());
    assert_sound(&broker);
    let in_checkpoints = moments.filter(|&moment| moment != Any).count();
    println!(
        "{rounds} {what}, {in_checkpoints} aimed at checkpoints: {load} acknowledged and kept"
    );
}

/// At a moment in a checkpoint the broker is frozen, since a cut takes longer than the moment lasts.
fn wait_for(moment: Moment, broker: &mut Broker, rng: &mut Rng) {
    let file = broker.data_dir().join("checkpoint.new");
    match moment {
        Moment::Any => thread::sleep(Duration::from_millis(rng.u64(..MAX_ROUND_MILLISECONDS))),
        Moment::BeforeCommit => loop {
            poll_until("a checkpoint", || file.exists());
            freeze(broker);
            if file.exists() {
                break;
            }
            broker.signal(Signal::CONT);
        },
        Moment::AfterCommit => {
            poll_until("a checkpoint", || file.exists());
            poll_until("its commit", || !file.exists());
            thread::sleep(Duration::from_micros(rng.u64(..MAX_APPLY_MICROSECONDS)));
            freeze(broker);
        }
    }
}

fn freeze(broker: &mut Broker) {
    broker.signal(Signal::STOP);
    poll_until("every thread to stop", || {
        fs::read_dir(format!("/proc/{}/task", broker.id())).unwrap().all(|task| {
            let status = fs::read_to_string(task.unwrap().path().join("status"));
            status.is_ok_and(|status| status.contains("State:\tT"))
        })
    });
}

fn poll_until(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < DEADLINE, "timed out waiting for {what}");
        thread::sleep(Duration::from_micros(100));
    }
}
