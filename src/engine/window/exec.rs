//! Executing calls over a window frame. The rows are buffered, sorted, and then evaluated in parallel.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion_outliers_kernels::cancel::CancellationToken;
use rayon::prelude::*;

use super::episodes::{EpisodesInOrder, episodes, times_of};
use super::frame::{Frame, Frames};
use super::rolling::{Rolling, RollingColumn};
use super::sort_order::{SortOrder, direct_ranks, ranks};
use super::text_dates::{misordered_date, ordered_by_text_dates};
use crate::catalog::functions::Output;
use crate::common::notices::CallCounts;
use crate::common::types::{cast, downcast_native, joined, plain};
use crate::engine::fit_plan::arguments::{Arguments, GroupIndices};
use crate::engine::fit_plan::ids::GroupingId;
use crate::engine::fit_plan::ordered::not_gathered;
use crate::engine::groups::{Groups, translate};
use crate::engine::spec::CallSpec;
use crate::engine::transform::call::{by_column, transform_of};
use crate::engine::transform::column::{Rows, Transform};
use crate::engine::univariate::request::ColumnFit;

/// The number of rows in a step. It is small enough that their fits are still in the CPU cache when they are applied.
const ROWS_PER_STEP: usize = 4096;

/// One partition's batches, each with all its arrays and its rows' group indices in each grouping.
pub(crate) type Batches = Vec<(Vec<ArrayRef>, GroupIndices)>;

struct Batch<'a> {
    /// The partition and the offset of the batch's first row in it, as in `Rows::gathered_at`.
    at: (usize, usize),
    /// The batch's arrays, which have at least one row.
    arrays: &'a [ArrayRef],
    numbers: &'a GroupIndices,
}

/// A call that is evaluated over a window frame.
#[derive(Debug)]
pub(crate) struct FramedCall {
    pub spec: CallSpec,
    pub arguments: Arguments,
    pub grouping: Option<GroupingId>,
    pub frame: Frame,
    pub requests: Vec<ColumnFit>,
}

impl FramedCall {
    /// Estimates the bytes that a row needs during the fit: copies of its values, its sorted position and its result.
    pub(crate) fn bytes_per_row(&self) -> usize {
        24 * (self.arguments.columns.len() + self.frame.order.len()) + 16
    }

    /// Lists all batches, ordered by their first sort key if the call has no groups. Files and their parts can arrive
    /// in any order, and this often saves sorting the rows of a single series.
    fn in_order<'a>(&self, partitions: &'a [Batches]) -> Result<Vec<Batch<'a>>> {
        let mut all = Vec::new();
        for (partition, batches) in partitions.iter().enumerate() {
            let mut before = 0;
            for (arrays, numbers) in batches {
                all.push(Batch { at: (partition, before), arrays, numbers });
                before += arrays[0].len();
            }
        }
        let Some(&(key, options)) = self.frame.order.first().filter(|_| self.grouping.is_none() && all.len() > 1)
        else {
            return Ok(all);
        };
        let first = |batch: &Batch| plain(&batch.arrays[key].slice(0, 1));
        let ranks = ranks(&[(joined(&all.iter().map(first).collect::<Result<Vec<_>>>()?)?, options)])?;
        let mut ranked: Vec<(&i64, Batch)> = ranks.iter().zip(all).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        Ok(ranked.into_iter().map(|(_, batch)| batch).collect())
    }

    /// Returns whether the frame counts rows, and the batches are one series whose only key, a number or a time, rises
    /// from each row to the next.
    fn is_sorted(&self, batches: &[Batch]) -> Result<bool> {
        let ([(key, options)], None, true) = (&self.frame.order[..], self.grouping, self.frame.counts_rows()) else {
            return Ok(false);
        };
        let ends = |batch: &Batch| {
            let rises =
                |ranks: &ScalarBuffer<i64>| ranks.iter().zip(&ranks[1..]).fold(true, |all, (a, b)| all & (a < b));
            Ok(direct_ranks(&batch.arrays[*key], *options)?
                .filter(rises)
                .map(|ranks| [ranks[0], ranks[ranks.len() - 1]]))
        };
        let ends: Option<Vec<[i64; 2]>> = batches.par_iter().map(ends).collect::<Result<_>>()?;
        Ok(ends.is_some_and(|ends| ends.is_sorted_by(|earlier, later| earlier[1] < later[0])))
    }

    pub(crate) fn fit(
        &self,
        partitions: &[Batches],
        groups: Option<&Groups>,
        counts: &CallCounts,
        cancellation: &CancellationToken,
    ) -> Result<Box<dyn Transform>> {
        let batches = self.in_order(partitions)?;
        let (mut starts, mut count) = (HashMap::new(), 0);
        for batch in &batches {
            starts.insert(batch.at, count);
            count += batch.arrays[0].len();
        }
        if count == 0 {
            return Ok(Box::new(PrecomputedOutput { steps: Vec::new(), places: None, starts }));
        }
        if count > u32::MAX as usize {
            return exec_err!(
                "{}: {count} rows are more than the {} that frames can hold",
                self.spec.function.name,
                u32::MAX
            );
        }
        counts.add_rows(count);
        let is_sorted = self.is_sorted(&batches)?;
        if is_sorted && self.spec.function.output == Output::Episode {
            let (flags, key) = (self.arguments.columns[0], self.frame.order[0].0);
            let batches =
                Vec::from_iter(batches.iter().map(|batch| (batch.at, &batch.arrays[flags], &batch.arrays[key])));
            return Ok(Box::new(EpisodesInOrder::new(&batches)?));
        }
        // Rows that are in order need no copy of their keys.
        let order = if is_sorted { &[][..] } else { &self.frame.order };
        let whole = |&index: &usize| {
            let arrays: Vec<ArrayRef> =
                batches.iter().map(|Batch { arrays, .. }| plain(&arrays[index])).collect::<Result<_>>()?;
            joined(&arrays)
        };
        let key = |(index, options): &(usize, _)| Ok((whole(index)?, *options));
        let (columns, keys) = rayon::join(
            || self.arguments.columns.par_iter().map(whole).collect::<Result<Vec<ArrayRef>>>(),
            || order.par_iter().map(key).collect::<Result<Vec<_>>>(),
        );
        let (columns, keys) = (columns?, keys?);
        if let Some(text) = keys.iter().find_map(|(key, _)| misordered_date(key)) {
            return self.spec.function.refuse(ordered_by_text_dates(&format!("text such as '{text}'")));
        }
        let filter =
            self.arguments.filter.as_ref().map(|index| cast(&whole(index)?, &DataType::Boolean)).transpose()?;
        let of_row = self.grouping.zip(groups).map(|(grouping, groups)| {
            let own = &groups.of_partition;
            let numbers = batches.iter().map(|batch| translate(&batch.numbers[grouping], &own[batch.at.0]));
            (numbers.collect::<Vec<_>>().concat(), groups.count)
        });
        let ties: Vec<ArrayRef> = columns.iter().chain(&filter).filter(|_| self.frame.counts_rows()).cloned().collect();
        let ranks = ranks(&keys)?;
        let sequence =
            SortOrder::new(count, &ranks, of_row.as_ref().map(|(of_row, count)| (&of_row[..], *count)), &ties)?;
        cancellation.check()?;

        let sorted = |array: &ArrayRef| sequence.sorted(array);
        if self.spec.function.output == Output::Episode {
            let times = times_of(&sorted(&keys[0].0)?)?;
            let numbers = episodes(&sorted(&columns[0])?, times.as_ref(), sequence.groups(0..count))?;
            let step = |first: usize| Array::slice(&numbers, first, ROWS_PER_STEP.min(count - first));
            let steps = (0..count).step_by(ROWS_PER_STEP).map(step).collect();
            return Ok(Box::new(PrecomputedOutput { steps, places: sequence.places(), starts }));
        }
        let series = Series {
            call: self,
            frames: self
                .frame
                .along((0..ranks.len()).map(|index| ranks[sequence.row_at(index)]), || sorted(&keys[0].0))?,
            columns: columns.par_iter().map(sorted).collect::<Result<_>>()?,
            replacements: self.arguments.replacement.as_ref().map(|index| sorted(&whole(index)?)).transpose()?,
            sequence: &sequence,
            counts,
        };
        let filter = filter.as_ref().map(sorted).transpose()?;
        let (steps, places) =
            rayon::join(|| series.results(filter.as_ref(), count, cancellation), || sequence.places());
        Ok(Box::new(PrecomputedOutput { steps: steps?, places, starts }))
    }
}

/// A call's arguments, in the order of the series.
struct Series<'a> {
    call: &'a FramedCall,
    sequence: &'a SortOrder,
    counts: &'a CallCounts,
    frames: Frames,
    columns: Vec<ArrayRef>,
    replacements: Option<ArrayRef>,
}

impl Series<'_> {
    /// Computes the results in sorted order, as one array for each step of `ROWS_PER_STEP` rows.
    fn results(
        &self,
        filter: Option<&ArrayRef>,
        count: usize,
        cancellation: &CancellationToken,
    ) -> Result<Vec<ArrayRef>> {
        let steps: Vec<Range<usize>> =
            (0..count).step_by(ROWS_PER_STEP).map(|start| start..count.min(start + ROWS_PER_STEP)).collect();
        let mut rolling: Vec<Box<dyn Rolling>> = Vec::new();
        for request in &self.call.requests {
            let column = &request.column_index;
            let (native_type, array) = (request.column.kind.native_type, &self.columns[*column]);
            let filter = filter.map(|filter| filter.as_boolean());
            let rule = request.settings.method.and_then(|method| method.framed()).map(|framed| framed.rule);
            rolling.push(
                downcast_native!(native_type, T => Box::new(RollingColumn::<T>::new(request, rule.map(|rule| rule as _), array, filter)?)),
            );
        }
        // Each task begins by sorting its first frame, so longer frames get longer tasks, up to one for each thread.
        let mut last_frame = Vec::new();
        self.frames_of(count.saturating_sub(1)..count, &mut last_frame);
        let a_thread = steps.len().div_ceil(rayon::current_num_threads()).max(1);
        let a_stretch = (8 + last_frame.iter().map(Range::len).sum::<usize>() / 256).min(a_thread);
        let own_groups: Vec<u32> = (0..ROWS_PER_STEP as u32).collect();
        let stretch = |steps: &[Range<usize>]| {
            let (mut rolls, mut frames): (Vec<_>, _) =
                (rolling.iter().map(|column| column.start()).collect(), Vec::new());
            let step = |rows: &Range<usize>| {
                cancellation.check()?;
                self.frames_of(rows.clone(), &mut frames);
                rolling.iter().for_each(|column| column.count_small_frames(rows.clone(), &frames, self.counts));
                let fits: Vec<_> = rolls.iter_mut().map(|roll| roll(rows.clone(), &frames)).collect::<Result<_>>()?;
                let slice = |array: &ArrayRef| array.slice(rows.start, rows.len());
                let columns: Vec<ArrayRef> = self.columns.iter().map(slice).collect();
                transform_of(
                    &self.call.spec,
                    by_column(&self.call.spec, self.call.requests.iter().zip(fits)),
                    None,
                    None,
                    false,
                )?
                .apply(&Rows {
                    replacements: self.replacements.as_ref().map(slice).as_ref(),
                    groups: Some(&own_groups[..rows.len()]),
                    ..Rows::new(&columns, cancellation)
                })
            };
            steps.iter().map(step).collect::<Result<Vec<ArrayRef>>>()
        };
        Ok(steps.par_chunks(a_stretch).with_max_len(1).map(stretch).collect::<Result<Vec<_>>>()?.concat())
    }

    fn frames_of(&self, rows: Range<usize>, frames: &mut Vec<Range<usize>>) {
        frames.clear();
        for group in self.sequence.groups(rows.clone()) {
            self.frames.of(rows.start.max(group.start)..rows.end.min(group.end), group, frames);
        }
    }
}

/// A `Transform` that returns each row's precomputed result, in the order of the input.
struct PrecomputedOutput {
    steps: Vec<ArrayRef>,
    places: Option<arrow::array::UInt32Array>,
    /// The index of each batch's first row before sorting, keyed by the batch's `Rows::gathered_at`.
    starts: HashMap<(usize, usize), usize>,
}

impl Transform for PrecomputedOutput {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let (Some(&first), length) = (rows.gathered_at.and_then(|at| self.starts.get(&at)), rows.columns[0].len())
        else {
            return not_gathered();
        };
        let results = match &self.places {
            None => {
                let steps = first / ROWS_PER_STEP..(first + length).div_ceil(ROWS_PER_STEP);
                joined(&self.steps[steps])?.slice(first % ROWS_PER_STEP, length)
            }
            Some(places) => {
                // Only the steps that this batch uses are passed on, or its cost would grow with the number of all
                // steps.
                let (mut used, mut numbers) = (Vec::new(), vec![usize::MAX; self.steps.len()]);
                let cells = places.values()[first..first + length].iter().map(|&index| {
                    let step = index as usize / ROWS_PER_STEP;
                    if numbers[step] == usize::MAX {
                        numbers[step] = used.len();
                        used.push(self.steps[step].as_ref());
                    }
                    (numbers[step], index as usize % ROWS_PER_STEP)
                });
                let cells: Vec<_> = cells.collect();
                interleave(&used, &cells)?
            }
        };
        Ok(results)
    }
}
