//! The count, extremes, mean and standard deviation of values, in a state that can be merged.

use arrow::datatypes::i256;
use serde::{Deserialize, Serialize};

use super::decimal::DecimalLiteral;
use super::native::NativeNumeric;
use super::scalar::Scalar;
use super::sum::CompensatedSum;
use crate::simd::fold_lanes;

/// A mergeable summary of values: their count, extremes, sum and sum of squared deviations.
///
/// The mean is accurate to the last digit however the values are ordered and partitioned, and neither a huge value nor
/// a large common offset spoils the standard deviation.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Moments {
    pub count: u64,
    pub min: Scalar,
    pub max: Scalar,
    /// The power of two that values are multiplied by, so that squares neither overflow nor vanish.
    scale_down: f64,
    sum: Scalar,
    /// The rounding error of `sum`, if that is a float.
    compensation: f64,
    /// The sum of squared deviations from the mean.
    squares: f64,
}

impl Default for Moments {
    #[inline]
    fn default() -> Self {
        Self {
            count: 0,
            min: Scalar::INFINITY,
            max: Scalar::NEG_INFINITY,
            scale_down: 1.0,
            sum: Scalar::ZERO,
            compensation: 0.0,
            squares: 0.0,
        }
    }
}

impl Moments {
    /// Computes the moments of `values`, which must be finite.
    #[inline]
    pub fn of<T: NativeNumeric>(values: &[T]) -> Self {
        // A block is small enough to stay in the CPU cache while it is read repeatedly.
        values.chunks(4096).map(Self::of_block).fold(Self::default(), Self::merge)
    }

    #[inline]
    fn of_block<T: NativeNumeric>(values: &[T]) -> Self {
        let (lows, highs) = fold_lanes(values, (T::GREATEST, T::LEAST), |(min, max), value| {
            (if value < min { value } else { min }, if value > max { value } else { max })
        });
        let min = lows.into_iter().min_by(T::order).unwrap_or_default().real();
        let max = highs.into_iter().max_by(T::order).unwrap_or_default().real();
        let scale_down = zoom_for(min, max);
        let (sum, compensation) = T::sum(values, scale_down);
        let unspread = Self { count: values.len() as u64, min, max, scale_down, sum, compensation, squares: 0.0 };
        if min == max {
            return unspread;
        }
        let (mean, rest) = unspread.zoomed_mean();
        let squares = if scale_down == 1.0 {
            let (center, left_out) = T::split(mean);
            let offset = left_out + rest;
            sum_of_squares(values, move |value| value.minus(center) - offset)
        } else {
            let mean = mean.float();
            sum_of_squares(values, move |value| value.minus(T::default()) * scale_down - mean - rest)
        };
        Self { squares, ..unspread }
    }

    /// Returns the moments of `count` copies of `value`.
    #[inline]
    pub fn repeated(value: Scalar, count: u64) -> Self {
        if count == 0 {
            return Self::default();
        }
        let scale_down = zoom_for(value, value);
        let (sum, compensation) = match value {
            Scalar::Float(float) => {
                let product = float * scale_down * count as f64;
                (Scalar::Float(product), (float * scale_down).mul_add(count as f64, -product))
            }
            Scalar::Exact(_) => (
                value.times(DecimalLiteral { float: count as f64, digits: i256::from_i128(count.into()), exponent: 0 }),
                0.0,
            ),
        };
        Self { count, min: value, max: value, scale_down, sum, compensation, squares: 0.0 }
    }

    /// Combines the moments of two sets of values, by the update formula of Chan, Golub and LeVeque.
    #[inline]
    pub fn merge(self, other: Self) -> Self {
        if self.count == 0 || other.count == 0 {
            return if self.count == 0 { other } else { self };
        }
        let (min, max) = (self.min.min(other.min), self.max.max(other.max));
        let scale_down = zoom_for(min, max);
        let (a, b) = (self.zoomed(scale_down), other.zoomed(scale_down));
        let ((a_mean, a_rest), (b_mean, b_rest)) = (a.zoomed_mean(), b.zoomed_mean());
        let gap = if min == max { 0.0 } else { (b_mean - a_mean).float() + (b_rest - a_rest) };
        let count = a.count + b.count;
        let between = gap * gap * (a.count as f64 * b.count as f64 / count as f64);
        let (sum, compensation) = match (a.sum, b.sum) {
            (Scalar::Float(a_sum), Scalar::Float(b_sum)) => {
                let total = CompensatedSum { sum: a_sum, compensation: a.compensation }
                    + CompensatedSum { sum: b_sum, compensation: b.compensation };
                (Scalar::Float(total.sum), total.compensation)
            }
            (a_sum, b_sum) => (a_sum + b_sum, a.compensation + b.compensation),
        };
        Self { count, min, max, scale_down, sum, compensation, squares: a.squares + b.squares + between }
    }

    /// Returns the mean. There must be at least one value.
    #[inline]
    pub fn mean(&self) -> Scalar {
        let mean = match self.zoomed_mean() {
            (Scalar::Float(mean), rest) => Scalar::Float((mean + rest) / self.scale_down),
            (exact, _) => exact,
        };
        mean.max(self.min).min(self.max)
    }

    /// Returns the standard deviation, or `None` if `ddof` leaves no degree of freedom.
    #[inline]
    pub fn deviation(&self, ddof: u64) -> Option<f64> {
        Some((deviation(self.squares, self.count, ddof)? / self.scale_down).min(f64::MAX))
    }

    /// Returns the mean multiplied by `scale_down`, and its rounding error.
    #[inline]
    fn zoomed_mean(&self) -> (Scalar, f64) {
        let count = self.count.max(1);
        match (self.sum, self.sum.over(count)) {
            (Scalar::Float(sum), Scalar::Float(mean)) => {
                (Scalar::Float(mean), ((-mean).mul_add(count as f64, sum) + self.compensation) / count as f64)
            }
            (_, exact) => (exact, 0.0),
        }
    }

    #[inline]
    fn zoomed(self, scale_down: f64) -> Self {
        if scale_down == self.scale_down {
            return self;
        }
        // This divides and then multiplies, because the ratio of two scale factors may not fit in a double.
        let rezoom = |zoomed: f64| zoomed / self.scale_down * scale_down;
        let sum = Scalar::Float(rezoom(self.sum.float()));
        Self { scale_down, sum, compensation: rezoom(self.compensation), squares: rezoom(rezoom(self.squares)), ..self }
    }
}

/// Returns the standard deviation, given the sum of squared deviations from the mean. Returns `None` if `ddof` leaves
/// no degree of freedom.
#[inline(always)]
pub fn deviation(squares: f64, count: u64, ddof: u64) -> Option<f64> {
    (count > ddof).then(|| (squares / (count - ddof) as i64 as f64).sqrt())
}

#[inline]
fn zoom_for(min: Scalar, max: Scalar) -> f64 {
    let (Scalar::Float(min), Scalar::Float(max)) = (min, max) else { return 1.0 };
    match min.abs().max(max.abs()) {
        1e100.. => 2f64.powi(-600),
        size if size > 0.0 && size < 1e-100 => 2f64.powi(600),
        _ => 1.0,
    }
}

#[inline]
fn sum_of_squares<T: Copy>(values: &[T], deviation: impl Fn(T) -> f64 + Copy) -> f64 {
    let add = move |(sum, unused), value| (sum + deviation(value) * deviation(value), unused);
    fold_lanes(values, (0.0, 0.0), add).0.iter().sum()
}

#[inline]
pub fn sum_of_cubes<T: NativeNumeric>(values: &[T], center: Scalar, spread: f64) -> f64 {
    let (near, rest) = T::split(center);
    let weight = (1.0 / spread).min(f64::MAX);
    let add = move |(sum, unused): (f64, f64), value: T| {
        let score = (value.minus(near) - rest) * weight;
        (sum + score * score * score, unused)
    };
    fold_lanes(values, (0.0, 0.0), add).0.iter().sum()
}
