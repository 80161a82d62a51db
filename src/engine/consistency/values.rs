//! Reads Arrow arrays as the kernel's `Values`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::Result;
use datafusion_outliers_kernels::consistency::Values;

use crate::common::types::{cast, plain};
use crate::engine::multivariate::features::doubles;
use crate::engine::spec::Column;

/// Converts a column to string views, to booleans, or to doubles with NaN for a missing cell.
pub(super) fn normalised(column: &Column, array: &ArrayRef) -> Result<ArrayRef> {
    match column.kind.plain() {
        DataType::Boolean => plain(array),
        text if text.is_string() => cast(&plain(array)?, &DataType::Utf8View),
        _ => Ok(Arc::new(Float64Array::from(doubles(column, array.len(), &[array])?))),
    }
}

pub(super) fn values_of(normalised: &ArrayRef) -> Values<'_> {
    match normalised.data_type() {
        DataType::Boolean => Values::Booleans(normalised.as_boolean().iter().collect()),
        DataType::Utf8View => Values::Text(normalised.as_string_view().iter().collect()),
        _ => Values::Numbers(normalised.as_primitive::<Float64Type>().values().to_vec()),
    }
}
