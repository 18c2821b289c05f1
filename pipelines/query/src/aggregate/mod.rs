//! Aggregates. Each has an accumulator of bounded size, and two of them can be merged, so windows
//! that overlap share their panes.

mod best;
mod distinct;
mod frequent;
mod moments;
mod quantiles;

use std::cmp::Ordering;

use best::Best;
use distinct::Distinct;
use frequent::Frequent;
use moments::{Spread, Sum};
use quantiles::Quantiles;
use troika_expressions::{Scalar, json};

use crate::codec::{Reader, Writer};

/// These bound the size of a stored entry.
const MAX_VALUE_BYTES: usize = 16 << 10;
const MAX_LISTED_VALUE_BYTES: usize = 1 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Count,
    Sum,
    Average,
    Variance,
    Deviation,
    Min,
    Max,
    First,
    Last,
    /// The value this many rows before the last.
    Lag(usize),
    Greatest(usize),
    Frequent(usize),
    Distinct,
    Quantile(f64),
}

/// A value, with its row's time.
type Timed = (i64, Scalar<'static>);

#[derive(Clone)]
pub(crate) enum Accumulator {
    Count(u64),
    Sum(Sum),
    Spread(Spread),
    /// The best value so far or NULL, after its row's time.
    Best(i64, Best),
    /// The best values so far, worst first.
    List(Vec<Timed>),
    Frequent(Frequent),
    Distinct(Distinct),
    /// Boxed, or it would make every accumulator larger.
    Quantiles(Box<Quantiles>),
}

impl Kind {
    /// What is accumulated for `value`, or what is wrong with it.
    #[inline]
    pub fn prepare(self, value: Scalar<'_>) -> Result<Scalar<'_>, String> {
        let max_bytes = match (self, &value) {
            (_, Scalar::Null) | (Self::Count | Self::Distinct, _) => return Ok(value),
            (Self::Min | Self::Max | Self::First | Self::Last, _) => MAX_VALUE_BYTES,
            (Self::Lag(_) | Self::Greatest(_) | Self::Frequent(_), _) => MAX_LISTED_VALUE_BYTES,
            (_, Scalar::Bool(truth)) => return Ok(Scalar::Integer((*truth).into())),
            _ => {
                let number = value
                    .to_number()
                    .filter(|number| number.to_float().is_some_and(f64::is_finite));
                return number.ok_or_else(|| "needs a number".into());
            }
        };
        if value.text_bytes() > max_bytes {
            return Err(format!("keeps values of at most {max_bytes} bytes"));
        }
        Ok(value)
    }

    /// Whether its accumulator holds many values, rather than one.
    pub fn is_collection(self) -> bool {
        use Kind::*;
        matches!(self, Lag(_) | Greatest(_) | Frequent(_) | Distinct | Quantile(_))
    }

    /// Whether adding `value` can take more memory.
    pub fn can_grow(self, value: &Scalar<'_>) -> bool {
        self.is_collection() || !matches!(self, Self::Count) && value.text_bytes() > 0
    }

    /// `Greater` if the first is better. Of two rows with one time, the first here came later.
    fn compare(self, (time, value): (i64, &Scalar<'_>), earlier: (i64, &Scalar<'_>)) -> Ordering {
        match self {
            Self::Min => earlier.1.order(value),
            Self::First => earlier.0.cmp(&time),
            Self::Last | Self::Lag(_) => time.cmp(&earlier.0).then(Ordering::Greater),
            _ => value.order(earlier.1),
        }
    }

    #[inline]
    fn replaces(self, later: (i64, &Scalar<'_>), earlier: (i64, &Scalar<'_>)) -> bool {
        !later.1.is_null() && (earlier.1.is_null() || self.compare(later, earlier).is_gt())
    }
}

impl Accumulator {
    pub fn new(kind: Kind) -> Self {
        match kind {
            Kind::Count => Self::Count(0),
            Kind::Sum | Kind::Average => Self::Sum(Sum::default()),
            Kind::Variance | Kind::Deviation => Self::Spread(Spread::default()),
            Kind::Min | Kind::Max | Kind::First | Kind::Last => Self::Best(0, Best::Null),
            Kind::Lag(_) | Kind::Greatest(_) => Self::List(Vec::new()),
            Kind::Frequent(_) => Self::Frequent(Frequent::default()),
            Kind::Distinct => Self::Distinct(Distinct::default()),
            Kind::Quantile(_) => Self::Quantiles(Box::default()),
        }
    }

    /// Takes a [prepared](Kind::prepare) value. Only `lag` counts a NULL.
    #[inline]
    pub fn add(&mut self, kind: Kind, time: i64, value: &Scalar<'_>) {
        if value.is_null() && !matches!(kind, Kind::Lag(_)) {
            return;
        }
        let owned = || (time, value.borrowed().into_owned());
        match (self, kind) {
            (Self::Count(count), _) => *count += 1,
            (Self::Sum(sum), _) => sum.add(value),
            (Self::Spread(spread), _) => spread.add(value.to_float().unwrap_or_default()),
            (Self::Best(since, best), _) => {
                if kind.replaces((time, value), (*since, &best.value())) {
                    (*since, *best) = (time, Best::new(value));
                }
            }
            (Self::List(list), Kind::Lag(count) | Kind::Greatest(count)) => {
                let at = list
                    .partition_point(|kept| kind.compare((time, value), (kept.0, &kept.1)).is_gt());
                if list.len() < count + usize::from(matches!(kind, Kind::Lag(_))) {
                    list.insert(at, owned());
                } else if at > 0 {
                    list[..at].rotate_left(1);
                    list[at - 1] = owned();
                }
            }
            (Self::Frequent(frequent), Kind::Frequent(count)) => frequent.add(value, count),
            (Self::Distinct(distinct), _) => distinct.add(value),
            (Self::Quantiles(quantiles), _) => quantiles.add(value.to_float().unwrap_or_default()),
            _ => unreachable!("an accumulator is made for its kind"),
        }
    }

    /// Adds all that `later` holds.
    pub fn merge(&mut self, kind: Kind, later: &Self) {
        match (self, later, kind) {
            (Self::Count(count), Self::Count(more), _) => *count += more,
            (Self::Sum(sum), Self::Sum(more), _) => sum.merge(more),
            (Self::Spread(spread), Self::Spread(more), _) => spread.merge(more),
            (Self::Best(since, best), Self::Best(time, other), _) => {
                if kind.replaces((*time, &other.value()), (*since, &best.value())) {
                    (*since, *best) = (*time, other.clone());
                }
            }
            (this, Self::List(more), _) => {
                more.iter().for_each(|(time, value)| this.add(kind, *time, value));
            }
            (Self::Frequent(frequent), Self::Frequent(more), Kind::Frequent(count)) => {
                frequent.merge(more, count);
            }
            (Self::Distinct(distinct), Self::Distinct(more), _) => distinct.merge(more),
            (Self::Quantiles(quantiles), Self::Quantiles(more), _) => quantiles.merge(more),
            _ => unreachable!("an accumulator is made for its kind"),
        }
    }

    pub fn result(&self, kind: Kind) -> Scalar<'_> {
        let float = |float: Option<f64>| float.map_or(Scalar::Null, Scalar::finite);
        match (self, kind) {
            (Self::Count(count), _) => Scalar::Integer(*count as i64),
            (Self::Sum(sum), Kind::Sum) => sum.total(),
            (Self::Sum(sum), _) => float(sum.mean()),
            (Self::Spread(spread), Kind::Variance) => float(spread.variance()),
            (Self::Spread(spread), _) => float(spread.variance().map(f64::sqrt)),
            (Self::Best(_, best), _) => best.value(),
            (Self::List(list), Kind::Lag(rows)) => {
                list.iter().nth_back(rows).map_or(Scalar::Null, |(_, value)| value.borrowed())
            }
            (Self::List(list), _) => {
                json::array(list.iter().rev().map(|(_, value)| value.borrowed()))
            }
            (Self::Frequent(frequent), Kind::Frequent(count)) => frequent.top(count),
            (Self::Distinct(distinct), _) => Scalar::Integer(distinct.estimate()),
            (Self::Quantiles(quantiles), Kind::Quantile(fraction)) => float(quantiles.at(fraction)),
            _ => unreachable!("an accumulator is made for its kind"),
        }
    }

    /// The memory that it holds beyond its own size.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Count(_) | Self::Sum(_) | Self::Spread(_) => 0,
            Self::Best(_, best) => best.value().text_bytes(),
            Self::List(list) => {
                list.iter().map(|kept| size_of::<Timed>() + kept.1.text_bytes()).sum()
            }
            Self::Frequent(frequent) => frequent.heap_bytes(),
            Self::Distinct(distinct) => distinct.heap_bytes(),
            Self::Quantiles(quantiles) => quantiles.heap_bytes(),
        }
    }

    pub fn write(&self, out: &mut Writer<'_>) {
        let timed = |out: &mut Writer<'_>, time: i64, value: &Scalar<'_>| {
            out.signed(time);
            out.value(value);
        };
        match self {
            Self::Count(count) => out.unsigned(*count),
            Self::Sum(sum) => sum.write(out),
            Self::Spread(spread) => spread.write(out),
            Self::Best(time, best) => timed(out, *time, &best.value()),
            Self::List(list) => out.list(list, |out, (time, value)| timed(out, *time, value)),
            Self::Frequent(frequent) => frequent.write(out),
            Self::Distinct(distinct) => distinct.write(out),
            Self::Quantiles(quantiles) => quantiles.write(out),
        }
    }

    pub fn read(kind: Kind, from: &mut Reader<'_>) -> Option<Self> {
        let timed = |from: &mut Reader<'_>| Some((from.signed()?, from.value()?.into_owned()));
        match Self::new(kind) {
            Self::Count(_) => from.unsigned().map(Self::Count),
            Self::Sum(_) => Sum::read(from).map(Self::Sum),
            Self::Spread(_) => Spread::read(from).map(Self::Spread),
            Self::Best(..) => Some(Self::Best(from.signed()?, Best::new(&from.value()?))),
            Self::List(_) => from.list(timed).map(Self::List),
            Self::Frequent(_) => Frequent::read(from).map(Self::Frequent),
            Self::Distinct(_) => Distinct::read(from).map(Self::Distinct),
            Self::Quantiles(_) => Quantiles::read(from).map(Box::new).map(Self::Quantiles),
        }
    }
}
