//! Sums, means and variances that lose as little as they can to rounding.

use troika_expressions::Scalar;

use crate::codec::{Reader, Writer};

/// Exact while all values are integers and their sum fits one.
#[derive(Clone, Default)]
pub(crate) struct Sum {
    count: u64,
    integers: i64,
    has_floats: bool,
    floats: f64,
    /// What rounding has taken from `floats` (Neumaier's summation).
    lost: f64,
}

impl Sum {
    #[inline]
    pub fn add(&mut self, number: &Scalar<'_>) {
        self.count += 1;
        match number {
            Scalar::Integer(integer) => self.add_integer(*integer),
            _ => self.add_float(number.to_float().unwrap_or_default()),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.add_integer(other.integers);
        if other.has_floats {
            self.add_float(other.floats);
            self.lost += other.lost;
        }
    }

    fn add_integer(&mut self, integer: i64) {
        match self.integers.checked_add(integer) {
            Some(sum) => self.integers = sum,
            None => self.add_float(integer as f64),
        }
    }

    fn add_float(&mut self, float: f64) {
        let sum = self.floats + float;
        let (large, small) = if self.floats.abs() >= float.abs() {
            (self.floats, float)
        } else {
            (float, self.floats)
        };
        self.lost += (large - sum) + small;
        (self.floats, self.has_floats) = (sum, true);
    }

    fn to_float(&self) -> f64 {
        let mut all = self.clone();
        all.add_float(self.integers as f64);
        all.floats + all.lost
    }

    pub fn total(&self) -> Scalar<'static> {
        match (self.count, self.has_floats) {
            (0, _) => Scalar::Null,
            (_, false) => Scalar::Integer(self.integers),
            (_, true) => Scalar::finite(self.to_float()),
        }
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.to_float() / self.count as f64)
    }

    pub fn write(&self, out: &mut Writer<'_>) {
        out.unsigned(self.count);
        out.signed(self.integers);
        out.byte(self.has_floats.into());
        if self.has_floats {
            out.float(self.floats);
            out.float(self.lost);
        }
    }

    pub fn read(from: &mut Reader<'_>) -> Option<Self> {
        let (count, integers, has_floats) = (from.unsigned()?, from.signed()?, from.byte()? != 0);
        let (floats, lost) = if has_floats { (from.float()?, from.float()?) } else { (0.0, 0.0) };
        Some(Self { count, integers, has_floats, floats, lost })
    }
}

/// Sums distances from the mean, where a sum of squares would cancel.
#[derive(Clone, Default)]
pub(crate) struct Spread {
    count: u64,
    mean: f64,
    squared_distances: f64,
}

impl Spread {
    pub fn add(&mut self, number: f64) {
        self.merge(&Self { count: 1, mean: number, squared_distances: 0.0 });
    }

    pub fn merge(&mut self, other: &Self) {
        if other.count == 0 {
            return;
        }
        let share = other.count as f64 / (self.count + other.count) as f64;
        let distance = other.mean - self.mean;
        self.squared_distances +=
            other.squared_distances + self.count as f64 * share * distance * distance;
        self.mean += distance * share;
        self.count += other.count;
    }

    /// Of a sample.
    pub fn variance(&self) -> Option<f64> {
        (self.count > 1).then(|| self.squared_distances / (self.count - 1) as f64)
    }

    pub fn write(&self, out: &mut Writer<'_>) {
        out.unsigned(self.count);
        out.float(self.mean);
        out.float(self.squared_distances);
    }

    pub fn read(from: &mut Reader<'_>) -> Option<Self> {
        Some(Self {
            count: from.unsigned()?,
            mean: from.float()?,
            squared_distances: from.float()?,
        })
    }
}
