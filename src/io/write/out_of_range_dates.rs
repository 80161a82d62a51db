//! Dates beyond the years that Arrow can format, such as those that stand for "never".

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, TimeUnit};
use arrow::util::display::array_value_to_string;
use datafusion::common::Result;

use crate::common::types::cast;

/// The calendar repeats every 400 years.
const DAYS_PER_CYCLE: i64 = 146_097;
const MAX_CYCLES_SPELLED: u64 = 600;

/// Converts each column that has such a date to text.
pub(crate) fn spelled_out(batch: &RecordBatch) -> Result<RecordBatch> {
    let mut batch = batch.clone();
    for index in 0..batch.num_columns() {
        if let Some(text) = as_text(batch.column(index))? {
            let (mut fields, mut columns) = (batch.schema_ref().fields().to_vec(), batch.columns().to_vec());
            fields[index] = Arc::new(Field::new(fields[index].name(), DataType::Utf8, true));
            columns[index] = Arc::new(text);
            batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?;
        }
    }
    Ok(batch)
}

fn as_text(times: &ArrayRef) -> Result<Option<StringArray>> {
    let a_cycle = DAYS_PER_CYCLE
        * match times.data_type() {
            DataType::Date32 => 1,
            DataType::Timestamp(TimeUnit::Second, _) => 86_400,
            DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => 86_400_000,
            DataType::Timestamp(TimeUnit::Microsecond, _) => 86_400_000_000,
            _ => return Ok(None),
        };
    let ticks = cast(times, &DataType::Int64)?;
    let ticks = ticks.as_primitive::<Int64Type>();
    let is_far = |tick: i64| tick.unsigned_abs() > MAX_CYCLES_SPELLED * a_cycle as u64;
    if !ticks.values().iter().any(|&tick| is_far(tick)) {
        return Ok(None);
    }
    let near: Int64Array = ticks.unary(|tick| if is_far(tick) { tick % a_cycle } else { tick });
    let near = cast(&(Arc::new(near) as ArrayRef), times.data_type())?;
    let spell = |row: usize, tick: i64| {
        let text = array_value_to_string(&near, row)?;
        Ok(match text.split_once('-').and_then(|(year, rest)| Some((year.parse::<i64>().ok()?, rest))) {
            Some((year, rest)) if is_far(tick) => format!("{:+}-{rest}", year + 400 * (tick / a_cycle)),
            _ => text,
        })
    };
    ticks
        .iter()
        .enumerate()
        .map(|(row, tick)| tick.map(|tick| spell(row, tick)).transpose())
        .collect::<Result<_>>()
        .map(Some)
}
