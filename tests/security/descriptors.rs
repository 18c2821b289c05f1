//! A broker that has as many clients as its limit on open files allows.

use std::collections::BTreeSet;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use troika_test_support::{Broker, eventually, stomp, troika};

use crate::tls::authority::Authority;
use crate::tls::client::{Client, GUEST, LISTENERS, answers_a_ping};

const LIMIT: u64 = 300;
const RESERVE: u64 = 128;

fn journal_files(broker: &Broker) -> BTreeSet<String> {
    let entries = std::fs::read_dir(broker.data_dir()).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with("journal-")).collect()
}

#[tokio::test]
async fn new_clients_are_turned_away_while_the_others_and_storage_go_on() {
    let authority = Authority::new();
    let mut broker = authority.broker().start();
    let limit = Rlimit { current: Some(LIMIT), maximum: Some(LIMIT) };
    prlimit(Pid::from_raw(broker.id() as i32), Resource::Nofile, limit).unwrap();
    let mut worker = stomp::connect(&broker).await;
    let client = Client { login: GUEST, ..Client::trusting(&authority) };
    let mut fleet = Vec::new();
    for _ in 0..2 * LIMIT {
        let mut stream = client.tcp(&broker, "mqtt");
        fleet.extend((client.mqtt(&mut stream) == Some(true)).then_some(stream));
    }
    assert!((LIMIT / 3..LIMIT - RESERVE).contains(&(fleet.len() as u64)), "{}", fleet.len());
    // A file that the broker has closed meanwhile may have made room for one more.
    eventually("every listener to refuse", async || {
        let mut stream = client.tcp(&broker, "mqtt");
        fleet.extend((client.mqtt(&mut stream) == Some(true)).then_some(stream));
        client.enters(&broker, &LISTENERS).is_empty()
    })
    .await;
    broker.wait_for_log("out of file descriptors (`ulimit -n` is 300)").await;
    assert!(broker.log().lines().count() < 100);

    let (before, body, mut sent) = (journal_files(&broker), vec![b'x'; 4 << 20], 0);
    while journal_files(&broker).is_subset(&before) {
        worker.send("/queue/q", &body).await;
        sent += 1;
    }
    let mut backup = troika();
    backup.arg("backup").arg(authority.file("backup")).arg("--data-dir").arg(broker.data_dir());
    assert!(backup.output().unwrap().status.success());
    worker.subscribe("/queue/q", &[]).await;
    for _ in 0..sent {
        assert!(worker.receive().await.body == body);
    }
    assert!(fleet.iter_mut().all(answers_a_ping));

    fleet.clear();
    eventually("room again", async || client.enters(&broker, &LISTENERS) == LISTENERS).await;
    assert!(broker.terminate().success());
}
