//! Distinguishes a real spread from one that is only floating-point rounding noise.
//!
//! The differences of a meter's readings 1000.0, 1000.2 and 1000.4 are 0.20000000000004547 and 0.1999999999999318.
//! Fences that are drawn from such a spread would call every real variation an outlier.

use datafusion_outliers_kernels::numeric::scalar::{Bounds, Scalar};

use crate::common::types::Precision;

/// A spread of this size or more is never noise. Real measurements have larger steps than this, even when they are far
/// from zero, as Unix times in seconds are.
const MAX_NOISE: f64 = 1e-4;
/// A spread below this fraction of the values' magnitude is noise. It is about 50,000 units in a double's last place.
const MAX_RELATIVE_NOISE: f64 = 1e-11;
/// The limit for noise near zero, where there is no magnitude to compare with. It is the error that subtracting doubles
/// of up to a million leaves.
const MAX_NOISE_AT_ZERO: f64 = 1e-9;

/// Returns the spread, widened if it is rounding noise so that no value stands out by noise alone.
#[inline(always)]
pub(crate) fn above_noise(spread: f64, center: Scalar) -> f64 {
    match is_rounding_noise(Scalar::Float(spread), center, Precision::Double) {
        true => spread.max(MAX_RELATIVE_NOISE * center.float().abs()),
        false => spread,
    }
}

/// Returns how far a value can lie from `center` by rounding noise alone.
pub(crate) fn noise_around(center: Scalar) -> f64 {
    match center {
        Scalar::Float(center) => (MAX_RELATIVE_NOISE * center.abs()).min(MAX_NOISE),
        Scalar::Exact(_) => 0.0,
    }
}

/// Moves coinciding fences far enough apart that no value lies outside them by noise alone.
pub(crate) fn beyond_noise(fences: Bounds) -> Bounds {
    let moved = |fence: Scalar, direction: f64| match fence {
        Scalar::Float(fence) if fence.is_finite() => {
            Scalar::Float(fence + direction * MAX_RELATIVE_NOISE * fence.abs())
        }
        exact => exact,
    };
    Bounds { lower: moved(fences.lower, -1.0), upper: moved(fences.upper, 1.0) }
}

/// Returns whether `spread`, among values near `center`, is above zero only because floats are rounded.
#[inline(always)]
pub(crate) fn is_rounding_noise(spread: Scalar, center: Scalar, precision: Precision) -> bool {
    let (Scalar::Float(spread), Scalar::Float(center)) = (spread, center) else { return false };
    if spread <= 0.0 || spread >= MAX_NOISE {
        return false;
    }
    // Subtracting large floats leaves an error of a few units in their last place, which has few significant bits. A
    // decimal step such as 0.000001 uses all its bits, so a spread with few bits can have a larger relative limit.
    let has_few_bits = spread.to_bits().trailing_zeros() >= f64::MANTISSA_DIGITS - 4;
    let max_share = match precision {
        _ if !has_few_bits => MAX_RELATIVE_NOISE,
        Precision::Single => 1e-3,
        Precision::Double => 1e-6,
    };
    spread <= max_share * center.abs() || (has_few_bits && spread < MAX_NOISE_AT_ZERO)
}
