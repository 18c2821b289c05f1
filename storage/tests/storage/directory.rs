//! Real directories and real sled: what may be opened, restarts, and backups.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use tempfile::tempdir;
use troika_storage::{Directory, Options, check, repair};

use crate::stored::{Stored, options, read_files, refusal};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn state_survives_restarts_rewrites_and_fresh_copies_of_sled() {
    let (home, mut random) = (tempdir().unwrap(), Rng::with_seed(1));
    let mut expected = Default::default();
    for _ in 0..4 {
        let options = Options { state_slack_bytes: 0, ..options() };
        let mut stored = Stored::on(Directory::open(home.path()).unwrap(), options).unwrap();
        assert_eq!(stored.model, expected);
        for _ in 0..3 {
            stored.pass(SECOND);
            (0..6).for_each(|_| stored.commit_random(&mut random, 30));
        }
        expected = stored.close();
        let totals = check(home.path(), |_, _| None).unwrap().totals;
        assert_eq!(
            (totals.entries as usize, totals.rows),
            (expected.entries.len(), expected.rows.len())
        );
    }
    assert!(!home.path().join("state-0").exists());
}

#[test]
fn a_directory_in_use_is_refused() {
    let (home, other) = (tempdir().unwrap(), tempdir().unwrap());
    let stored = Stored::open(home.path()).unwrap();
    let expected = format!("{} is in use by another process", home.path().display());
    assert!(refusal(Stored::open(home.path())).starts_with(&expected));
    assert!(refusal(check(home.path(), |_, _| None)).starts_with(&expected));
    assert!(refusal(repair(home.path(), other.path(), |_, _| None)).starts_with(&expected));
    drop(stored);
    Stored::open(home.path()).unwrap();
}

#[test]
fn start_up_waits_for_the_last_owner_to_let_go_of_sled() {
    let home = tempdir().unwrap();
    let mut stored = Stored::open(home.path()).unwrap();
    stored.publish(1, b"kept");
    stored.checkpoint();
    let expected = stored.close();
    let database = fs::File::open(home.path().join("state-0/db")).unwrap();
    database.lock().unwrap();
    thread::spawn(move || {
        thread::sleep(SECOND / 5);
        drop(database);
    });
    assert_eq!(Stored::open(home.path()).unwrap().model, expected);
}

#[test]
fn a_newer_format_is_refused_and_left_alone() {
    let (home, other) = (tempdir().unwrap(), tempdir().unwrap());
    Stored::open(home.path()).unwrap();
    fs::write(home.path().join("format"), "troika data format 2\n").unwrap();
    let before = read_files(home.path());
    let expected = "format names format 2, which is newer";
    assert!(refusal(Stored::open(home.path())).contains(expected));
    assert!(refusal(check(home.path(), |_, _| None)).contains(expected));
    assert!(refusal(repair(home.path(), other.path(), |_, _| None)).contains(expected));
    assert!(read_files(home.path()) == before);
}

#[test]
fn a_fresh_mount_counts_as_empty_but_a_directory_of_other_files_does_not() {
    let home = tempdir().unwrap();
    fs::create_dir(home.path().join("lost+found")).unwrap();
    fs::write(home.path().join("notes.txt"), "mine").unwrap();
    assert!(refusal(Stored::open(home.path())).contains("is not empty (it holds \"notes.txt\")"));
    assert!(refusal(check(home.path(), |_, _| None)).contains("not a Troika data directory"));
    fs::remove_file(home.path().join("notes.txt")).unwrap();
    Stored::open(home.path()).unwrap();
    assert!(home.path().join("lost+found").exists());
    assert_eq!(check(home.path(), |_, _| None).unwrap().totals.entries, 0);
}

#[test]
fn all_that_is_created_is_its_owners_alone() {
    let home = tempdir().unwrap();
    let path = home.path().join("var/data");
    Stored::open(&path).unwrap();
    for path in fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()).chain([path]) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_backup_under_load_holds_exactly_the_state_at_its_start() {
    let (home, mut random) = (tempdir().unwrap(), Rng::with_seed(2));
    let mut stored = Stored::open(home.path()).unwrap();
    for slices in 0..6 {
        (0..6).for_each(|_| stored.commit_random(&mut random, 30));
        // Each backup starts in another phase of a checkpoint.
        for _ in 0..slices {
            stored.storage.index.maintain(3600 * SECOND * (slices + 1)).unwrap();
        }
        let (copy, expected) = (tempdir().unwrap(), stored.model.clone());
        let backup = stored.storage.index.start_backup(copy.path()).unwrap();
        // Nothing that the backup needs is live any longer.
        (0..4).for_each(|lane| stored.drain(lane));
        stored.checkpoint();
        let copier = thread::spawn(|| backup.run());
        while !copier.is_finished() {
            stored.commit_random(&mut random, 30);
            stored.checkpoint();
        }
        assert!(copier.join().unwrap().unwrap() > 0);
        check(copy.path(), |_, _| None).unwrap();
        assert_eq!(Stored::open(copy.path()).unwrap().model, expected);
    }
    let expected = stored.close();
    assert_eq!(Stored::open(home.path()).unwrap().model, expected);
}

#[test]
fn a_backup_or_a_repair_overwrites_nothing() {
    let (home, other) = (tempdir().unwrap(), tempdir().unwrap());
    Stored::open(other.path()).unwrap();
    let before = read_files(other.path());
    let mut stored = Stored::open(home.path()).unwrap();
    assert!(refusal(stored.storage.index.start_backup(other.path())).contains("is not empty"));
    drop(stored);
    assert!(refusal(repair(home.path(), other.path(), |_, _| None)).contains("is not empty"));
    assert!(read_files(other.path()) == before);
}
