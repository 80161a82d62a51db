//! Collects a column's values in each partition, and fits rules on the values of all partitions together.

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;
use datafusion::common::Result;
use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::numeric::moments::Moments;
use datafusion_outliers_kernels::numeric::native::{Interval, NativeNumeric};
use datafusion_outliers_kernels::numeric::scalar::Bounds;
use datafusion_outliers_kernels::numeric::scan::{append_picked, bitmap, count_in};
use datafusion_outliers_kernels::stats::by_group::{Starts, sort_by_group};
use datafusion_outliers_kernels::stats::multipass::{FirstPass, MultiPassStats};
use datafusion_outliers_kernels::stats::sample_select::Sampler;
use datafusion_outliers_kernels::stats::slice::SliceStats;
use rayon::prelude::*;

use super::column_summary::ExcludedCounts;
use super::group_params::{FittedColumn, GroupParams, GroupResult, GroupSink, outcomes};
use super::request::{ColumnFit, FitOutput};
use crate::common::types::{ColumnType, PrimitiveValues, downcast_native};
use crate::engine::groups::Groups;
use crate::engine::transform::column::to_bits;
use crate::methods::univariate::rule::Needs;

/// Describes which values of a column are used for fitting, and what must be collected from them.
#[derive(Clone, Debug)]
pub(crate) struct CollectSpec {
    pub column: ColumnType,
    pub limits: Bounds,
    pub keeps_values: bool,
    pub folds_moments: bool,
    pub counts_left_out: bool,
    /// The bytes that sorting needs for each value, or 0 if the column need not be sorted.
    pub sorting_bytes: usize,
}

impl CollectSpec {
    pub(crate) fn new(request: &ColumnFit) -> Self {
        Self {
            column: request.column.kind.clone(),
            limits: request.sides.limits,
            keeps_values: false,
            folds_moments: false,
            counts_left_out: false,
            sorting_bytes: 0,
        }
    }

    pub(crate) fn serve(&mut self, request: &ColumnFit, is_grouped: bool) {
        let needs = request.needs();
        self.counts_left_out |= matches!(request.task, FitOutput::Describe | FitOutput::Judge | FitOutput::Tally);
        self.keeps_values |= matches!(needs, Needs::Values | Needs::Sorted) || (needs == Needs::Moments && is_grouped);
        self.folds_moments |= needs == Needs::Moments && !is_grouped;
        if needs == Needs::Sorted {
            self.sorting_bytes = 2 * self.width() + 24;
        }
    }

    pub(crate) fn width(&self) -> usize {
        downcast_native!(self.column.native_type, T => size_of::<T>())
    }

    /// Counts the cells that are not `taken`, by their rows' groups.
    pub(crate) fn count_left_out<T: NativeNumeric>(
        &self,
        cells: &PrimitiveValues<T>,
        taken: &BooleanBuffer,
        groups: Option<&[u32]>,
        counts: &mut [ExcludedCounts],
    ) {
        if !self.counts_left_out {
            return;
        }
        let usable = Interval::<T>::of(self.limits.within(Bounds::FINITE));
        for row in (!taken).set_indices() {
            let left_out = &mut counts[groups.map_or(0, |groups| groups[row] as usize)];
            left_out.add(cells.is_valid(row).then_some(cells.values[row]), 1, usable);
        }
    }

    /// Returns the values of `array` that are fitted on, and counts the others in `left_out`.
    pub(crate) fn usable_values<T: NativeNumeric>(
        &self,
        array: &ArrayRef,
        filter: Option<&BooleanArray>,
        left_out: &mut ExcludedCounts,
    ) -> Result<ScalarBuffer<T>> {
        let cells = self.column.cells::<T>(array)?;
        let Some(taken) = usable(&cells, self.limits, filter) else { return Ok(cells.values) };
        self.count_left_out(&cells, &taken, None, std::slice::from_mut(left_out));
        Ok(picked(&cells.values, &taken))
    }
}

/// The state of the first pass over one column of one partition. Its buffers hold values of the column's native type.
#[derive(Default)]
pub(crate) struct ColumnAccumulator {
    count: u64,
    moments: Moments,
    sampler: Sampler,
    sample: MutableBuffer,
    chunks: Vec<Buffer>,
    /// The partition-local group index of each value in `chunks`, if the fit is grouped.
    numbers: Vec<ScalarBuffer<u32>>,
    /// Earlier chunks of a grouped fit, sorted by group.
    runs: Vec<(Buffer, Starts)>,
    unsorted: usize,
    /// The counts of excluded cells, indexed by partition-local group.
    left_out: Vec<ExcludedCounts>,
    /// The bytes of the values that were copied. `shared` counts those that share a batch's memory.
    pub copied: usize,
    pub shared: usize,
}

/// Chunks are sorted by group as soon as they have this many values, and `RUN_VALUES_PER_GROUP` for
/// each group: they are then still in the cache, and their memory can be used again.
const RUN_VALUES: usize = 1 << 18;
const RUN_VALUES_PER_GROUP: usize = 8;

impl ColumnAccumulator {
    /// Adds the values that `usable` selects. `groups` holds each row's group and the number of groups so far.
    pub(crate) fn add<T: NativeNumeric>(
        &mut self,
        collect_spec: &CollectSpec,
        array: &ArrayRef,
        filter: Option<&BooleanArray>,
        groups: Option<(&ScalarBuffer<u32>, usize)>,
    ) -> Result<()> {
        let cells = collect_spec.column.cells::<T>(array)?;
        let (taken, mut values) = (usable(&cells, collect_spec.limits, filter), cells.values.clone());
        let mut numbers = groups.map(|(numbers, _)| numbers.clone());
        let mut is_copy = array.data_type().primitive_width() != Some(size_of::<T>());
        if let Some(taken) = taken {
            self.left_out.resize(
                usize::from(collect_spec.counts_left_out) * groups.map_or(1, |(_, count)| count),
                ExcludedCounts::default(),
            );
            collect_spec.count_left_out(&cells, &taken, numbers.as_deref(), &mut self.left_out);
            (values, numbers, is_copy) =
                (picked(&values, &taken), numbers.map(|numbers| picked(&numbers, &taken)), true);
        }
        self.count += values.len() as u64;
        if collect_spec.folds_moments {
            self.moments = self.moments.merge(Moments::of(&values));
        }
        if !collect_spec.keeps_values {
            return Ok(());
        }
        *(if is_copy || groups.is_some() { &mut self.copied } else { &mut self.shared }) += values.inner().len();
        if groups.is_none() {
            self.sampler.draw(&values, |value| self.sample.push(value));
        }
        self.unsorted += values.len();
        self.chunks.push(values.into_inner());
        self.numbers.extend(numbers);
        if let Some((_, count)) =
            groups.filter(|(_, count)| self.unsorted >= RUN_VALUES.max(RUN_VALUES_PER_GROUP * count))
        {
            self.sort_run::<T>(count);
        }
        Ok(())
    }

    /// Counts NULLs of an ungrouped column that `add` does not get to see.
    pub(crate) fn add_nulls(&mut self, count: u64) {
        self.left_out.resize(1, ExcludedCounts::default());
        self.left_out[0].missing += count;
    }

    fn sort_run<T: NativeNumeric>(&mut self, groups: usize) {
        let (chunks, numbers) = (std::mem::take(&mut self.chunks), std::mem::take(&mut self.numbers));
        let chunks: Vec<(&[T], &[u32])> =
            chunks.iter().zip(&numbers).map(|(chunk, numbers)| (chunk.typed_data(), &numbers[..])).collect();
        let (sorted, starts) = sort_by_group(&chunks, groups);
        self.runs.push((Buffer::from_vec(sorted), starts));
        self.copied += groups * size_of::<usize>();
        self.unsorted = 0;
    }
}

/// Returns a mask of the values to fit on: those that are not NULL, are finite, lie within the limits and pass the
/// filter. Returns `None` if a quick check shows that all values qualify.
pub(crate) fn usable<T: NativeNumeric>(
    cells: &PrimitiveValues<T>,
    limits: Bounds,
    filter: Option<&BooleanArray>,
) -> Option<BooleanBuffer> {
    let (PrimitiveValues { values, nulls }, usable) = (cells, Interval::<T>::of(limits.within(Bounds::FINITE)));
    if nulls.is_none() && filter.is_none() && count_in(values, usable) == values.len() as u64 {
        return None;
    }
    let masks = [
        nulls.as_ref().map(|nulls| nulls.inner()),
        filter.map(BooleanArray::values),
        filter.and_then(|filter| Some(filter.nulls()?.inner())),
    ];
    let within = to_bits(bitmap(values, move |value| usable.holds(value)), values.len());
    Some(masks.into_iter().flatten().fold(within, |taken, mask| &taken & mask))
}

pub(crate) fn picked<T: ArrowNativeType>(values: &[T], taken: &BooleanBuffer) -> ScalarBuffer<T> {
    let mut picked = Vec::new();
    append_picked(values, &taken.bit_chunks().iter_padded().collect::<Vec<_>>(), &mut picked);
    picked.into()
}

/// Fits all `requests` on an ungrouped column. They share each pass over the values.
pub(crate) fn fit_whole<T: NativeNumeric>(
    collect_spec: &CollectSpec,
    accumulators: &[ColumnAccumulator],
    requests: &[ColumnFit],
    cancellation: &CancellationToken,
) -> Result<Vec<FittedColumn>> {
    let opening = FirstPass::<T> {
        chunks: accumulators.iter().flat_map(|accumulator| &accumulator.chunks).map(Buffer::typed_data).collect(),
        count: accumulators.iter().map(|accumulator| accumulator.count).sum(),
        sample: accumulators.iter().flat_map(|accumulator| accumulator.sample.typed_data::<T>()).copied().collect(),
        moments: collect_spec
            .folds_moments
            .then(|| accumulators.iter().fold(Moments::default(), |all, accumulator| all.merge(accumulator.moments))),
    };
    let outcomes = MultiPassStats::new(opening).run_to_completion(cancellation, |stats| {
        outcomes(requests, stats, ExcludedCounts::total(accumulators, |_| 0))
    })?;
    finish_groups::<T>(requests, &[outcomes])
}

/// Builds the fitted columns from the results of `requests` for each group.
pub(crate) fn finish_groups<T: NativeNumeric>(
    requests: &[ColumnFit],
    groups: &[Vec<GroupResult>],
) -> Result<Vec<FittedColumn>> {
    let mut tables: Vec<GroupParams<T>> = empty_sinks(requests);
    for outcomes in groups {
        tables
            .iter_mut()
            .zip(requests)
            .zip(outcomes)
            .for_each(|((table, request), outcome)| table.add(request, outcome));
    }
    finish(tables, requests)
}

/// Fits all `requests` on each group.
pub(crate) fn fit_groups<T: NativeNumeric, L: GroupSink>(
    mut accumulators: Vec<ColumnAccumulator>,
    groups: &Groups,
    requests: &[ColumnFit],
    cancellation: &CancellationToken,
) -> Result<Vec<L>> {
    let finish_partition = |(partition, accumulator): (usize, &mut ColumnAccumulator)| {
        accumulator.sort_run::<T>(groups.of_partition[partition].len());
        groups.numbers_in(partition)
    };
    let numbers: Vec<Vec<u32>> = accumulators.par_iter_mut().enumerate().map(finish_partition).collect();
    let runs: Vec<(&[T], &Starts, &[u32])> = accumulators
        .iter()
        .zip(&numbers)
        .flat_map(|(accumulator, numbers)| {
            accumulator.runs.iter().map(|(sorted, starts)| (sorted.typed_data(), starts, &numbers[..]))
        })
        .collect();
    let start = || (empty_sinks::<L>(requests), SliceStats::<T>::default());
    // Each task takes only a few groups, since the groups with the lowest indices tend to be the largest.
    let stretch = (groups.count / (64 * rayon::current_num_threads())).max(1);
    let stretches =
        (0..groups.count).into_par_iter().with_max_len(stretch).try_fold(start, |(mut tables, mut held), group| {
            cancellation.check()?;
            held.values.clear();
            for (sorted, starts, numbers) in &runs {
                held.values.extend_from_slice(starts.of(numbers[group], sorted));
            }
            let left_out = ExcludedCounts::total(&accumulators, |partition| numbers[partition][group]);
            for (table, request) in tables.iter_mut().zip(requests) {
                let outcome = GroupResult::of(request, &mut held, left_out);
                table.add(request, outcome.as_ref().unwrap_or_else(|_| unreachable!("held values answer at once")));
            }
            Ok((tables, held))
        });
    let stretches: Vec<Vec<L>> =
        stretches.map(|stretch| stretch.map(|(tables, _)| tables)).collect::<Result<_, Cancelled>>()?;
    let mut tables = empty_sinks::<L>(requests);
    for stretch in stretches {
        tables.iter_mut().zip(stretch).for_each(|(table, later)| table.append(later));
    }
    Ok(tables)
}

fn empty_sinks<L: GroupSink>(requests: &[ColumnFit]) -> Vec<L> {
    requests.iter().map(|_| L::default()).collect()
}

pub(crate) fn finish<T: NativeNumeric>(
    tables: Vec<GroupParams<T>>,
    requests: &[ColumnFit],
) -> Result<Vec<FittedColumn>> {
    tables.into_par_iter().zip(requests).map(|(table, request)| table.finish(request)).collect()
}

impl ExcludedCounts {
    /// Counts `repeats` cells that are NULL, or whose value is not among the `usable` ones.
    pub(crate) fn add<T: NativeNumeric>(&mut self, value: Option<T>, repeats: u64, usable: Interval<T>) {
        *match value {
            Some(value) if value < usable.lower => &mut self.below,
            Some(value) if value > usable.upper => &mut self.above,
            _ => &mut self.missing,
        } += repeats;
    }

    /// Sums one group's counts over all partitions. `number_in` gives the group's local index in a partition.
    fn total(accumulators: &[ColumnAccumulator], number_in: impl Fn(usize) -> u32) -> Self {
        let parts = accumulators
            .iter()
            .enumerate()
            .filter_map(|(partition, accumulator)| accumulator.left_out.get(number_in(partition) as usize));
        parts.copied().fold(Self::default(), Self::plus)
    }
}
