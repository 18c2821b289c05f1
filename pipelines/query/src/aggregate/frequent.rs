//! The most frequent values, by the summary of Misra and Gries. Counts are exact until there are
//! more values than counters, and after that they are too low by at most 1% of all rows.

use std::cmp::Reverse;

use troika_expressions::{Scalar, json};

use crate::codec::{Reader, Writer};

const MIN_COUNTERS: usize = 100;
const COUNTERS_PER_RESULT: usize = 10;

/// Each value, encoded as a key, with its count. Sorted by value.
#[derive(Clone, Default)]
pub(crate) struct Frequent(Vec<(Box<[u8]>, u64)>);

impl Frequent {
    pub fn add(&mut self, value: &Scalar<'_>, results: usize) {
        let mut key = Vec::new();
        Writer(&mut key).key(value);
        self.count(&key, 1, results);
    }

    pub fn merge(&mut self, other: &Self, results: usize) {
        other.0.iter().for_each(|(key, count)| self.count(key, *count, results));
    }

    fn count(&mut self, key: &[u8], count: u64, results: usize) {
        match self.0.binary_search_by(|(known, _)| (**known).cmp(key)) {
            Ok(at) => self.0[at].1 += count,
            Err(at) => self.0.insert(at, (key.into(), count)),
        }
        // Twice as many are let in, so that thinning them out is rare.
        let counters = (results * COUNTERS_PER_RESULT).max(MIN_COUNTERS);
        if self.0.len() > 2 * counters {
            let mut counts = Vec::from_iter(self.0.iter().map(|(_, count)| Reverse(*count)));
            let Reverse(least) = *counts.select_nth_unstable(counters).1;
            self.0.retain_mut(|(_, count)| {
                *count = count.saturating_sub(least);
                *count > 0
            });
        }
    }

    pub fn top(&self, results: usize) -> Scalar<'static> {
        let value = |key| Reader(key).value().unwrap_or(Scalar::Null);
        let mut all = Vec::from_iter(self.0.iter().map(|(key, count)| (value(key), *count)));
        all.sort_by(|one, other| other.1.cmp(&one.1).then_with(|| one.0.order(&other.0)));
        json::array(all.into_iter().take(results).map(|(value, count)| {
            json::object([("value", value), ("count", Scalar::Integer(count as i64))])
        }))
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.iter().map(|counter| size_of_val(counter) + counter.0.len()).sum()
    }

    pub fn write(&self, out: &mut Writer<'_>) {
        out.list(&self.0, |out, (key, count)| {
            out.bytes(key);
            out.unsigned(*count);
        });
    }

    pub fn read(from: &mut Reader<'_>) -> Option<Self> {
        from.list(|from| Some((from.bytes()?.into(), from.unsigned()?))).map(Self)
    }
}
