//! The numbers that constants hold.

use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit, i256};
use datafusion::common::ScalarValue;
use datafusion_outliers_kernels::numeric::decimal::DecimalLiteral;
use datafusion_outliers_kernels::series::{DAY, YEAR};

/// Returns the finite number that a constant of any numeric type holds.
pub(crate) fn number(value: &ScalarValue) -> Option<DecimalLiteral> {
    match value {
        ScalarValue::Float64(float) => DecimalLiteral::from_float((*float)?),
        ScalarValue::Float32(float) => DecimalLiteral::from_float((*float)?),
        ScalarValue::Float16(float) => DecimalLiteral::from_float((*float)?.to_f32()),
        ScalarValue::Dictionary(_, value) => number(value),
        _ => {
            let scale = match value.data_type() {
                DataType::Decimal32(_, scale)
                | DataType::Decimal64(_, scale)
                | DataType::Decimal128(_, scale)
                | DataType::Decimal256(_, scale) => scale,
                whole if whole.is_integer() => 0,
                _ => return None,
            };
            let ScalarValue::Decimal256(digits, ..) = value.cast_to(&DataType::Decimal256(76, scale)).ok()? else {
                return None;
            };
            digits.map(|digits: i256| DecimalLiteral::decimal(digits, -i32::from(scale)))
        }
    }
}

/// Returns the length in seconds of an interval or a duration. A month is a twelfth of the mean Gregorian year.
pub(crate) fn seconds(value: &ScalarValue) -> Option<f64> {
    matches!(value.data_type(), DataType::Interval(_) | DataType::Duration(_)).then_some(())?;
    match value.cast_to(&DataType::Interval(IntervalUnit::MonthDayNano)).ok()? {
        ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano { months, days, nanoseconds })) => {
            Some(f64::from(months) * YEAR / 12.0 + f64::from(days) * DAY + nanoseconds as f64 / 1e9)
        }
        _ => None,
    }
}
