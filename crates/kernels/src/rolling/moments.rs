//! The mean and the deviation of a frame that slides, in constant time a step.
//!
//! Nothing is ever subtracted, so a spike that has left the frame leaves no trace. The frame is split at a seam.
//! The part after it grows value by value. For the part before it, the sums from every start to the seam were made
//! when the seam was set, and a new seam is set when the start passes it.

use std::ops::Range;

use crate::numeric::native::NativeNumeric;

/// Of values measured from an origin among them, so that a common offset costs no digits.
#[derive(Clone, Copy, Default)]
pub struct Sums {
    pub count: f64,
    pub sum: f64,
    /// Of the deviations from the mean.
    pub squares: f64,
}

impl Sums {
    /// The update of Youngs and Cramer.
    #[inline(always)]
    fn with(self, value: f64) -> Self {
        let gap = self.count * value - self.sum;
        let count = self.count + 1.0;
        Self { count, sum: self.sum + value, squares: self.squares + gap * gap / (count * self.count).max(1.0) }
    }

    /// Both from the same origin.
    #[inline(always)]
    pub fn merge(self, other: Self) -> Self {
        let (count, gap) = (self.count + other.count, self.sum * other.count - other.sum * self.count);
        let between = gap * gap / (self.count * other.count * count).max(1.0);
        Self { count, sum: self.sum + other.sum, squares: self.squares + other.squares + between }
    }

    /// From an origin that lies `distance` lower.
    pub fn shifted(self, distance: f64) -> Self {
        Self { sum: self.sum + self.count * distance, ..self }
    }
}

#[derive(Default)]
pub struct RollingMoments {
    seam: usize,
    /// From each start to the seam, the nearest start first.
    before: Vec<Sums>,
    after: Sums,
    end: usize,
}

impl RollingMoments {
    /// Whether the squares of such a value's distances neither overflow nor vanish.
    pub fn can_hold<T: NativeNumeric>(value: T) -> bool {
        let size = value.minus(T::default()).abs();
        (size < 1e100) & ((size > 1e-100) | (size == 0.0))
    }

    /// Of a frame that is not empty, with their origin.
    #[inline(always)]
    pub fn sums<T: NativeNumeric>(&mut self, values: &[T], frame: Range<usize>) -> (T, Sums) {
        if frame.start >= self.seam || self.seam - frame.start > self.before.len() || frame.end < self.end {
            self.set_seam(&values[..frame.end], frame.start);
        }
        let origin = values[self.seam - 1];
        while self.end < frame.end {
            self.after = self.after.with(values[self.end].minus(origin));
            self.end += 1;
        }
        (origin, self.before[self.seam - 1 - frame.start].merge(self.after))
    }

    fn set_seam<T: NativeNumeric>(&mut self, values: &[T], start: usize) {
        let (origin, mut sums) = (values[values.len() - 1], Sums::default());
        self.before.clear();
        self.before.extend(values[start..].iter().rev().map(|value| {
            sums = sums.with(value.minus(origin));
            sums
        }));
        (self.seam, self.end, self.after) = (values.len(), values.len(), Sums::default());
    }
}
