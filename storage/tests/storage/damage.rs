//! Damage to each kind of file: it is named, nothing is destroyed, and repair saves the rest.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;
use tempfile::tempdir;
use troika_storage::{Key, LostEntries, RepairReport, check, repair};

use crate::model::Model;
use crate::stored::{Files, Stored, read_files, refusal, write_files};

/// Lane 0 lies in a packed file, lane 2 in segments that a checkpoint covers, and lane 3 in the
/// part of the journal that start-up replays, one batch for each message.
struct Sample {
    files: Files,
    model: Model,
    /// The same directory, two checkpoints earlier.
    earlier: Files,
}

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let home = tempdir().unwrap();
    let mut stored = Stored::open(home.path()).unwrap();
    for offset in 0..8 {
        stored.publish(0, format!("packed {offset}").as_bytes());
        stored.publish(1, &[7; 1500]);
        stored.drain(1);
        stored.commit();
    }
    stored.pass(Duration::from_secs(1));
    let earlier = read_files(home.path());
    for offset in 0..8 {
        stored.publish(2, format!("covered {offset}{:700}", "").as_bytes());
        stored.model.put(&mut stored.storage.pending, Key { table: 1, id: offset }, b"a row");
        if offset % 4 == 3 { stored.checkpoint() } else { stored.commit() }
    }
    for offset in 0..8 {
        stored.publish(3, format!("recent {offset}{:500}", "").as_bytes());
        stored.commit();
    }
    let model = stored.close();
    Sample { files: read_files(home.path()), model, earlier }
});

/// The last file of a kind that holds `text`, and where.
fn find(kind: &str, text: &str) -> (PathBuf, usize) {
    let files =
        SAMPLE.files.iter().rev().filter(|(path, _)| path.to_str().unwrap().starts_with(kind));
    let place =
        |bytes: &[u8]| (0..bytes.len()).find(|at| bytes[*at..].starts_with(text.as_bytes()));
    files.filter_map(|(path, bytes)| Some((path.clone(), place(bytes)?))).next().expect(text)
}

fn flipped(path: &Path, at: usize) -> Files {
    let mut files = SAMPLE.files.clone();
    files.get_mut(path).unwrap()[at] ^= 0x10;
    files
}

fn without(kind: &str) -> Files {
    let mut files = SAMPLE.files.clone();
    files.retain(|path, _| !path.to_str().unwrap().starts_with(kind));
    files
}

fn sample_without(lane: u64, offsets: impl IntoIterator<Item = u64>) -> Model {
    let mut model = SAMPLE.model.clone();
    offsets.into_iter().for_each(|offset| drop(model.entries.remove(&(lane, offset))));
    model
}

/// Sees that serving and checking both blame `culprit`, and returns what a repair makes of it.
fn diagnose(files: &Files, culprit: impl AsRef<Path>) -> (RepairReport, Model) {
    let (home, saved) = (tempdir().unwrap(), tempdir().unwrap());
    write_files(home.path(), files);
    let culprit = culprit.as_ref().to_str().unwrap();
    let checked = refusal(check(home.path(), |_, _| None));
    let report = repair(home.path(), saved.path(), |_, _| None).unwrap();
    assert!(read_files(home.path()) == *files, "check or repair changed the original");

    for message in [checked, refusal(Stored::open(home.path()))] {
        assert!(message.contains(culprit) && message.contains("troika repair"), "{message}");
    }
    let after = read_files(home.path());
    for (path, bytes) in files.iter().filter(|(path, _)| !path.starts_with("state-0")) {
        // Damage to an old body shows only when it is read, after the tail's padding was cut off.
        let kept = after.get(path).unwrap_or_else(|| panic!("{path:?} is gone"));
        let erased = bytes.strip_prefix(&kept[..]);
        assert!(erased.is_some_and(|tail| tail.iter().all(|byte| *byte == 0)), "{path:?} changed");
    }

    assert_eq!(check(saved.path(), |_, _| None).unwrap().totals, report.saved);
    let mut stored = Stored::open(saved.path()).unwrap();
    let model = stored.model.clone();
    stored.publish(1, b"it serves again");
    stored.checkpoint();
    let expected = stored.close();
    assert_eq!(Stored::open(saved.path()).unwrap().model, expected);
    (report, model)
}

#[test]
fn a_damaged_body_costs_that_message_alone() {
    for (lane, kind, text) in
        [(0, "packed", "packed 3"), (2, "journal", "covered 3"), (3, "journal", "recent 3")]
    {
        let (path, at) = find(kind, text);
        let (report, model) = diagnose(&flipped(&path, at), &path);
        assert_eq!(model, sample_without(lane, [3]));
        assert_eq!(report.findings.lost_entries, [LostEntries { lane, offsets: 3..4, entries: 1 }]);
        assert_eq!(report.findings.lost_journal, []);
        let line = format!("missing: 1 messages of lane {lane}, at offsets 3 to 3");
        assert!(report.to_string().contains(&line), "{report}");
    }
}

#[test]
fn a_damaged_length_in_a_packed_file_costs_that_message_alone() {
    let (path, at) = find("packed", "packed 3");
    assert_eq!(diagnose(&flipped(&path, at - 8), &path).1, sample_without(0, [3]));
}

#[test]
fn a_damaged_batch_costs_that_batch_alone() {
    for (offset, distance) in [(3, -20), (4, 509), (6, -20)] {
        let (path, at) = find("journal", &format!("recent {offset}"));
        let (report, model) = diagnose(&flipped(&path, at.strict_add_signed(distance)), &path);
        assert_eq!(model, sample_without(3, [offset]));
        let [lost] = &report.findings.lost_journal[..] else { panic!("{report}") };
        assert!(lost.contains(&SAMPLE.model.entries[&(3, offset)].0.body.position));
    }
}

#[test]
fn a_torn_last_batch_is_no_damage() {
    let (home, (path, at)) = (tempdir().unwrap(), find("journal", "recent 7"));
    write_files(home.path(), &flipped(&path, at));
    check(home.path(), |_, _| None).unwrap();
    assert_eq!(Stored::open(home.path()).unwrap().model, sample_without(3, [7]));
}

#[test]
fn a_missing_segment_costs_its_messages() {
    let (path, _) = find("journal", "covered 3");
    let (report, model) = diagnose(&without(path.to_str().unwrap()), "is missing");
    let [LostEntries { lane: 2, offsets, .. }] = &report.findings.lost_entries[..] else {
        panic!("{report}")
    };
    assert!(offsets.contains(&3));
    assert_eq!(model, sample_without(2, offsets.clone()));
}

#[test]
fn a_damaged_or_missing_checkpoint_or_format_costs_nothing() {
    for (name, at) in [("checkpoint", 17), ("format", 3)] {
        for files in [flipped(name.as_ref(), at), without(name)] {
            let (report, model) = diagnose(&files, name);
            assert_eq!(model, SAMPLE.model);
            assert!(report.to_string().contains("nothing was found to be missing"), "{report}");
        }
    }
}

#[test]
fn sled_behind_its_checkpoint_is_damage_that_the_journal_makes_good() {
    let mut files = without("state-0");
    files
        .extend(SAMPLE.earlier.clone().into_iter().filter(|(path, _)| path.starts_with("state-0")));
    let (report, model) = diagnose(&files, "state-0 is damaged: it holds checkpoint");
    assert_eq!(model, SAMPLE.model, "{report}");
}

#[test]
fn without_sled_what_the_journal_still_holds_is_saved() {
    let (database, at) = find("state-0/db", "a row");
    let mut emptied = SAMPLE.files.clone();
    emptied.insert(database.clone(), Vec::new());
    for files in [without("state-0"), emptied, flipped(&database, at)] {
        let (report, mut model) = diagnose(&files, "state-0");
        let lacks_some = model != SAMPLE.model;
        assert!(!lacks_some || !report.findings.lost_journal.is_empty(), "{report}");
        model.entries.retain(|(lane, _), _| *lane > 0);
        assert_eq!(model, sample_without(0, 0..8), "{report}");
    }
}

#[test]
fn damage_in_one_place_of_sled_costs_only_the_rows_nearby() {
    let home = tempdir().unwrap();
    let mut stored = Stored::open(home.path()).unwrap();
    for id in 0..600 {
        let value = format!("row {id:03}{:1000}", "");
        stored.model.put(
            &mut stored.storage.pending,
            Key { table: 1, id: id << 20 },
            value.as_bytes(),
        );
    }
    stored.commit();
    // From here on the rows are in sled alone, and its snapshot covers them.
    stored.publish(1, b"after the rows");
    stored.checkpoint();
    stored.pass(Duration::from_secs(1));
    let model = stored.close();
    Stored::open(home.path()).unwrap();
    let sound = read_files(home.path());

    for name in ["state-0/conf", "state-0/snap"] {
        let mut files = sound.clone();
        let is_it = |path: &Path| path.to_str().unwrap().starts_with(name);
        files.iter_mut().find(|(path, _)| is_it(path)).unwrap().1[3] ^= 0x10;
        assert!(diagnose(&files, "state-0").1 == model, "{name}");
    }

    let mut files = sound;
    let database = files.get_mut(Path::new("state-0/db")).unwrap();
    while let Some(at) = database.windows(7).position(|bytes| bytes == b"row 050") {
        database[at] ^= 0x10;
    }
    let (report, saved) = diagnose(&files, "state-0");
    assert!((580..600).contains(&saved.rows.len()), "{report}");
    assert!(saved.rows.iter().all(|(key, value)| model.rows[key] == *value));
    assert_eq!(saved.entries, model.entries);
    assert!(!report.findings.lost_journal.is_empty(), "{report}");
}

#[test]
fn no_damage_is_served_as_good_or_repaired_in_silence() {
    let mut random = Rng::with_seed(1);
    let (last_path, last_at) = find("journal", "recent 7");
    let rounds = std::env::var("TROIKA_DAMAGE_ROUNDS").map_or(25, |text| text.parse().unwrap());
    for round in 0..rounds {
        let (path, bytes) = random.choice(&SAMPLE.files).unwrap();
        let written: Vec<usize> = (0..bytes.len()).filter(|at| bytes[*at] != 0).collect();
        let Some(at) = random.choice(written) else { continue };
        if *path == last_path && at + 56 >= last_at {
            continue;
        }
        println!("round {round}: byte {at} of {path:?}");
        let (home, saved) = (tempdir().unwrap(), tempdir().unwrap());
        write_files(home.path(), &flipped(path, at));
        let is_sound = check(home.path(), |_, _| None).is_ok();
        let findings = repair(home.path(), saved.path(), |_, _| None).unwrap().findings;
        if findings.lost_entries.is_empty() && findings.lost_journal.is_empty() {
            assert_eq!(Stored::open(saved.path()).unwrap().model, SAMPLE.model);
        }
        match Stored::open(home.path()) {
            Ok(stored) => assert_eq!(stored.model, SAMPLE.model),
            Err(error) => assert!(!is_sound, "check missed this: {error}"),
        }
    }
}
