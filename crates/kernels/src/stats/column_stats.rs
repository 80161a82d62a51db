//! The statistics that a rule may request about the values that it is fitted on.

use crate::numeric::decimal::DecimalLiteral;
use crate::numeric::moments::Moments;
use crate::numeric::scalar::{Bounds, Scalar};

/// A signal that the statistic needs another pass over the values.
#[derive(Debug)]
pub struct Pending;

/// A statistic, or `Pending` if it is not available until after another pass.
pub type StatResult<T> = Result<T, Pending>;

/// The values at up to four ranks. A rolling window requests them for every row, so they are not on the heap.
pub struct Ranked([Scalar; 4]);

impl Ranked {
    #[inline(always)]
    pub fn of<I: Copy>(items: &[I], mut value: impl FnMut(I) -> Scalar) -> Self {
        let mut values = [Scalar::ZERO; 4];
        for (index, &item) in items.iter().enumerate() {
            values[index] = value(item);
        }
        Self(values)
    }
}

impl std::ops::Index<usize> for Ranked {
    type Output = Scalar;

    #[inline(always)]
    fn index(&self, position: usize) -> &Scalar {
        &self.0[position]
    }
}

/// The statistics of one column, against which a univariate rule is written.
///
/// A rule sees only statistics, never values, so it is written once for every type and every way of storing the values.
/// It is fitted as follows:
///
/// 1. The rule calls the methods that it needs. Each returns its statistic if that is available.
/// 2. If a statistic needs another pass over the values, the method records the request and returns `Pending`, which
///    the rule propagates with `?`.
/// 3. One pass computes the pending requests of all rules together.
/// 4. The rule runs again from its start, and so on until nothing that it needs is pending.
///
/// Requests that are made before the first `?` share a pass, so make independent requests before unwrapping any.
pub trait ColumnStats {
    /// Returns whether the values are integers or decimals.
    fn is_exact(&self) -> bool;

    fn count(&self) -> u64;

    fn count_in(&mut self, span: Bounds) -> StatResult<u64>;

    fn moments(&mut self, span: Bounds) -> StatResult<Moments>;

    /// Returns the values at up to four ascending `ranks`, counted from 0.
    fn ranked(&mut self, ranks: &[u64]) -> StatResult<Ranked>;

    /// Returns the values at any number of ascending `ranks`.
    fn ranked_all(&mut self, ranks: &[u64]) -> StatResult<Vec<Scalar>> {
        ranks.iter().map(|&rank| Ok(self.ranked(&[rank])?[0])).collect()
    }

    /// Returns the absolute deviations from `median` at up to four ascending `ranks`. They are exact up to the median
    /// deviation, and larger ones may saturate.
    fn ranked_distances(&mut self, median: Scalar, ranks: &[u64]) -> StatResult<Ranked>;

    /// Returns the values within `span` in ascending order. They are held in memory, so request few.
    fn sorted(&mut self, span: Bounds) -> StatResult<Vec<Scalar>>;

    /// Returns the number of distinct values, or `None` if there are more than `most`.
    fn distinct(&mut self, most: usize) -> StatResult<Option<usize>>;

    /// Counts how often each of the `width` whole numbers from `first` on occurs. Returns `None` if other values lie
    /// between them.
    fn frequencies(&mut self, first: Scalar, width: usize) -> StatResult<Option<Vec<u64>>>;

    /// Returns the sum of `((value - center) / spread)^3` over all values.
    fn third_moment(&mut self, center: Scalar, spread: f64) -> StatResult<f64>;

    /// Returns the medcouple, a robust measure of skewness. This holds a copy of every value in memory.
    fn medcouple(&mut self, median: Scalar) -> StatResult<f64>;

    // The methods below are derived from those above. All need at least one value.

    /// Returns the mean and the standard deviation, or `None` if `ddof` leaves no degree of freedom.
    #[inline]
    fn mean_and_deviation(&mut self, ddof: u64) -> StatResult<Option<(Scalar, f64)>> {
        mean_and_deviation_of(self, ddof)
    }

    /// Returns two quantiles by linear interpolation (type 7). The lower probability must come first.
    #[inline(always)]
    fn quantiles(&mut self, probabilities: [DecimalLiteral; 2]) -> StatResult<Bounds> {
        let last = self.count() - 1;
        let (low, low_fraction) = probabilities[0].of(last, self.is_exact());
        let (high, high_fraction) = probabilities[1].of(last, self.is_exact());
        let (low, high) = (low.min(last), high.min(last));
        let (after_low, after_high) = ((low + 1).min(last), (high + 1).min(last));
        // Both quantiles can lie between the same two values.
        let values = self.ranked(&[low, after_low.min(high), after_low.max(high), after_high])?;
        let (after_low, at_high) = if low == high { (values[2], values[1]) } else { (values[1], values[2]) };
        Ok(Bounds { lower: values[0].toward(after_low, low_fraction), upper: at_high.toward(values[3], high_fraction) })
    }

    #[inline(always)]
    fn median(&mut self) -> StatResult<Scalar> {
        self.median_of_ranks(0, self.count())
    }

    /// Returns the median of the `count` values from rank `first` on.
    #[inline(always)]
    fn median_of_ranks(&mut self, first: u64, count: u64) -> StatResult<Scalar> {
        let middle = self.ranked(&middle_ranks(count).map(|rank| first + rank))?;
        Ok(middle[0].midpoint(middle[1]))
    }

    #[inline(always)]
    fn median_distance(&mut self, median: Scalar) -> StatResult<Scalar> {
        let middle = self.ranked_distances(median, &middle_ranks(self.count()))?;
        Ok(middle[0].midpoint(middle[1]))
    }

    #[inline]
    fn mean_distance(&mut self, center: Scalar) -> StatResult<f64> {
        let (below, above) = (self.moments(Bounds::below(center)), self.moments(Bounds::above(center)));
        let share = |side: Moments| match side.count {
            0 => 0.0,
            count => (side.mean() - center).float().abs() * (count as f64 / self.count() as f64),
        };
        Ok(share(below?) + share(above?))
    }

    /// Returns the moments of the values that remain when `cut` are removed from each end. `cut` must be less than half
    /// of the count.
    #[inline]
    fn trimmed(&mut self, cut: u64) -> StatResult<Moments> {
        let kept = self.count() - 2 * cut;
        let ends = self.ranked(&[cut, cut + kept - 1])?;
        let (low, high) = (ends[0], ends[1]);
        if low == high {
            return Ok(Moments::repeated(low, kept));
        }
        let between = self.moments(Bounds::above(low).within(Bounds::below(high)));
        let low_ties = self.count_in(Bounds { upper: low, ..Bounds::ALL })? - cut;
        let between = between?;
        let high_ties = kept - low_ties - between.count;
        Ok(Moments::repeated(low, low_ties).merge(between).merge(Moments::repeated(high, high_ties)))
    }
}

/// The ratio of a normal distribution's standard deviation to its mean absolute deviation.
pub const NORMAL_DEVIATION_RATIO: f64 = 1.2533141373155;

pub const QUARTILES: [DecimalLiteral; 2] = [DecimalLiteral::constant(25, 2), DecimalLiteral::constant(75, 2)];

#[inline]
pub fn mean_and_deviation_of<F: ColumnStats + ?Sized>(stats: &mut F, ddof: u64) -> StatResult<Option<(Scalar, f64)>> {
    let moments = stats.moments(Bounds::ALL)?;
    Ok(moments.deviation(ddof).map(|deviation| (moments.mean(), deviation)))
}

#[inline(always)]
fn middle_ranks(count: u64) -> [u64; 2] {
    [(count - 1) / 2, count / 2]
}

/// Repeats passes over the values until every fit has its result, and returns the results in the order of `fits`.
///
/// `attempt` returns a fit's result, or else the empty state that the fit needs filled. `pass` receives those states,
/// each with its fit's index. It fills them all in one scan of the values and hands each back to its fit.
#[inline]
pub fn run_passes<Fit, State, Output, Error>(
    fits: &mut [Fit],
    mut attempt: impl FnMut(usize, &mut Fit) -> Result<Result<Output, State>, Error>,
    mut pass: impl FnMut(Vec<(usize, State)>, &mut [Fit]) -> Result<(), Error>,
) -> Result<Vec<Output>, Error> {
    let mut outputs: Vec<Option<Output>> = fits.iter().map(|_| None).collect();
    loop {
        let mut pending = Vec::new();
        for (index, (fit, output)) in
            fits.iter_mut().zip(&mut outputs).enumerate().filter(|(_, (_, output))| output.is_none())
        {
            match attempt(index, fit)? {
                Ok(result) => *output = Some(result),
                Err(state) => pending.push((index, state)),
            }
        }
        if pending.is_empty() {
            return Ok(outputs.into_iter().flatten().collect());
        }
        pass(pending, fits)?;
    }
}
