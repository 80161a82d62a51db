//! Numbering the runs of flagged rows. A gap in time ends a run, as it ends an incident of a time series.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder, Int64Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::Result;
use datafusion_outliers_kernels::sampling::hash_order::spread;
use datafusion_outliers_kernels::series::GAP_STEPS;

use crate::common::types::{cast, plain, plain_type};
use crate::engine::fit_plan::ordered::not_gathered;
use crate::engine::transform::column::{Rows, Transform};

/// The usual step is the median of this many evenly spaced ones.
const SAMPLED_STEPS: usize = 1001;

fn flagged(flags: &ArrayRef) -> Result<BooleanBuffer> {
    let flags = cast(flags, &DataType::Boolean)?;
    let values = flags.as_boolean().values();
    Ok(flags.nulls().map_or_else(|| values.clone(), |nulls| values & nulls.inner()))
}

/// Returns the ticks of a sort key, if it holds dates or timestamps.
pub(crate) fn times_of(key: &ArrayRef) -> Result<Option<Int64Array>> {
    let is_time = matches!(plain_type(key.data_type()), DataType::Timestamp(..) | DataType::Date32 | DataType::Date64);
    is_time.then(|| Ok(cast(&plain(key)?, &DataType::Int64)?.as_primitive::<Int64Type>().clone())).transpose()
}

/// Returns the step into `row` from the row before it, which is 0 if either has no time.
fn step_into(times: &Int64Array, row: usize) -> u64 {
    if times.is_valid(row - 1) && times.is_valid(row) { times.value(row).abs_diff(times.value(row - 1)) } else { 0 }
}

/// Returns the longest step that is no gap, among `count` rows. `step_into` is not called for the first row.
fn longest_step(count: usize, step_into: impl Fn(usize) -> u64) -> u64 {
    let mut steps: Vec<u64> =
        spread(SAMPLED_STEPS, count.saturating_sub(1)).into_iter().map(|row| step_into(row + 1)).collect();
    steps.retain(|&step| step > 0);
    steps.sort_unstable();
    steps.get(steps.len().saturating_sub(1) / 2).map_or(u64::MAX, |&usual| (GAP_STEPS * usual as f64) as u64)
}

/// Returns the flagged rows that start a run, of which there is at least one row. `goes_on` says whether the first row
/// follows a flagged one without a gap.
fn run_starts(flagged: &BooleanBuffer, goes_on: bool, times: Option<(&Int64Array, u64)>) -> BooleanBuffer {
    let mut follows = BooleanBufferBuilder::new(flagged.len());
    follows.append(goes_on);
    follows.append_buffer(&flagged.slice(0, flagged.len() - 1));
    if let Some((times, longest)) = times {
        let gaps = (&follows.finish_cloned() & flagged)
            .set_indices()
            .filter(|&row| row > 0 && step_into(times, row) > longest)
            .collect::<Vec<_>>();
        gaps.into_iter().for_each(|row| follows.set_bit(row, false));
    }
    flagged & &!&follows.finish()
}

/// Appends the number of each row's run, after `before` earlier runs.
fn append_numbers(starts: &BooleanBuffer, mut before: i64, numbers: &mut Vec<i64>) {
    let first = numbers.len();
    numbers.resize(first + starts.len(), 0);
    // Runs are often so short that a branch for each would be mispredicted.
    for (numbers, word) in numbers[first..].chunks_mut(64).zip(starts.bit_chunks().iter_padded()) {
        for (bit, slot) in numbers.iter_mut().enumerate() {
            before += (word >> bit & 1) as i64;
            *slot = before;
        }
    }
}

/// Numbers the runs of flagged rows, starting from 1 in each of `groups`, which cover all rows. Other rows get NULL.
pub(crate) fn episodes(
    flags: &ArrayRef,
    times: Option<&Int64Array>,
    groups: impl Iterator<Item = Range<usize>>,
) -> Result<Int64Array> {
    let (flagged, mut numbers) = (flagged(flags)?, Vec::with_capacity(flags.len()));
    for group in groups.filter(|group| !group.is_empty()) {
        let times = times.map(|times| times.slice(group.start, group.len()));
        let times = times.as_ref().map(|times| (times, longest_step(group.len(), |row| step_into(times, row))));
        append_numbers(&run_starts(&flagged.slice(group.start, group.len()), false, times), 0, &mut numbers);
    }
    Ok(Int64Array::new(numbers.into(), Some(NullBuffer::new(flagged))))
}

/// Numbers the runs of one series whose batches are in order. For each batch's `Rows::gathered_at`, it holds only the
/// number of earlier runs and the rows that start one.
pub(crate) struct EpisodesInOrder(HashMap<(usize, usize), (i64, BooleanBuffer)>);

impl EpisodesInOrder {
    /// Takes the place, the flags and the sort key of each batch, which has at least one row and no NULL key.
    pub(crate) fn new(batches: &[((usize, usize), &ArrayRef, &ArrayRef)]) -> Result<Self> {
        let times: Option<Vec<Int64Array>> = batches.iter().map(|(.., key)| times_of(key)).collect::<Result<_>>()?;
        let mut firsts = vec![0];
        batches.iter().for_each(|(_, flags, _)| firsts.push(firsts[firsts.len() - 1] + flags.len()));
        let step_into = |row: usize| {
            let time = |times: &[Int64Array], row: usize| {
                let batch = firsts.partition_point(|&first| first <= row) - 1;
                times[batch].value(row - firsts[batch])
            };
            times.as_ref().map_or(0, |times| time(times, row).abs_diff(time(times, row - 1)))
        };
        let longest = longest_step(firsts[batches.len()], step_into);
        let (mut by_batch, mut runs, mut is_in_run) = (HashMap::new(), 0, false);
        for (index, (at, flags, _)) in batches.iter().enumerate() {
            let (flagged, goes_on) = (flagged(flags)?, is_in_run && step_into(firsts[index]) <= longest);
            let starts = run_starts(&flagged, goes_on, times.as_ref().map(|times| (&times[index], longest)));
            let before = runs;
            (runs, is_in_run) = (before + starts.count_set_bits() as i64, flagged.value(flagged.len() - 1));
            by_batch.insert(*at, (before, starts));
        }
        Ok(Self(by_batch))
    }
}

impl Transform for EpisodesInOrder {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let Some((before, starts)) = rows.gathered_at.and_then(|at| self.0.get(&at)) else { return not_gathered() };
        let mut numbers = Vec::new();
        append_numbers(starts, *before, &mut numbers);
        Ok(Arc::new(Int64Array::new(numbers.into(), Some(NullBuffer::new(flagged(&rows.columns[0])?)))))
    }
}
