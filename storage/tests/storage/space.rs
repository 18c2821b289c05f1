//! Disk is given back, and a full disk only delays.

use std::time::Duration;

use troika_storage::simulated::SimulatedDisk;
use troika_storage::{Disk, Key, Options};

use crate::stored::Stored;

const SECOND: Duration = Duration::from_secs(1);

fn start(disk: &SimulatedDisk) -> Stored {
    Stored::on(disk.clone(), Options::tiny()).unwrap()
}

fn used_bytes(disk: &SimulatedDisk) -> u64 {
    disk.used_bytes() - Options::tiny().reserve_bytes
}

fn assert_survives_a_crash(disk: &SimulatedDisk, stored: Stored) {
    disk.crash();
    assert_eq!(start(disk).model, stored.close());
}

#[test]
fn a_drained_backlog_gives_its_disk_back() {
    let disk = SimulatedDisk::new(1);
    let mut stored = start(&disk);
    for _ in 0..500 {
        stored.publish(1, &[7; 500]);
        stored.commit();
    }
    stored.pass(SECOND);
    assert!(used_bytes(&disk) > 250_000);
    stored.drain(1);
    stored.commit();
    stored.pass(SECOND);
    assert!(used_bytes(&disk) < 10_000, "{:?}", disk.list());
    assert_survives_a_crash(&disk, stored);
}

#[test]
fn a_few_old_messages_pin_little_disk() {
    let disk = SimulatedDisk::new(2);
    let mut stored = start(&disk);
    for round in 0..400u32 {
        stored.publish(0, &round.to_le_bytes());
        stored.publish(1, &[7; 1500]);
        stored.drain(1);
        stored.commit();
        stored.pass(SECOND / 10);
    }
    stored.pass(SECOND);
    assert!(used_bytes(&disk) < 30_000, "{} in {:?}", used_bytes(&disk), disk.list());
    assert_survives_a_crash(&disk, stored);
}

#[test]
fn the_table_stays_in_proportion_to_what_it_holds() {
    let disk = SimulatedDisk::new(3);
    let mut stored = start(&disk);
    for round in 0..=255 {
        stored.model.put(&mut stored.storage.pending, Key { table: 1, id: 1 }, &[round; 500]);
        stored.checkpoint();
        stored.pass(SECOND);
    }
    assert!(used_bytes(&disk) < 15_000, "{}", used_bytes(&disk));
    assert_survives_a_crash(&disk, stored);
}

#[test]
fn what_is_consumed_soon_never_reaches_the_table() {
    let disk = SimulatedDisk::new(4);
    let mut stored = start(&disk);
    let key = Key { table: 1, id: 1 };
    stored.publish(1, b"brief");
    stored.model.put(&mut stored.storage.pending, key, b"brief");
    stored.commit();
    stored.drain(1);
    stored.model.delete(&mut stored.storage.pending, key);
    stored.checkpoint();
    let table = disk.open_store("state-0").unwrap();
    assert_eq!(table.scan(&[]).count(), 1, "only the checkpoint's stamp");
}

#[test]
fn an_idle_store_touches_no_file() {
    let disk = SimulatedDisk::new(5);
    let mut stored = start(&disk);
    stored.publish(1, b"waiting");
    stored.commit();
    stored.pass(60 * SECOND);
    disk.fail_after(0);
    stored.storage.journal.sync().unwrap();
    assert_eq!(stored.storage.index.maintain(3600 * SECOND).unwrap(), None);
}

#[test]
fn the_reserve_lets_a_full_disk_be_restarted_and_drained() {
    let disk = SimulatedDisk::new(6);
    let mut stored = start(&disk);
    for _ in 0..400 {
        stored.publish(1, &[7; 500]);
        stored.commit();
    }
    disk.set_free_bytes(Some(0));
    disk.crash();
    let mut stored = start(&disk);
    assert_eq!(stored.model.entries.len(), 400);
    stored.drain(1);
    stored.commit();
    stored.pass(SECOND);
    assert!(disk.free_bytes().unwrap() > 200_000);
    assert!(disk.list().unwrap().contains(&"reserve".into()));
}

#[test]
fn a_batch_that_found_no_space_is_written_when_room_returns() {
    let disk = SimulatedDisk::new(7);
    let mut stored = start(&disk);
    disk.set_free_bytes(Some(0));
    stored.publish(1, &[7; 100_000]);
    let mut batch = stored.storage.pending.take().unwrap();
    assert!(stored.storage.journal.write(&mut batch).is_err_and(|error| error.is_no_space()));
    disk.set_free_bytes(None);
    stored.storage.journal.write(&mut batch).unwrap();
    stored.storage.journal.sync().unwrap();
    assert_survives_a_crash(&disk, stored);
}
