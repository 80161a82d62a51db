//! Statistics of values that are contiguous in memory, as one group's are. No request is ever pending.

use serde::{Deserialize, Serialize};

use super::column_stats::{ColumnStats, Ranked, StatResult};
use super::frequencies::Frequencies;
use super::medcouple::medcouple;
use super::select::select;
use crate::numeric::moments::{Moments, sum_of_cubes};
use crate::numeric::native::{Interval, NativeNumeric};
use crate::numeric::scalar::{Bounds, Rounding, Scalar};
use crate::numeric::scan::{count_in, gather_distinct, keep_in, map_into};

/// An implementation of `ColumnStats` over a vector of finite values, which requests may reorder.
#[derive(Default)]
pub struct SliceStats<T: NativeNumeric> {
    pub values: Vec<T>,
    scratch: Vec<T>,
    distances: Vec<T::Distance>,
}

impl<T: NativeNumeric> SliceStats<T> {
    pub fn new(values: Vec<T>) -> Self {
        Self { values, ..Self::default() }
    }
}

impl<T: NativeNumeric> ColumnStats for SliceStats<T> {
    fn is_exact(&self) -> bool {
        T::EXACT
    }

    fn count(&self) -> u64 {
        self.values.len() as u64
    }

    fn count_in(&mut self, span: Bounds) -> StatResult<u64> {
        Ok(count_in(&self.values, Interval::of(span)))
    }

    fn moments(&mut self, span: Bounds) -> StatResult<Moments> {
        Ok(Moments::of(keep_in(&self.values, Interval::of(span), &mut self.scratch)))
    }

    fn ranked(&mut self, ranks: &[u64]) -> StatResult<Ranked> {
        Ok(Ranked::of(&select(&mut self.values, ranks), T::real))
    }

    fn ranked_all(&mut self, ranks: &[u64]) -> StatResult<Vec<Scalar>> {
        Ok(select(&mut self.values, ranks).into_iter().map(T::real).collect())
    }

    fn ranked_distances(&mut self, median: Scalar, ranks: &[u64]) -> StatResult<Ranked> {
        let center = Center::<T>::new(median);
        center.distances(&self.values, &mut self.distances);
        Ok(Ranked::of(&select(&mut self.distances, ranks), |distance| center.real(distance)))
    }

    fn sorted(&mut self, span: Bounds) -> StatResult<Vec<Scalar>> {
        let mut values = keep_in(&self.values, Interval::of(span), &mut self.scratch).to_vec();
        values.sort_unstable_by(T::order);
        Ok(values.into_iter().map(T::real).collect())
    }

    fn distinct(&mut self, most: usize) -> StatResult<Option<usize>> {
        self.scratch.clear();
        gather_distinct(&self.values, &mut self.scratch, most);
        Ok(Some(self.scratch.len()).filter(|&distinct| distinct <= most))
    }

    fn frequencies(&mut self, first: Scalar, width: usize) -> StatResult<Option<Vec<u64>>> {
        let mut frequencies = Frequencies::new(first, width);
        frequencies.add(&self.values, &mut self.scratch);
        Ok(frequencies.finish())
    }

    fn third_moment(&mut self, center: Scalar, spread: f64) -> StatResult<f64> {
        Ok(sum_of_cubes(&self.values, center, spread))
    }

    fn medcouple(&mut self, median: Scalar) -> StatResult<f64> {
        Ok(medcouple(&self.values, median))
    }
}

/// A median to measure distances from. The median of an exact column can lie halfway between two integers.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Center<T: NativeNumeric> {
    #[serde(with = "crate::numeric::serde_native::one")]
    low: T::Distance,
    #[serde(with = "crate::numeric::serde_native::one")]
    high: T::Distance,
    half_step: Scalar,
}

impl<T: NativeNumeric> Center<T> {
    #[inline(always)]
    pub fn new(median: Scalar) -> Self {
        let low = T::Distance::rounded(median, Rounding::Down);
        Self { low, high: T::Distance::rounded(median, Rounding::Up), half_step: median - low.real() }
    }

    /// Returns the distance from the median, without the 0.5 that `real` adds when the median lies between two
    /// integers.
    #[inline(always)]
    pub fn distance(&self, value: T) -> T::Distance {
        value.distance(self.low, self.high)
    }

    pub fn distances(&self, values: &[T], distances: &mut Vec<T::Distance>) {
        let (low, high) = (self.low, self.high);
        map_into(values, distances, move |value| value.distance(low, high));
    }

    #[inline(always)]
    pub fn real(&self, distance: T::Distance) -> Scalar {
        distance.real() + self.half_step
    }
}
