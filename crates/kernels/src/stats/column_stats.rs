//! What a rule may ask about the values that it is fitted on.
//!
//! A rule never sees values, only answers, so it is written once for every type and for every way
//! of holding the values. Where an answer takes another pass over them, the question is noted and
//! `Pending` is returned. The rule passes that up with `?`, one round answers the open questions
//! of all rules together, and the rule runs again from its start. Questions that are asked before
//! the first `?` share a round.

use crate::numeric::decimal::DecimalLiteral;
use crate::numeric::moments::Moments;
use crate::numeric::scalar::{Bounds, Scalar};

/// The answer needs another round.
#[derive(Debug)]
pub struct Pending;

pub type StatResult<T> = Result<T, Pending>;

/// The answers to a question for ranks. A frame asks for each of its rows, so they are not on the heap.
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

pub trait ColumnStats {
    /// Whether the values are integers or decimals.
    fn is_exact(&self) -> bool;

    fn count(&self) -> u64;

    fn count_in(&mut self, span: Bounds) -> StatResult<u64>;

    fn moments(&mut self, span: Bounds) -> StatResult<Moments>;

    /// The values at up to four ascending `ranks`, counted from 0.
    fn ranked(&mut self, ranks: &[u64]) -> StatResult<Ranked>;

    /// The same for distances from the median. Exact up to the median distance.
    fn ranked_distances(&mut self, median: Scalar, ranks: &[u64]) -> StatResult<Ranked>;

    /// The values in `span`, ascending. They are held in memory, so ask for few.
    fn sorted(&mut self, span: Bounds) -> StatResult<Vec<Scalar>>;

    /// How many different values there are, unless more than `most`.
    fn distinct(&mut self, most: usize) -> StatResult<Option<usize>>;

    /// The sum of the cubes of the values' distances from `center`, each in units of `spread`.
    fn cubes(&mut self, center: Scalar, spread: f64) -> StatResult<f64>;

    /// Holds a copy of every value in memory.
    fn medcouple(&mut self, median: Scalar) -> StatResult<f64>;

    // These follow from the answers above. All need at least one value.

    /// `None` if `ddof` leaves no degree of freedom.
    #[inline]
    fn mean_and_deviation(&mut self, ddof: u64) -> StatResult<Option<(Scalar, f64)>> {
        mean_and_deviation_of(self, ddof)
    }

    /// Two type 7 quantiles, the lower first.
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

    /// The median of the `count` values from rank `first` on.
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

    /// Of the values that are left when `cut`, less than half, are taken from each end.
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

/// A normal distribution's standard deviation over its mean absolute deviation.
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

/// Repeats passes over the values until every fit has its result. Returns those in the order of `fits`.
///
/// `attempt` gives a fit's result, or else the empty state that it needs filled. `pass` fills all those states in one
/// reading of the values, and hands each back to its fit, whose index stands beside it.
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
