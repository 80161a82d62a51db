//! The arithmetic of statistics and fences, written once for float columns and for exact (integer or decimal) ones.

use std::cmp::Ordering;
use std::ops::{Add, Sub};

use arrow::datatypes::i256;
use serde::{Deserialize, Serialize};

use super::decimal::{DecimalLiteral, power_of_ten};

const PLACES: i32 = 18;
const ONE: i256 = i256::from_i128(10i128.pow(PLACES as u32));
const ONE_AS_FLOAT: f64 = 10u64.pow(PLACES as u32) as f64;

/// The most digits that a value of an exact column may have: with `PLACES` more, the sum or
/// difference of two still fits in 256 bits.
pub const MAX_DIGITS: u32 = 58;

/// A value on a column's scale, or a distance between two such values.
///
/// A result is exact if either operand is, unless it is too large for that.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Scalar {
    Float(f64),
    /// A fixed-point number in units of 10^-18 of the column's smallest step. That step is 1 for integers and 0.01 for
    /// `DECIMAL(9, 2)`.
    Exact(#[serde(with = "halves")] i256),
}

/// Stores 256 bits as the unsigned low half and the signed high half.
mod halves {
    use super::*;

    #[inline]
    pub(crate) fn serialize<S: serde::Serializer>(whole: &i256, serializer: S) -> Result<S::Ok, S::Error> {
        whole.to_parts().serialize(serializer)
    }

    #[inline]
    pub(crate) fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<i256, D::Error> {
        Deserialize::deserialize(deserializer).map(|(low, high)| i256::from_parts(low, high))
    }
}

/// The direction in which a `Scalar` is rounded to a native value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rounding {
    Up,
    Down,
    /// Halves go away from zero, as in SQL's `round`.
    Nearest,
}

impl Scalar {
    pub const ZERO: Self = Self::Float(0.0);
    pub const INFINITY: Self = Self::Float(f64::INFINITY);
    pub const NEG_INFINITY: Self = Self::Float(f64::NEG_INFINITY);

    #[inline(always)]
    pub fn whole(steps: i256) -> Self {
        product(steps, ONE).map_or_else(|| Self::Float(to_float(steps)), Self::Exact)
    }

    /// Converts `number` to the units of an exact column that has `scale` decimal places.
    #[inline]
    pub fn from_number(number: DecimalLiteral, scale: i32) -> Self {
        match shifted(number.digits, number.exponent + scale + PLACES) {
            // A limit of 1e-30 is still above zero.
            Some(i256::ZERO) => Self::Exact(number.digits.signum()),
            Some(units) => Self::Exact(units),
            None => Self::Float(number.float * 10f64.powi(scale)),
        }
    }

    /// Returns the double nearest to this value of a column that has `scale` decimal places.
    #[inline]
    pub fn to_double(self, scale: i32) -> f64 {
        match self {
            Self::Float(float) => float / 10f64.powi(scale),
            Self::Exact(units) => DecimalLiteral::decimal(units, -PLACES - scale).float,
        }
    }

    /// Converts a value of a column with `from` decimal places to one with `to`, or to a float if `to` is `None`.
    #[inline]
    pub fn moved(self, from: i32, to: Option<i32>) -> Self {
        let number = match self {
            Self::Exact(units) => Some(DecimalLiteral::decimal(units, -PLACES - from)),
            Self::Float(_) => DecimalLiteral::from_float(self.to_double(from)),
        };
        match (number, to) {
            (Some(number), Some(to)) => Self::from_number(number, to),
            _ => Self::Float(self.to_double(from)),
        }
    }

    /// Converts to a double without applying a scale. This is quicker than `to_double(0)`, and within an ulp of it.
    #[inline(always)]
    pub fn float(self) -> f64 {
        match self {
            Self::Float(float) => float,
            Self::Exact(units) => {
                let (whole, rest) = divided(units, ONE);
                to_float(whole) + to_float(rest) / ONE_AS_FLOAT
            }
        }
    }

    #[inline(always)]
    fn units(self) -> Option<i256> {
        match self {
            Self::Exact(units) => Some(units),
            Self::Float(float) => {
                let fraction = if float.abs() < 1e18 { float - float as i64 as f64 } else { 0.0 };
                product(from_float(float)?, ONE)?
                    .checked_add(i256::from_i128(((fraction * ONE_AS_FLOAT) as i64).into()))
            }
        }
    }

    /// Rounds to a whole number of the column's smallest steps, saturating at the limits of `i256`.
    #[inline]
    pub fn steps(self, rounding: Rounding) -> i256 {
        let Some(units) = self.units() else {
            return if self.float() < 0.0 { i256::MIN } else { i256::MAX };
        };
        let (whole, rest) = divided(units, ONE);
        let away_from_zero = match rounding {
            Rounding::Up => rest.is_positive(),
            Rounding::Down => rest.is_negative(),
            Rounding::Nearest => (rest + rest).wrapping_abs() >= ONE,
        };
        if away_from_zero { whole + rest.signum() } else { whole }
    }

    #[inline(always)]
    pub fn times(self, factor: DecimalLiteral) -> Self {
        let exact = match self {
            Self::Exact(units) => product(units, factor.digits).and_then(|n| shifted(n, factor.exponent)),
            // Zero times a range that overflowed is zero, not NaN.
            Self::Float(_) if factor.float == 0.0 => return Self::ZERO,
            Self::Float(_) => None,
        };
        exact.map_or_else(|| Self::Float(self.float() * factor.float), Self::Exact)
    }

    #[inline]
    pub fn over(self, count: u64) -> Self {
        match self {
            Self::Float(float) => Self::Float(float / count as f64),
            Self::Exact(units) => Self::Exact(divided(units, i256::from_i128(count.into())).0),
        }
    }

    #[inline(always)]
    pub fn midpoint(self, other: Self) -> Self {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => Self::Float(a.midpoint(b)),
            _ => (self + other).over(2),
        }
    }

    /// Interpolates linearly, `fraction` of the way to `next`. Floats match NumPy's `_lerp` bit for bit.
    #[inline(always)]
    pub fn toward(self, next: Self, fraction: DecimalLiteral) -> Self {
        let (Self::Float(a), Self::Float(b)) = (self, next) else {
            return self + (next - self).times(fraction);
        };
        let (gap, t) = (b - a, fraction.float);
        Self::Float(if gap.is_infinite() {
            a * (1.0 - t) + b * t
        } else if t < 0.5 {
            a + gap * t
        } else {
            b - gap * (1.0 - t)
        })
    }

    #[inline]
    pub fn just_above(self) -> Self {
        match self {
            Self::Float(float) => Self::Float(float.next_up()),
            Self::Exact(units) => Self::Exact(units.wrapping_add(i256::ONE)),
        }
    }

    #[inline]
    pub fn just_below(self) -> Self {
        match self {
            Self::Float(float) => Self::Float(float.next_down()),
            Self::Exact(units) => Self::Exact(units.wrapping_sub(i256::ONE)),
        }
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        if other < self { other } else { self }
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        if other > self { other } else { self }
    }

    /// Returns both operands in fixed-point units, or `None` if the operation must be done in floats.
    #[inline(always)]
    fn exact_pair(self, other: Self) -> Option<(i256, i256)> {
        match (self, other) {
            (Self::Float(_), Self::Float(_)) => None,
            (Self::Exact(a), Self::Exact(b)) => Some((a, b)),
            _ => self.units().zip(other.units()),
        }
    }
}

impl Add for Scalar {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let exact = self.exact_pair(other).and_then(|(a, b)| a.checked_add(b));
        exact.map_or_else(|| Self::Float(self.float() + other.float()), Self::Exact)
    }
}

impl Sub for Scalar {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        let exact = self.exact_pair(other).and_then(|(a, b)| a.checked_sub(b));
        exact.map_or_else(|| Self::Float(self.float() - other.float()), Self::Exact)
    }
}

impl PartialEq for Scalar {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Scalar {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (*self, *other) {
            (Self::Float(a), Self::Float(b)) => return a.partial_cmp(&b),
            // A float this large, such as an infinite bound, lies beyond every exact value.
            (Self::Float(far), _) if far.abs() > 1e60 => return far.partial_cmp(&0.0),
            (_, Self::Float(far)) if far.abs() > 1e60 => return 0.0.partial_cmp(&far),
            _ => {}
        }
        match self.exact_pair(*other) {
            Some((a, b)) => Some(a.cmp(&b)),
            None => self.float().partial_cmp(&other.float()),
        }
    }
}

/// A range of a column's values, with both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    pub lower: Scalar,
    pub upper: Scalar,
}

impl Bounds {
    /// The range of all values, including the infinities.
    pub const ALL: Self = Self { lower: Scalar::NEG_INFINITY, upper: Scalar::INFINITY };
    pub const FINITE: Self = Self { lower: Scalar::Float(f64::MIN), upper: Scalar::Float(f64::MAX) };

    #[inline(always)]
    pub fn around(center: Scalar, radius: f64) -> Self {
        Self { lower: center - Scalar::Float(radius), upper: center + Scalar::Float(radius) }
    }

    #[inline]
    pub fn below(point: Scalar) -> Self {
        Self { upper: point.just_below(), ..Self::ALL }
    }

    #[inline]
    pub fn above(point: Scalar) -> Self {
        Self { lower: point.just_above(), ..Self::ALL }
    }

    #[inline]
    pub fn map(self, function: impl Fn(Scalar) -> Scalar) -> Self {
        Self { lower: function(self.lower), upper: function(self.upper) }
    }

    #[inline(always)]
    pub fn within(self, other: Self) -> Self {
        Self { lower: self.lower.max(other.lower), upper: self.upper.min(other.upper) }
    }
}

impl DecimalLiteral {
    /// Multiplies `length` by this number, which is from 0 to 1, and returns the integer part and the fraction.
    #[inline(always)]
    pub fn of(self, length: u64, is_exact: bool) -> (u64, Self) {
        if !is_exact {
            let index = length as f64 * self.float;
            return (index as i64 as u64, Self { float: index - index as i64 as f64, digits: i256::ZERO, exponent: 0 });
        }
        // The fraction gets no more decimal places than it needs, so that products with it stay small.
        let places = (-self.exponent).clamp(0, PLACES);
        let all =
            product(self.digits, i256::from_i128(length.into())).and_then(|all| shifted(all, self.exponent + places));
        let one = i256::from_i128(10u64.pow(places as u32).into());
        let (whole, digits) = divided(all.unwrap_or_default(), one);
        (whole.as_i128() as u64, Self { float: to_float(digits) / to_float(one), digits, exponent: -places })
    }
}

/// Returns `digits * 10^exponent`, truncated toward zero, or `None` if that is too large.
#[inline(always)]
fn shifted(digits: i256, exponent: i32) -> Option<i256> {
    match (power_of_ten(exponent.unsigned_abs()), exponent < 0) {
        _ if exponent == 0 || digits == i256::ZERO => Some(digits),
        (Some(power), true) => Some(divided(digits, power).0),
        (Some(power), false) => product(digits, power),
        (None, true) => Some(i256::ZERO),
        (None, false) => None,
    }
}

/// Returns the quotient and the remainder. `divisor` must be positive. Most operands fit in 128 bits, where division is
/// far cheaper.
#[inline(always)]
fn divided(units: i256, divisor: i256) -> (i256, i256) {
    match (units.to_i128(), divisor.to_i128()) {
        (Some(units), Some(divisor)) => {
            let whole = units / divisor;
            (i256::from_i128(whole), i256::from_i128(units - whole * divisor))
        }
        _ => (units / divisor, units % divisor),
    }
}

#[inline(always)]
fn product(a: i256, b: i256) -> Option<i256> {
    match (a.to_i128(), b.to_i128()) {
        (Some(a), Some(b)) if a.unsigned_abs().leading_zeros() + b.unsigned_abs().leading_zeros() > u128::BITS => {
            Some(i256::from_i128(a * b))
        }
        _ => a.checked_mul(b),
    }
}

#[inline(always)]
pub fn to_float(whole: i256) -> f64 {
    match whole.to_i128() {
        Some(small) => i64::try_from(small).map_or_else(|_| small as f64, |smaller| smaller as f64),
        None => {
            let (low, high) = whole.to_parts();
            high as f64 * 2f64.powi(128) + low as f64
        }
    }
}

#[inline(always)]
fn from_float(float: f64) -> Option<i256> {
    match float.abs() {
        ..1e18 => Some(i256::from_i128((float as i64).into())),
        1e18..1e38 => Some(i256::from_i128(float as i128)),
        1e38..1e60 => i256::from_f64(float),
        _ => None,
    }
}
