//! The native types that columns are computed in.

use std::cmp::Ordering;

use arrow::datatypes::{ArrowNativeType, i256};
use half::f16;
use serde::{Deserialize, Serialize};

use super::scalar::{Bounds, Rounding, Scalar, to_float};
use super::sum::{CompensatedSum, two_sum};
use crate::simd::fold_lanes;

/// A native type that statistics are computed in: a float, or an integer that may be a decimal's unscaled value.
pub trait NativeNumeric: ArrowNativeType {
    /// Whether the type holds integers or decimals, whose arithmetic is exact.
    const EXACT: bool;
    const LEAST: Self;
    const GREATEST: Self;

    fn real(self) -> Scalar;

    /// Converts `real` to this type. Integer types saturate at their limits.
    fn rounded(real: Scalar, rounding: Rounding) -> Self;

    /// Returns the value of this type that is nearest to `real`, and the remainder.
    #[inline(always)]
    fn split(real: Scalar) -> (Self, f64) {
        let near = Self::rounded(real, Rounding::Nearest);
        (near, (real - near.real()).float())
    }

    /// Returns `self - other`, rounded only after the subtraction.
    fn minus(self, other: Self) -> f64;

    /// Returns the sum of the values, each multiplied by `scale_down` (1 for exact types), and its rounding error.
    fn sum(values: &[Self], scale_down: f64) -> (Scalar, f64);

    /// A type that holds how far apart two values are.
    type Distance: NativeNumeric;

    /// Returns how far the value lies outside `low..=high`. No value may lie strictly between the two.
    fn distance(self, low: Self::Distance, high: Self::Distance) -> Self::Distance;

    /// Compares two values, neither of which may be NaN.
    #[inline(always)]
    fn order(&self, other: &Self) -> Ordering {
        if self < other {
            Ordering::Less
        } else if self > other {
            Ordering::Greater
        } else {
            Ordering::Equal
        }
    }
}

/// `Bounds` converted to a native type. It contains exactly those values of the type that lie within the bounds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(bound = "T: NativeNumeric")]
pub struct Interval<T> {
    #[serde(with = "crate::numeric::serde_native::one")]
    pub lower: T,
    #[serde(with = "crate::numeric::serde_native::one")]
    pub upper: T,
}

impl<T: NativeNumeric> Interval<T> {
    pub const EMPTY: Self = Self { lower: T::GREATEST, upper: T::LEAST };

    #[inline]
    pub fn of(span: Bounds) -> Self {
        let lower = T::rounded(span.lower, Rounding::Up);
        let upper = T::rounded(span.upper, Rounding::Down);
        let beyond_the_top = lower == T::GREATEST && lower.real() < span.lower;
        if beyond_the_top || (upper == T::LEAST && upper.real() > span.upper) {
            return Self::EMPTY;
        }
        Self { lower, upper }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.lower > self.upper
    }

    #[inline(always)]
    pub fn holds(self, value: T) -> bool {
        (value >= self.lower) & (value <= self.upper)
    }

    /// Returns whether `value` lies outside. This is not the negation of `holds`: both are false for NaN.
    #[inline(always)]
    pub fn excludes(self, value: T) -> bool {
        (value < self.lower) | (value > self.upper)
    }
}

macro_rules! float_value {
    ($float:ty, $narrow:expr) => {
        impl NativeNumeric for $float {
            const EXACT: bool = false;
            const LEAST: Self = <$float>::MIN;
            const GREATEST: Self = <$float>::MAX;

            #[inline(always)]
            fn real(self) -> Scalar {
                // Adding zero turns -0 into 0, so that no result depends on which came first.
                Scalar::Float(f64::from(self) + 0.0)
            }

            #[inline(always)]
            fn rounded(real: Scalar, rounding: Rounding) -> Self {
                let wanted = real.float();
                let nearest: Self = $narrow(wanted);
                let wrong_side = match rounding {
                    Rounding::Up => f64::from(nearest) < wanted,
                    Rounding::Down => f64::from(nearest) > wanted,
                    Rounding::Nearest => false,
                };
                match (wrong_side, f64::from(nearest).abs() < wanted.abs()) {
                    (false, _) => nearest,
                    (true, true) => Self::from_bits(nearest.to_bits() + 1),
                    (true, false) => Self::from_bits(nearest.to_bits() - 1),
                }
            }

            #[inline(always)]
            fn minus(self, other: Self) -> f64 {
                f64::from(self) - f64::from(other)
            }

            #[inline]
            fn sum(values: &[Self], scale_down: f64) -> (Scalar, f64) {
                let (sum, compensation) = compensated_sum(values, move |value| f64::from(value) * scale_down);
                (Scalar::Float(sum), compensation)
            }

            type Distance = f64;

            #[inline(always)]
            fn distance(self, low: f64, _: f64) -> f64 {
                (f64::from(self) - low).abs().min(f64::MAX)
            }
        }
    };
}

float_value!(f16, f16::from_f64);
float_value!(f32, |wide| wide as f32);
float_value!(f64, std::convert::identity);

#[inline]
fn compensated_sum<T: Copy>(values: &[T], term: impl Fn(T) -> f64 + Copy) -> (f64, f64) {
    let (sums, compensations) = fold_lanes(values, (0.0, 0.0), move |(sum, compensation), value| {
        let (sum, error) = two_sum(sum, term(value));
        (sum, compensation + error)
    });
    let total = sums
        .into_iter()
        .zip(compensations)
        .fold(CompensatedSum::default(), |total, (sum, compensation)| total + CompensatedSum { sum, compensation });
    (total.sum, total.compensation)
}

macro_rules! exact_value {
    ($whole:ty, wide: $widen:expr, narrow: $narrow:expr, minus: $minus:expr, sum: $sum:expr) => {
        impl NativeNumeric for $whole {
            const EXACT: bool = true;
            const LEAST: Self = <$whole>::MIN;
            const GREATEST: Self = <$whole>::MAX;

            #[inline(always)]
            fn real(self) -> Scalar {
                Scalar::whole($widen(self))
            }

            #[inline]
            fn rounded(real: Scalar, rounding: Rounding) -> Self {
                $narrow(real.steps(rounding).clamp($widen(Self::MIN), $widen(Self::MAX)))
            }

            #[inline(always)]
            fn minus(self, other: Self) -> f64 {
                let size = $minus(self, other);
                std::hint::select_unpredictable(self < other, -size, size)
            }

            #[inline]
            fn sum(values: &[Self], _: f64) -> (Scalar, f64) {
                ($sum(values), 0.0)
            }

            type Distance = Self;

            // Saturating is safe for the median distance, which is at most half the range.
            #[inline(always)]
            fn distance(self, low: Self, high: Self) -> Self {
                let gap = if self < high { low.wrapping_sub(self) } else { self.wrapping_sub(high) };
                if gap.is_negative() { Self::MAX } else { gap }
            }
        }
    };
    ($whole:ty, sum: $sum:expr) => {
        exact_value!(
            $whole,
            wide: |whole: $whole| i256::from_i128(whole.into()),
            narrow: |wide: i256| wide.as_i128() as $whole,
            minus: |a: $whole, b| a.abs_diff(b) as f64,
            sum: $sum
        );
    };
}

exact_value!(i32, sum: narrow_sum);
exact_value!(i64, sum: narrow_sum);
exact_value!(i128, sum: |values: &[i128]| {
    Scalar::whole(values.iter().fold(i256::ZERO, |sum, &value| sum + i256::from_i128(value)))
});
exact_value!(
    i256,
    wide: std::convert::identity,
    narrow: std::convert::identity,
    minus: |a: i256, b| to_float(a.wrapping_sub(b).wrapping_abs()),
    sum: |values: &[i256]| Scalar::whole(values.iter().fold(i256::ZERO, |sum, &value| sum.wrapping_add(value)))
);

/// Sums fewer than 2^31 values exactly. The high and low 32 bits are summed separately, because that vectorises and
/// 128-bit addition does not.
#[inline]
fn narrow_sum<T: Copy + Into<i64>>(values: &[T]) -> Scalar {
    let add = |(high, low), value: T| (high + (value.into() >> 32), low + (value.into() & 0xffff_ffff));
    let (highs, lows) = fold_lanes(values, (0i64, 0i64), add);
    let total = |lanes: &[i64]| i128::from(lanes.iter().sum::<i64>());
    Scalar::whole(i256::from_i128((total(&highs) << 32) + total(&lows)))
}
