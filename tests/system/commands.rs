//! `troika backup`, `check`, `repair` and `bench`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use troika_test_support::{Broker, Flow, Process, Via, eventually, stomp, troika};

/// Whether it succeeded, and what it printed.
fn run(subcommand: &str, data_dir: &Path, destination: Option<&Path>) -> (bool, String) {
    let mut command = troika();
    command.arg(subcommand).arg("--data-dir").arg(data_dir).args(destination);
    let mut process = Process::spawn(command);
    (process.wait().success(), process.log())
}

fn files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path));
        } else if path.is_file() {
            found.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    found
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_backup_under_load_holds_all_that_was_acknowledged_before_it() {
    let scratch = tempfile::tempdir().unwrap();
    // Far too long for a socket address.
    let data_dir = scratch.path().join("deep".repeat(40));
    let broker = Broker::setup().in_directory(&data_dir).start();
    let mode = data_dir.join("control.sock").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    let before = Flow::create(&broker, Via::MqttQos2, Via::MqttQos2, 1_000).await;
    let during = Flow::create(&broker, Via::Stomp, Via::Amqp, 100).await;
    before.publish(&broker, 500).await.unwrap().unwrap();
    let _load = (during.publish(&broker, u64::MAX), during.consume(&broker, u64::MAX));
    eventually("load", async || during.consumed() > 0).await;

    let copy = scratch.path().join("copy");
    let (succeeded, output) = run("backup", &data_dir, Some(&copy));
    assert!(succeeded, "{output}");
    let (succeeded, output) = run("backup", &data_dir, Some(&copy));
    assert!(!succeeded && output.contains("copy"), "{output}");
    drop(broker);

    let (succeeded, output) = run("check", &copy, None);
    assert!(succeeded, "{output}");
    before.verify(&Broker::setup().in_directory(copy).start()).await;
}

#[test]
fn backup_needs_a_running_broker_and_check_a_stopped_one() {
    let mut broker = Broker::start();
    let (succeeded, output) = run("check", &broker.data_dir(), None);
    assert!(!succeeded && output.lines().count() == 1, "{output}");

    broker.kill();
    let copy = broker.data_dir().with_file_name("copy");
    let (succeeded, output) = run("backup", &broker.data_dir(), Some(&copy));
    assert!(!succeeded && output.contains("no broker serves"), "{output}");
    let (succeeded, output) = run("check", &broker.data_dir(), None);
    assert!(succeeded, "{output}");
}

/// Flips a bit this far before "the victim", and returns in which file.
fn damage_the_victim(data_dir: &Path, distance: usize) -> PathBuf {
    let (file, mut bytes, offset) = files(data_dir)
        .into_iter()
        .find_map(|(file, bytes)| {
            let offset = memchr::memmem::find(&bytes, b"the victim")?;
            Some((file, bytes, offset))
        })
        .unwrap();
    bytes[offset - distance] ^= 1;
    fs::write(&file, bytes).unwrap();
    file
}

#[tokio::test]
async fn a_repair_that_lost_journal_says_what_goes_with_it_and_serves_the_rest() {
    /// From the body of a batch's first message back into the batch's header.
    const TO_THE_HEADER: usize = 50;
    let broker = Broker::start();
    let mut sender = stomp::connect(&broker).await;
    // The victim's batch also declares its queue.
    for (queue, body) in [("q", "before"), ("r", "the victim"), ("r", "orphan"), ("q", "after")] {
        sender.send(&format!("/queue/{queue}"), body).await;
    }
    let setup = broker.into_setup();
    let data_dir = setup.data_dir();
    damage_the_victim(&data_dir, TO_THE_HEADER);

    let repaired = data_dir.with_file_name("repaired");
    let (succeeded, output) = run("repair", &data_dir, Some(&repaired));
    assert!(succeeded && output.contains("bytes of journal"), "{output}");
    assert_eq!(output.matches("the next start drops").count(), 1, "{output}");
    let mut broker = Broker::setup().in_directory(repaired).start();
    stomp::connect(&broker).await.send("/queue/r", "new").await;
    broker.restart();
    assert_eq!(stomp::drain(&broker, "/queue/q").await, ["before", "after"]);
    assert_eq!(stomp::drain(&broker, "/queue/r").await, ["new"]);
}

#[tokio::test]
async fn queues_outlive_the_loss_of_their_virtual_host() {
    let broker = Broker::start();
    stomp::connect(&broker).await.send("/queue/q", "kept").await;
    let setup = broker.into_setup();
    let data_dir = setup.data_dir();
    let is_journal =
        |(_, bytes): &(PathBuf, Vec<u8>)| memchr::memmem::find(bytes, b"kept").is_some();
    let (file, mut bytes) = files(&data_dir).into_iter().find(is_journal).unwrap();
    // The first batch makes the default virtual host.
    bytes[0] ^= 1;
    fs::write(file, bytes).unwrap();

    let repaired = data_dir.with_file_name("repaired");
    let (succeeded, output) = run("repair", &data_dir, Some(&repaired));
    assert!(succeeded && !output.contains("the next start drops"), "{output}");
    let mut broker = Broker::setup().in_directory(repaired).start();
    assert!(broker.log().contains("lost its name"));
    broker.restart();
    assert_eq!(stomp::drain(&broker, "/queue/q").await, ["kept"]);
}

#[tokio::test]
async fn damage_stops_the_start_and_repair_saves_the_rest() {
    let broker = Broker::start();
    let mut sender = stomp::connect(&broker).await;
    for body in ["before", "the victim", "after", "last"] {
        sender.send("/queue/q", body).await;
    }
    let setup = broker.into_setup();
    let data_dir = setup.data_dir();
    let file = damage_the_victim(&data_dir, 0);
    let (name, damaged) = (file.file_name().unwrap().to_str().unwrap(), files(&data_dir));

    let mut start = setup.spawn();
    assert_eq!(start.wait().code(), Some(1));
    assert!(start.log().contains(name) && start.log().contains("troika repair"));
    let (succeeded, output) = run("check", &data_dir, None);
    assert!(!succeeded && output.contains(name), "{output}");
    let repaired = data_dir.with_file_name("repaired");
    let (succeeded, output) = run("repair", &data_dir, Some(&repaired));
    assert!(succeeded && output.contains(name), "{output}");
    assert!(output.contains("1 messages of queue 'q' in vhost '/'"), "{output}");
    assert!(files(&data_dir) == damaged, "the original was changed");

    let (succeeded, output) = run("check", &repaired, None);
    assert!(succeeded, "{output}");
    let broker = Broker::setup().in_directory(repaired).start();
    let mut worker = stomp::connect(&broker).await;
    worker.subscribe("/queue/q", &[]).await;
    for body in ["before", "after", "last"] {
        assert_eq!(worker.receive().await.text(), body);
    }
}

#[test]
fn bench_fills_and_drains_a_backlog_across_a_crash() {
    let mut broker = Broker::start();
    for stage in ["--fill", "--drain"] {
        let mut command = troika();
        command.args([
            "bench",
            "amqp-durable",
            stage,
            "1000",
            "--amqp",
            &broker.amqp().to_string(),
        ]);
        assert!(Process::spawn(command).wait().success());
        broker.restart();
    }
}
