//! A directory of format 1, which every later version must still read. Never write it anew.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::tempdir;
use troika_storage::simulated::SimulatedDisk;
use troika_storage::{Body, Entry, Key, check};

use crate::stored::{Stored, options, read_files, write_files};

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1")
}

/// Leaves a packed file, and every kind of record both in sled and after the checkpoint.
fn fill(stored: &mut Stored) {
    for offset in 0..4 {
        stored.publish(0, format!("old {offset}").as_bytes());
        stored.publish(1, &[7; 1800]);
        stored.drain(1);
        stored.commit();
    }
    stored.pass(Duration::from_secs(1));
    for round in 0..2 {
        stored.checkpoint();
        let (model, pending) = (&mut stored.model, &mut stored.storage.pending);
        let body = Body::from(&b"shared"[..]);
        let entry =
            Entry { offset: 300 + round, body: pending.store(&body), expiry: 1 << 40, mark: 5 };
        model.append(pending, 2, entry, body.clone());
        model.append(pending, 3, Entry { expiry: 0, mark: 0, ..entry }, body);
        model.remove(pending, 0, round..round + 1);
        model.mark(pending, 0, 2 + round, 9);
        model.put(pending, Key { table: 1, id: round }, b"deleted if it is the first");
        model.put(pending, Key { table: 2, id: round }, &vec![3; [2100, 10][round as usize]]);
        model.delete(pending, Key { table: 1, id: round.wrapping_sub(1) });
    }
    stored.commit();
}

#[test]
fn format_1_is_read() {
    let mut expected = Stored::on(SimulatedDisk::new(1), options()).unwrap();
    fill(&mut expected);
    let home = tempdir().unwrap();
    write_files(home.path(), &read_files(&fixture()));
    assert_eq!(check(home.path(), |_, _| None).unwrap().totals.entries, 6);
    assert_eq!(Stored::open(home.path()).unwrap().model, expected.model);
}

#[test]
#[ignore = "makes the fixture of a new format, and refuses to replace one"]
fn write_the_fixture() {
    let home = tempdir().unwrap();
    let mut stored = Stored::open(home.path()).unwrap();
    fill(&mut stored);
    stored.storage.index.start_backup(&fixture()).unwrap().run().unwrap();
}
