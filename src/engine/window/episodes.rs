//! Numbering the runs of flagged rows.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use datafusion::common::Result;

use crate::common::types::cast;

/// Numbers the runs of consecutive flagged rows, starting from 1 in each of `groups`. Other rows get NULL.
pub(crate) fn episodes(flags: &ArrayRef, groups: impl Iterator<Item = Range<usize>>) -> Result<Int64Array> {
    let flags = cast(flags, &DataType::Boolean)?;
    let (values, mut numbers) = (flags.as_boolean().values(), vec![0; flags.len()]);
    let flagged = flags.nulls().map_or_else(|| values.clone(), |nulls| values & nulls.inner());
    for group in groups {
        for ((start, end), number) in flagged.slice(group.start, group.len()).set_slices().zip(1..) {
            numbers[group.start..][start..end].fill(number);
        }
    }
    Ok(Int64Array::new(numbers.into(), Some(NullBuffer::new(flagged))))
}
