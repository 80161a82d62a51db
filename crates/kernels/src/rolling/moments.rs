//! The mean and standard deviation of a sliding frame, in amortised constant time per step.
//!
//! Nothing is ever subtracted, so a spike that has left the frame leaves no rounding error behind. The frame is split
//! at a pivot, `pivot`. The sums after the pivot grow value by value. The sums from every possible start to the pivot
//! are computed when the pivot is set, and a new pivot is set when the frame's start reaches it.

use std::ops::Range;

use crate::numeric::native::NativeNumeric;

/// The count and sums of some values. The values are measured from an origin among them, so that a common offset costs
/// no precision.
#[derive(Clone, Copy, Default)]
pub struct Sums {
    pub count: f64,
    pub sum: f64,
    /// The sum of squared deviations from the mean.
    pub squares: f64,
}

impl Sums {
    /// Adds one value, by the update formula of Youngs and Cramer.
    #[inline(always)]
    fn with(self, value: f64) -> Self {
        let gap = self.count * value - self.sum;
        let count = self.count + 1.0;
        Self { count, sum: self.sum + value, squares: self.squares + gap * gap / (count * self.count).max(1.0) }
    }

    /// Combines two sets of sums, which must have the same origin.
    #[inline(always)]
    pub fn merge(self, other: Self) -> Self {
        let (count, gap) = (self.count + other.count, self.sum * other.count - other.sum * self.count);
        let between = gap * gap / (self.count * other.count * count).max(1.0);
        Self { count, sum: self.sum + other.sum, squares: self.squares + other.squares + between }
    }

    /// Returns the same sums, measured from an origin that lies `distance` lower.
    pub fn shifted(self, distance: f64) -> Self {
        Self { sum: self.sum + self.count * distance, ..self }
    }
}

/// The sums of a sliding frame, maintained by two-stack aggregation.
#[derive(Default)]
pub struct RollingMoments {
    pivot: usize,
    /// The sums from each start to the pivot, with the nearest start first.
    before: Vec<Sums>,
    after: Sums,
    end: usize,
}

impl RollingMoments {
    /// Returns whether the value's magnitude is moderate, so that squared differences neither overflow nor underflow.
    pub fn can_hold<T: NativeNumeric>(value: T) -> bool {
        let size = value.minus(T::default()).abs();
        (size < 1e100) & ((size > 1e-100) | (size == 0.0))
    }

    /// Returns the origin and the sums of `frame`, which must not be empty.
    #[inline(always)]
    pub fn sums<T: NativeNumeric>(&mut self, values: &[T], frame: Range<usize>) -> (T, Sums) {
        if frame.start >= self.pivot || self.pivot - frame.start > self.before.len() || frame.end < self.end {
            self.set_seam(&values[..frame.end], frame.start);
        }
        let origin = values[self.pivot - 1];
        while self.end < frame.end {
            self.after = self.after.with(values[self.end].minus(origin));
            self.end += 1;
        }
        (origin, self.before[self.pivot - 1 - frame.start].merge(self.after))
    }

    fn set_seam<T: NativeNumeric>(&mut self, values: &[T], start: usize) {
        let (origin, mut sums) = (values[values.len() - 1], Sums::default());
        self.before.clear();
        self.before.extend(values[start..].iter().rev().map(|value| {
            sums = sums.with(value.minus(origin));
            sums
        }));
        (self.pivot, self.end, self.after) = (values.len(), values.len(), Sums::default());
    }
}
