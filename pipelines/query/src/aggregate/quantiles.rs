//! Quantiles to within 1% of their value, from counts in buckets that grow geometrically.

use crate::codec::{Reader, Writer};

/// The ratio of a bucket's bounds. Buckets are stored by number, so this never changes.
const GROWTH: f64 = 1.02;
/// Makes the bucket of the smallest float positive, so a bucket's sign can be its values'.
const OFFSET: i32 = 40_000;
/// Nearly nine powers of ten. Past that, the values nearest to zero lose their accuracy.
const MAX_BUCKETS: usize = 1024;

#[derive(Clone, Default)]
pub(crate) struct Quantiles {
    /// Sorted, each with its count.
    buckets: Vec<(i32, u64)>,
    min: f64,
    max: f64,
}

impl Quantiles {
    pub fn add(&mut self, number: f64) {
        self.cover(number, number);
        let magnitude = || number.abs().log(GROWTH).ceil() as i32 + OFFSET;
        self.count(if number == 0.0 { 0 } else { magnitude() * number.signum() as i32 }, 1);
    }

    pub fn merge(&mut self, other: &Self) {
        if !other.buckets.is_empty() {
            self.cover(other.min, other.max);
            other.buckets.iter().for_each(|(bucket, count)| self.count(*bucket, *count));
        }
    }

    fn cover(&mut self, min: f64, max: f64) {
        let is_first = self.buckets.is_empty();
        (self.min, self.max) =
            if is_first { (min, max) } else { (self.min.min(min), self.max.max(max)) };
    }

    fn count(&mut self, bucket: i32, count: u64) {
        let buckets = &mut self.buckets;
        match buckets.binary_search_by_key(&bucket, |(bucket, _)| *bucket) {
            Ok(at) => buckets[at].1 += count,
            Err(at) => buckets.insert(at, (bucket, count)),
        }
        if buckets.len() > MAX_BUCKETS {
            let inner = (1..buckets.len() - 1).filter(|at| buckets[*at].0 != 0);
            let smallest = inner.min_by_key(|at| buckets[*at].0.unsigned_abs()).unwrap_or(1);
            let (bucket, count) = buckets.remove(smallest);
            buckets[smallest - usize::from(bucket < 0)].1 += count;
        }
    }

    /// The value that is nearest to `fraction` of the way from the least to the greatest.
    pub fn at(&self, fraction: f64) -> Option<f64> {
        let last = self.buckets.iter().map(|(_, count)| count).sum::<u64>().checked_sub(1)?;
        let rank = (fraction * last as f64).round() as u64;
        if rank == 0 || rank == last {
            return Some(if rank == 0 { self.min } else { self.max });
        }
        let mut seen = 0;
        let (bucket, _) = self.buckets.iter().find(|(_, count)| {
            seen += count;
            seen > rank
        })?;
        let middle =
            GROWTH.powf(f64::from(*bucket).abs() - f64::from(OFFSET)) * (2.0 / (1.0 + GROWTH));
        Some((middle * f64::from(bucket.signum())).max(self.min).min(self.max))
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.buckets[..])
    }

    pub fn write(&self, out: &mut Writer<'_>) {
        out.float(self.min);
        out.float(self.max);
        out.list(&self.buckets, |out, (bucket, count)| {
            out.signed((*bucket).into());
            out.unsigned(*count);
        });
    }

    pub fn read(from: &mut Reader<'_>) -> Option<Self> {
        let (min, max) = (from.float()?, from.float()?);
        let buckets =
            from.list(|from| Some((from.signed()?.try_into().ok()?, from.unsigned()?)))?;
        Some(Self { buckets, min, max })
    }
}
