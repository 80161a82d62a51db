//! Decimal numbers that keep the digits that the user wrote.

use arrow::datatypes::i256;

/// `digits * 10^exponent`, and the double nearest to it.
///
/// Float columns use the double, as NumPy would. Integer and decimal columns use the digits, so
/// that `k = 0.57` times a range of 100 is 57 and not 56.99999999999999.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DecimalLiteral {
    pub float: f64,
    pub digits: i256,
    pub exponent: i32,
}

impl DecimalLiteral {
    /// Returns `digits / 10^places`. The digits are few enough that one division gives the nearest double.
    #[inline]
    pub const fn constant(digits: i32, places: u32) -> Self {
        Self {
            float: digits as f64 / 10u32.pow(places) as f64,
            digits: i256::from_i128(digits as i128),
            exponent: -(places as i32),
        }
    }

    #[inline]
    pub fn decimal(digits: i256, exponent: i32) -> Self {
        let float = match (digits.to_i128().map(i32::try_from), exponent) {
            (Some(Ok(few)), -9..=0) => Self::constant(few, exponent.unsigned_abs()).float,
            _ => format!("{digits}e{exponent}").parse().unwrap_or(f64::NAN),
        };
        Self { float, digits, exponent }
    }

    /// Returns the shortest decimal that reads back as `float`, which is what was typed for it. Returns `None` for NaN
    /// and the infinities.
    #[inline]
    pub fn from_float(float: impl std::fmt::LowerExp) -> Option<Self> {
        let text = format!("{float:e}");
        let (mantissa, exponent) = text.split_once('e')?;
        let (whole, places) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = i256::from_string(&format!("{whole}{places}"))?;
        Some(Self::decimal(digits, exponent.parse::<i32>().ok()? - places.len() as i32))
    }

    /// Returns `1 - self` in decimal: the complement of 0.07 is 0.93, not 0.9299999999999999.
    #[inline]
    pub fn complement(self) -> Self {
        u32::try_from(-self.exponent)
            .ok()
            .and_then(power_of_ten)
            .and_then(|one| one.checked_sub(self.digits))
            .map_or(Self::constant(1, 0), |digits| Self::decimal(digits, self.exponent))
    }
}

#[inline(always)]
pub fn power_of_ten(exponent: u32) -> Option<i256> {
    static SMALL: [i128; 39] = {
        let (mut powers, mut next) = ([1; 39], 1);
        while next < powers.len() {
            powers[next] = 10 * powers[next - 1];
            next += 1;
        }
        powers
    };
    match SMALL.get(exponent as usize) {
        Some(&small) => Some(i256::from_i128(small)),
        None => i256::from_i128(10).checked_pow(exponent),
    }
}
