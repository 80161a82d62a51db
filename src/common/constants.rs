//! The numbers that constants hold.

use arrow::datatypes::{DataType, i256};
use datafusion::common::ScalarValue;
use datafusion_outliers_kernels::numeric::decimal::DecimalLiteral;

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
