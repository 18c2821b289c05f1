//! One subscriber's check that it gets each publisher's messages 0, 1, 2 … with none missing, doubled or out of turn.

use std::collections::VecDeque;

use anyhow::{Error, Result, anyhow, bail, ensure};

/// A publisher that takes several queues in turn keeps its order only within each.
pub struct SequenceChecker {
    first_publisher: u32,
    queues: u64,
    /// The sequence number due from each publisher of the group, through each queue.
    due: Vec<u64>,
}

impl SequenceChecker {
    pub fn new(first_publisher: u32, publishers: u32, queues: u32) -> Self {
        let queues = u64::from(queues);
        Self { first_publisher, queues, due: (0..publishers).flat_map(|_| 0..queues).collect() }
    }

    #[inline]
    pub fn accept(&mut self, publisher: u32, sequence: u64) -> Result<()> {
        let mut position = u64::from(publisher.wrapping_sub(self.first_publisher));
        // A division would be a good part of what a message costs.
        if self.queues > 1 {
            position = position * self.queues + sequence % self.queues;
        }
        match self.due.get_mut(position as usize) {
            Some(due) if *due == sequence => {
                *due += self.queues;
                Ok(())
            }
            due => Err(fault(publisher, sequence, due.copied())),
        }
    }

    /// Checks that exactly what each publisher `sent` has come, which no later message can show for the last ones.
    pub fn finish(&self, sent: impl IntoIterator<Item = u64>) -> Result<()> {
        let publishers = (self.first_publisher..).zip(self.due.chunks(self.queues as usize));
        for ((publisher, due), sent) in publishers.zip(sent) {
            let came: u64 = due.iter().map(|due| due / self.queues).sum();
            ensure!(
                due.iter().all(|&due| due >= sent),
                "loss: only {came} of the {sent} messages of publisher {publisher} came"
            );
            ensure!(
                came == sent,
                "surplus: {came} messages of publisher {publisher} came, not {sent}"
            );
        }
        Ok(())
    }
}

/// The check of competing subscribers together: each message comes to one of them, in any order.
pub struct ShareChecker {
    first_publisher: u32,
    /// For each publisher, the first message that has not come, and which from there on have.
    windows: Vec<(u64, VecDeque<bool>)>,
}

impl ShareChecker {
    pub fn new(first_publisher: u32, publishers: u32) -> Self {
        Self { first_publisher, windows: vec![Default::default(); publishers as usize] }
    }

    /// `sent` gives the count of the group's n-th publisher. So if that many are accepted, none is lost.
    #[inline]
    pub fn accept(
        &mut self,
        publisher: u32,
        sequence: u64,
        sent: impl Fn(usize) -> u64,
    ) -> Result<()> {
        let position = publisher.wrapping_sub(self.first_publisher) as usize;
        let Some((due, came)) = self.windows.get_mut(position) else {
            return Err(fault(publisher, sequence, None));
        };
        ensure!(
            sequence < sent(position),
            "surplus: publisher {publisher} sent no message {sequence}"
        );
        let place = sequence.checked_sub(*due).map(|place| place as usize);
        let Some(place) = place.filter(|&place| came.get(place) != Some(&true)) else {
            bail!("duplicate: message {sequence} of publisher {publisher} came twice");
        };
        came.resize(came.len().max(place + 1), false);
        came[place] = true;
        while came.pop_front_if(|came| *came).is_some() {
            *due += 1;
        }
        Ok(())
    }
}

#[cold]
fn fault(publisher: u32, sequence: u64, due: Option<u64>) -> Error {
    let Some(due) = due else {
        return anyhow!("stray: a message came from publisher {publisher}, of another group");
    };
    let kind = if sequence < due { "duplicate" } else { "gap or reordering" };
    anyhow!("{kind}: message {sequence} of publisher {publisher} came when {due} was due")
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: u32 = 10;

    fn check(deliveries: &[(u32, u64)], sent: &[u64]) -> Result<(), String> {
        let mut checker = SequenceChecker::new(FIRST, sent.len() as u32, 1);
        let accepted = deliveries
            .iter()
            .try_for_each(|&(publisher, sequence)| checker.accept(publisher, sequence));
        accepted
            .and_then(|()| checker.finish(sent.iter().copied()))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn each_fault_is_named() {
        for (deliveries, name) in [
            (&[(FIRST, 0), (FIRST, 0)][..], "duplicate"),
            (&[(FIRST, 1), (FIRST, 0)], "gap or reordering"),
            (&[(FIRST, 0)], "loss"),
            (&[(FIRST, 0), (FIRST, 1), (FIRST, 2)], "surplus"),
            (&[(FIRST - 1, 0)], "stray"),
            (&[(FIRST + 1, 0)], "stray"),
        ] {
            assert!(check(deliveries, &[2]).unwrap_err().starts_with(name), "{deliveries:?}");
        }
    }

    #[test]
    fn competitors_may_reorder_but_not_repeat() {
        let mut checker = ShareChecker::new(FIRST, 1);
        for sequence in [1, 0, 3] {
            checker.accept(FIRST, sequence, |_| 4).unwrap();
        }
        for (publisher, sequence, name) in [
            (FIRST, 0, "duplicate"),
            (FIRST, 3, "duplicate"),
            (FIRST, 4, "surplus"),
            (0, 2, "stray"),
        ] {
            let error = checker.accept(publisher, sequence, |_| 4).unwrap_err();
            assert!(error.to_string().starts_with(name), "{error}");
        }
        checker.accept(FIRST, 2, |_| 4).unwrap();
    }

    #[test]
    fn order_counts_within_each_queue_only() {
        let mut checker = SequenceChecker::new(0, 2, 3);
        for sequence in [2, 1, 4, 0] {
            checker.accept(1, sequence).unwrap();
        }
        assert!(checker.accept(1, 6).unwrap_err().to_string().starts_with("gap"));
        assert!(checker.finish([0, 5]).unwrap_err().to_string().starts_with("loss: only 4"));
        checker.accept(1, 3).unwrap();
        checker.finish([0, 5]).unwrap();
    }

    #[test]
    fn any_interleaving_passes_and_any_one_fault_fails() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut sent = vec![0; random.usize(1..5)];
            let mut clean = Vec::new();
            for _ in 0..random.usize(1..60) {
                let publisher = random.usize(..sent.len());
                clean.push((FIRST + publisher as u32, sent[publisher]));
                sent[publisher] += 1;
            }
            assert_eq!(check(&clean, &sent), Ok(()), "seed {seed}");

            let victim = random.usize(..clean.len());
            let (mut dropped, mut doubled, mut swapped) =
                (clean.clone(), clean.clone(), clean.clone());
            dropped.remove(victim);
            assert!(check(&dropped, &sent).is_err(), "seed {seed}");
            doubled.insert(random.usize(..=clean.len()), clean[victim]);
            assert!(check(&doubled, &sent).is_err(), "seed {seed}");
            if let Some(earlier) =
                clean[..victim].iter().rposition(|delivery| delivery.0 == clean[victim].0)
            {
                swapped.swap(earlier, victim);
                assert!(check(&swapped, &sent).is_err(), "seed {seed}");
            }
        }
    }
}
