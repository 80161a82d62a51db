//! Facts about values that lie together in memory, as one group's do. No answer is ever pending.

use serde::{Deserialize, Serialize};

use super::column_stats::{Asked, Facts, Ranked};
use super::medcouple::medcouple;
use super::select::select;
use crate::numeric::moments::{Moments, sum_of_cubes};
use crate::numeric::native::{Interval, Value};
use crate::numeric::scalar::{Real, Rounding, Span};
use crate::numeric::scan::{count_in, gather_distinct, keep_in, map_into};

/// Finite values, in an order that questions are free to change.
#[derive(Default)]
pub struct Held<T: Value> {
    pub values: Vec<T>,
    scratch: Vec<T>,
    distances: Vec<T::Distance>,
}

impl<T: Value> Held<T> {
    pub fn new(values: Vec<T>) -> Self {
        Self { values, ..Self::default() }
    }
}

impl<T: Value> Facts for Held<T> {
    fn is_exact(&self) -> bool {
        T::EXACT
    }

    fn count(&self) -> u64 {
        self.values.len() as u64
    }

    fn count_in(&mut self, span: Span) -> Asked<u64> {
        Ok(count_in(&self.values, Interval::of(span)))
    }

    fn moments(&mut self, span: Span) -> Asked<Moments> {
        Ok(Moments::of(keep_in(&self.values, Interval::of(span), &mut self.scratch)))
    }

    fn ranked(&mut self, ranks: &[u64]) -> Asked<Ranked> {
        Ok(Ranked::of(&select(&mut self.values, ranks), T::real))
    }

    fn ranked_distances(&mut self, median: Real, ranks: &[u64]) -> Asked<Ranked> {
        let center = Center::<T>::new(median);
        center.distances(&self.values, &mut self.distances);
        Ok(Ranked::of(&select(&mut self.distances, ranks), |distance| center.real(distance)))
    }

    fn sorted(&mut self, span: Span) -> Asked<Vec<Real>> {
        let mut values = keep_in(&self.values, Interval::of(span), &mut self.scratch).to_vec();
        values.sort_unstable_by(T::order);
        Ok(values.into_iter().map(T::real).collect())
    }

    fn distinct(&mut self, most: usize) -> Asked<Option<usize>> {
        self.scratch.clear();
        gather_distinct(&self.values, &mut self.scratch, most);
        Ok(Some(self.scratch.len()).filter(|&distinct| distinct <= most))
    }

    fn cubes(&mut self, center: Real, spread: f64) -> Asked<f64> {
        Ok(sum_of_cubes(&self.values, center, spread))
    }

    fn medcouple(&mut self, median: Real) -> Asked<f64> {
        Ok(medcouple(&self.values, median))
    }
}

/// A median to measure from. That of an exact column can lie halfway between two steps.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Center<T: Value> {
    #[serde(with = "crate::numeric::serde_native::one")]
    low: T::Distance,
    #[serde(with = "crate::numeric::serde_native::one")]
    high: T::Distance,
    half_step: Real,
}

impl<T: Value> Center<T> {
    #[inline(always)]
    pub fn new(median: Real) -> Self {
        let low = T::Distance::rounded(median, Rounding::Down);
        Self { low, high: T::Distance::rounded(median, Rounding::Up), half_step: median - low.real() }
    }

    /// Short of the half step that `real` adds.
    #[inline(always)]
    pub fn distance(&self, value: T) -> T::Distance {
        value.distance(self.low, self.high)
    }

    pub fn distances(&self, values: &[T], distances: &mut Vec<T::Distance>) {
        let (low, high) = (self.low, self.high);
        map_into(values, distances, move |value| value.distance(low, high));
    }

    #[inline(always)]
    pub fn real(&self, distance: T::Distance) -> Real {
        distance.real() + self.half_step
    }
}
