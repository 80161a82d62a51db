//! Statistics of a column that is given as its distinct values and how often each occurs. No request is ever pending.

use std::iter::repeat_n;
use std::ops::Range;

use super::column_stats::{ColumnStats, Ranked, StatResult};
use super::frequencies::Frequencies;
use super::slice::{Center, SliceStats};
use crate::numeric::moments::{Moments, sum_of_cubes};
use crate::numeric::native::{Interval, NativeNumeric};
use crate::numeric::scalar::{Bounds, Scalar};

/// An implementation of `ColumnStats` whose work depends on the number of distinct values, and not on that of the rows.
pub struct CountedStats<T> {
    /// The distinct values in ascending order.
    values: Vec<T>,
    /// How many values come before each distinct one, and at last how many there are in all.
    starts: Vec<u64>,
}

impl<T: NativeNumeric> CountedStats<T> {
    /// Takes finite values with their counts, in any order. A value may be listed more than once.
    pub fn new(mut counts: Vec<(T, u64)>) -> Self {
        counts.sort_unstable_by(|a, b| a.0.order(&b.0));
        let (mut values, mut starts, mut total) = (Vec::new(), Vec::new(), 0);
        for (value, count) in counts.into_iter().filter(|&(_, count)| count > 0) {
            if values.last() != Some(&value) {
                values.push(value);
                starts.push(total);
            }
            total += count;
        }
        starts.push(total);
        Self { values, starts }
    }

    fn indices(&self, span: Bounds) -> Range<usize> {
        let Interval { lower, upper } = Interval::<T>::of(span);
        let start = self.values.partition_point(|&value| value < lower);
        start..self.values.partition_point(|&value| value <= upper).max(start)
    }

    fn counts(&self, span: Bounds) -> impl Iterator<Item = (T, u64)> {
        self.indices(span).map(|index| (self.values[index], self.starts[index + 1] - self.starts[index]))
    }

    fn at(&self, rank: u64) -> T {
        self.values[self.starts.partition_point(|&start| start <= rank) - 1]
    }

    fn all_in(&self, span: Bounds) -> impl Iterator<Item = T> {
        self.counts(span).flat_map(|(value, count)| repeat_n(value, count as usize))
    }
}

impl<T: NativeNumeric> ColumnStats for CountedStats<T> {
    fn is_exact(&self) -> bool {
        T::EXACT
    }

    fn count(&self) -> u64 {
        self.starts[self.values.len()]
    }

    fn count_in(&mut self, span: Bounds) -> StatResult<u64> {
        let indices = self.indices(span);
        Ok(self.starts[indices.end] - self.starts[indices.start])
    }

    fn moments(&mut self, span: Bounds) -> StatResult<Moments> {
        Ok(self
            .counts(span)
            .map(|(value, count)| Moments::repeated(value.real(), count))
            .fold(Moments::default(), Moments::merge))
    }

    fn ranked(&mut self, ranks: &[u64]) -> StatResult<Ranked> {
        Ok(Ranked::of(ranks, |rank| self.at(rank).real()))
    }

    fn ranked_distances(&mut self, median: Scalar, ranks: &[u64]) -> StatResult<Ranked> {
        let center = Center::<T>::new(median);
        let distances =
            CountedStats::new(self.counts(Bounds::ALL).map(|(value, count)| (center.distance(value), count)).collect());
        Ok(Ranked::of(ranks, |rank| center.real(distances.at(rank))))
    }

    fn sorted(&mut self, span: Bounds) -> StatResult<Vec<Scalar>> {
        Ok(self.all_in(span).map(T::real).collect())
    }

    fn distinct(&mut self, most: usize) -> StatResult<Option<usize>> {
        Ok(Some(self.values.len()).filter(|&distinct| distinct <= most))
    }

    fn frequencies(&mut self, first: Scalar, width: usize) -> StatResult<Option<Vec<u64>>> {
        let mut frequencies = Frequencies::new(first, width);
        let span = Bounds { lower: first, ..Bounds::ALL };
        self.counts(span).for_each(|(value, count)| frequencies.add_repeated(value, count));
        Ok(frequencies.finish())
    }

    fn third_moment(&mut self, center: Scalar, spread: f64) -> StatResult<f64> {
        Ok(self.counts(Bounds::ALL).map(|(value, count)| count as f64 * sum_of_cubes(&[value], center, spread)).sum())
    }

    fn medcouple(&mut self, median: Scalar) -> StatResult<f64> {
        SliceStats::new(self.all_in(Bounds::ALL).collect()).medcouple(median)
    }
}
