//! The order of writes, syncs, renames and unlinks.
//!
//! A power cut on a loop device cannot show that a device flush is missing. The calls can.

use std::collections::HashSet;

use troika_test_support::{Broker, eventually, stomp};

use crate::trace::{Call, Trace, Tracer};

const MESSAGES: usize = 2_000;
const PADDING_BYTES: usize = 200_000;
/// One message in this many stays, so that segments are rewritten as well as dropped.
const KEEP_PERIOD: usize = 400;

fn marker(number: usize) -> String {
    format!("marker-{number}-")
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs strace, and root to attach it"]
async fn every_step_waits_for_the_sync_that_makes_it_safe() {
    let mut broker = Broker::start();
    let directory = broker.data_dir().to_str().unwrap().to_owned();
    let tracer = Tracer::attach(&broker).await;
    let (mut sender, mut worker) = (stomp::connect(&broker).await, stomp::connect(&broker).await);
    for number in 0..MESSAGES {
        let queue = if number % KEEP_PERIOD == 0 { "/queue/kept" } else { "/queue/passing" };
        let (marker, padding) = (marker(number), " ".repeat(PADDING_BYTES));
        let headers = [("destination", queue), ("receipt", &marker)];
        sender.write("SEND", &headers, format!("{marker}{padding}")).await;
        sender.expect("RECEIPT").await;
        if number == MESSAGES / 2 {
            worker.subscribe("/queue/passing", &[]).await;
        }
        if number > MESSAGES / 2 && number < MESSAGES - 10 {
            worker.receive().await;
            worker.receive().await;
        }
    }
    eventually("a rewrite", async || {
        let mut entries = std::fs::read_dir(&directory).unwrap();
        entries.any(|entry| entry.unwrap().file_name().to_string_lossy().starts_with("packed-"))
    })
    .await;
    drop(worker);
    assert!(broker.terminate().success());

    let trace = tracer.finish();
    let counts = [
        ("receipts", receipts_follow_syncs(&trace, &directory)),
        ("new segments", segments_are_synced_before_the_next_begins(&trace)),
        ("commits by rename", files_are_synced_before_they_are_renamed(&trace)),
        ("syncs of sled's file", sled_changes_only_between_commits(&trace, &directory)),
        ("segments removed or reused", segments_outlive_their_checkpoint(&trace, &directory)),
    ];
    println!("{} calls, in order: {counts:?}", trace.0.len());
    assert_eq!(counts[0].1, MESSAGES);
    assert!(counts.iter().all(|&(_, count)| count > 1), "a rule had nothing to check");
}

fn is_segment(path: &str) -> bool {
    path.contains("/journal-")
}

fn is_commit(call: &Call, file: &str) -> bool {
    call.renamed().is_some_and(|(from, _)| from.ends_with(file))
}

/// The path that a call gave to a new or a reused segment.
fn new_segment(call: &Call) -> Option<&str> {
    call.created().or(call.renamed().map(|(_, to)| to)).filter(|path| is_segment(path))
}

/// The message is written, then synced, and so is the name of its file.
fn receipts_follow_syncs(trace: &Trace, directory: &str) -> usize {
    let receipts = trace.0.iter().filter(|call| call.mentions("receipt-id:marker-"));
    let check = |&(number, receipt): &(usize, &Call)| {
        let marker = marker(number);
        assert!(receipt.mentions(&marker), "{receipt:?}");
        let holds = |call: &&Call| call.written().is_some_and(is_segment) && call.mentions(&marker);
        let write = trace.before(receipt).find(holds).expect("a write before the receipt");
        let segment = write.written().unwrap();
        assert!(trace.is_synced(segment, write.end..receipt.start), "not synced: {receipt:?}");
        if let Some(naming) = trace.before(write).find(|call| new_segment(call) == Some(segment)) {
            assert!(trace.is_synced(directory, naming.end..receipt.start), "{naming:?}");
        }
    };
    receipts.enumerate().inspect(check).count()
}

/// So only the newest can have a torn tail.
fn segments_are_synced_before_the_next_begins(trace: &Trace) -> usize {
    let check = |naming: &&Call| {
        let mut written = trace.before(naming).filter_map(Call::written);
        let previous = written.find(|path| is_segment(path)).unwrap();
        assert!(trace.is_clean(previous, naming), "{previous} was not synced at {naming:?}");
    };
    trace.0.iter().filter(|call| new_segment(call).is_some()).inspect(check).count()
}

fn files_are_synced_before_they_are_renamed(trace: &Trace) -> usize {
    let check = |rename: &&Call| {
        assert!(trace.is_clean(rename.renamed().unwrap().0, rename), "not synced: {rename:?}");
    };
    trace.0.iter().filter(|call| is_commit(call, ".new")).inspect(check).count()
}

/// A checkpoint is durable before sled takes it, and sled has it for good before it is replaced.
fn sled_changes_only_between_commits(trace: &Trace, directory: &str) -> usize {
    let is_sled = |path: &&str| path.ends_with("/db");
    let (mut written, mut commit) = (HashSet::new(), None);
    for call in &trace.0 {
        if is_commit(call, "/checkpoint.new") {
            for path in written.drain() {
                assert!(trace.is_clean(path, call), "{path} was not synced at {call:?}");
            }
            commit = Some(call);
        } else if let Some(path) = call.written().filter(is_sled) {
            let is_durable = |commit: &Call| trace.is_synced(directory, commit.end..call.start);
            assert!(commit.take().is_none_or(is_durable), "too early: {call:?}");
            written.insert(path);
        }
    }
    trace.0.iter().filter_map(Call::synced).filter(is_sled).count()
}

/// A segment goes only after a durable checkpoint that began after the last write to it, and after
/// the file that took over its bodies is durable too.
fn segments_outlive_their_checkpoint(trace: &Trace, directory: &str) -> usize {
    let mut count = 0;
    for removal in &trace.0 {
        let path = removal.unlinked().or(removal.renamed().map(|(from, _)| from));
        let Some(segment) = path.filter(|path| is_segment(path)) else { continue };
        let is_durable = |commit: &&Call| trace.is_synced(directory, commit.end..removal.start);
        let commits = |file| trace.before(removal).filter(move |call| is_commit(call, file));
        let commit = commits("/checkpoint.new").find(is_durable).expect("a checkpoint");
        let begins = |call: &&Call| call.created().is_some_and(|p| p.ends_with("/checkpoint.new"));
        let beginning = trace.before(commit).find(begins).unwrap();
        let write = trace.before(removal).find(|call| call.written() == Some(segment)).unwrap();
        assert!(write.end < beginning.start, "no checkpoint covers {removal:?}");
        if removal.unlinked().is_some() {
            assert!(commits("/packed.new").all(|commit| is_durable(&commit)), "{removal:?}");
        }
        count += 1;
    }
    count
}
