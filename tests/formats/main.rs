//! Data directories that earlier builds wrote. Every later build must open each of them whole.
//!
//! Never write one anew. A new kind of record gets a directory, and a module, of its own.

mod pipelines;
mod queues;

use std::fs;
use std::path::{Path, PathBuf};

use troika_test_support::{Broker, Setup, troika};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/fixtures").join(name)
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        match entry.file_type().unwrap().is_dir() {
            true => copy(&entry.path(), &target),
            false => drop(fs::copy(entry.path(), target).unwrap()),
        }
    }
}

/// Serves a copy of the fixture, once `troika check` has found it sound.
fn open(name: &str, setup: Setup) -> Broker {
    copy(&fixture(name), &setup.data_dir());
    let check = troika().arg("check").arg("--data-dir").arg(setup.data_dir()).output().unwrap();
    assert!(check.status.success(), "{check:?}");
    let broker = setup.start();
    assert!(!broker.log().contains("belongs to nothing"), "{}", broker.log());
    broker
}

/// Puts all that the broker has so far into sled. What follows stays in the journal.
fn checkpoint(broker: &mut Broker) {
    assert!(broker.terminate().success());
    broker.restart();
}

/// A backup refuses to replace a fixture that exists.
fn save(broker: &Broker, name: &str) {
    let mut backup = troika();
    backup.arg("backup").arg("--data-dir").arg(broker.data_dir()).arg(fixture(name));
    assert!(backup.status().unwrap().success());
}
