//! Fitting rules on a stored column page by page, without a scan that decodes every value into fresh memory.
//!
//! Each column is fitted in the first of three ways that suits it:
//!
//! 1. If it is stored as dictionary indices, those are counted, and `CountedStats` answers from the counts.
//! 2. If samples show that the fit needs only the values in a few narrow ranges, one pass keeps those for `OnePassStats`.
//! 3. Otherwise its values are held, as after a scan, but only until the next column's turn.

use std::hash::{Hash, Hasher};
use std::iter::repeat_n;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, ToByteSlice};
use datafusion::common::{HashMap, Result};
use datafusion_outliers_kernels::numeric::native::{Interval, NativeNumeric};
use datafusion_outliers_kernels::numeric::scalar::Bounds;
use datafusion_outliers_kernels::stats::counted::CountedStats;
use datafusion_outliers_kernels::stats::one_pass::{OnePassStats, SAMPLES, VALUES_PER_KEPT};
use rayon::prelude::*;

use super::fit_plan::fitted::FittedPlan;
use super::fit_plan::plan::{FitPlan, RuleInput};
use super::multipass::pass::MemoryBudget;
use super::univariate::accumulator::{CollectSpec, ColumnAccumulator, finish_whole, fit_whole};
use super::univariate::column_summary::ExcludedCounts;
use super::univariate::group_params::{FittedColumn, GroupResult, outcomes};
use super::univariate::request::{ColumnFit, FitOutput};
use crate::catalog::functions::Output;
use crate::common::types::downcast_native;

/// With more distinct values than this, answering from their counts is slower than a pass.
const MAX_DISTINCT: usize = 1 << 17;
const ROWS_PER_SAMPLE: u64 = 16_384;
/// How many values are made at a time from the counts of a dictionary's entries.
const VALUES_PER_BATCH: usize = 8192;

/// Some cells of a column, in no particular order.
pub(crate) enum Piece {
    /// Values, none of which is NULL.
    Values(ArrayRef),
    /// The entries of a dictionary, and how often each occurs.
    Counted(ArrayRef, Vec<u32>),
    Nulls(u64),
}

/// Takes a piece, and returns whether the reading should go on.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(Piece) -> Result<bool>;

/// A stored column that can be read in parts, at once and repeatedly.
pub(crate) trait ColumnPages: Sync {
    fn rows(&self) -> u64;

    /// Returns `false` if some values are known to be stored without a dictionary.
    fn may_be_counted(&self) -> bool;

    fn parts(&self) -> usize;

    /// Reads one part. Returns `false` if `visit` stopped it.
    fn read(&self, part: usize, visit: Visit) -> Result<bool>;

    /// Reads the pages that hold some `rows` from the row `first` on.
    fn read_around(&self, first: u64, rows: u64, visit: Visit) -> Result<bool>;
}

impl FitPlan {
    /// Returns whether every fit is of a rule on all the rows of one column.
    pub(crate) fn can_fit_on_pages(&self) -> bool {
        !(self.has_groups() || self.has_detectors() || self.learns_nothing() || self.requires_in_memory().is_some())
            && self.rule_inputs.iter().all(|input| input.source.filter.is_none())
    }

    /// Returns whether the plan is one row function's flag of one column, whose true values a fit can count.
    pub(crate) fn is_one_flag(&self) -> bool {
        matches!(&self.calls[..], [call] if call.spec.function.output == Output::Flag
            && call.spec.function.table.is_none()
            && call.requests.len() == 1)
    }

    /// Fits the plan on the `columns` that its arrays would come from. With `counts_flags`, it also returns for how many
    /// rows the plan's one flag is true. Returns `None` if a column would have to be held and there is no room.
    pub(crate) fn fit_on_pages(
        self: &Arc<Self>,
        columns: &[impl ColumnPages],
        counts_flags: bool,
        budget: &MemoryBudget,
    ) -> Result<Option<(FittedPlan, Option<u64>)>> {
        let (mut rules, mut flagged) = (Vec::new(), None);
        for RuleInput { source, collect_spec, requests } in &self.rule_inputs {
            let count = counts_flags.then(|| ColumnFit { task: FitOutput::Count, ..requests[0].clone() });
            let fit = PageFit {
                pages: &columns[source.columns[0]],
                collect_spec: CollectSpec {
                    counts_left_out: collect_spec.counts_left_out || counts_flags,
                    keeps_values: collect_spec.keeps_values || counts_flags,
                    ..collect_spec.clone()
                },
                requests: requests.iter().cloned().chain(count).collect(),
                budget,
            };
            let Some(mut fitted) = downcast_native!(collect_spec.column.native_type, T => fit.run::<T>())? else {
                return Ok(None);
            };
            flagged = fitted.pop_if(|_| counts_flags).map(|count| count.judged[0].outliers.iter().sum());
            rules.push(fitted);
        }
        Ok(Some((
            self.build_transforms(Vec::new(), rules, |_, _, _| Ok(Vec::new()), &[], budget.cancellation)?,
            flagged,
        )))
    }
}

/// The fit of one column.
struct PageFit<'a> {
    pages: &'a dyn ColumnPages,
    collect_spec: CollectSpec,
    requests: Vec<ColumnFit>,
    budget: &'a MemoryBudget<'a>,
}

/// A value as a key, which is equal only to one of the same bits.
struct Bits<T>(T);

impl<T: ArrowNativeType> PartialEq for Bits<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_byte_slice() == other.0.to_byte_slice()
    }
}

impl<T: ArrowNativeType> Eq for Bits<T> {}

impl<T: ArrowNativeType> Hash for Bits<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.0.to_byte_slice());
    }
}

impl PageFit<'_> {
    fn run<T: NativeNumeric>(&self) -> Result<Option<Vec<FittedColumn>>> {
        let results = match self.by_counts::<T>()? {
            None if self.collect_spec.keeps_values => self.in_one_pass::<T>()?,
            results => results,
        };
        match results {
            Some(results) => finish_whole::<T>(&self.requests, &results).map(Some),
            None => self.holding_values::<T>(),
        }
    }

    /// Folds all pieces into one state for each thread. Returns `None` once `add` has returned `false`.
    fn fold<S: Send>(
        &self,
        start: impl Fn() -> S + Sync,
        add: impl Fn(&mut S, Piece) -> Result<bool> + Sync,
    ) -> Result<Option<Vec<S>>> {
        let (parts, next) = (self.pages.parts(), AtomicUsize::new(0));
        let work = |_| {
            let mut state = start();
            while let Some(part) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&part| part < parts) {
                let visit = &mut |piece| {
                    add(&mut state, piece).and_then(|goes_on| Ok(self.budget.cancellation.check().map(|()| goes_on)?))
                };
                let outcome = self.pages.read(part, visit);
                if !matches!(outcome, Ok(true)) {
                    next.store(parts, Ordering::Relaxed);
                    return outcome.map(|_| None);
                }
            }
            Ok(Some(state))
        };
        let states: Vec<Option<S>> =
            (0..rayon::current_num_threads()).into_par_iter().map(work).collect::<Result<_>>()?;
        Ok(states.into_iter().collect())
    }

    fn by_counts<T: NativeNumeric>(&self) -> Result<Option<Vec<GroupResult>>> {
        if !self.pages.may_be_counted() {
            return Ok(None);
        }
        let add = |(counts, nulls): &mut (HashMap<Bits<T>, u64>, u64), piece| {
            match piece {
                Piece::Values(_) => return Ok(false),
                Piece::Nulls(count) => *nulls += count,
                Piece::Counted(entries, repeats) => {
                    for (&value, repeats) in self.collect_spec.column.cells::<T>(&entries)?.values.iter().zip(repeats) {
                        *counts.entry(Bits(value)).or_default() += u64::from(repeats);
                    }
                }
            }
            Ok(counts.len() <= MAX_DISTINCT)
        };
        let Some(states) = self.fold(Default::default, add)? else { return Ok(None) };
        let usable = Interval::<T>::of(self.collect_spec.limits.within(Bounds::FINITE));
        let (mut all, mut left_out) = (Vec::new(), ExcludedCounts::default());
        for (counts, nulls) in states {
            left_out.missing += nulls;
            for (Bits(value), repeats) in counts {
                if usable.holds(value) {
                    all.push((value, repeats))
                } else {
                    left_out.add(Some(value), repeats, usable)
                }
            }
        }
        Ok(outcomes(&self.requests, &mut CountedStats::new(all), left_out).ok())
    }

    fn in_one_pass<T: NativeNumeric>(&self) -> Result<Option<Vec<GroupResult>>> {
        let rows = self.pages.rows();
        let sample_rows = ROWS_PER_SAMPLE.min(rows / SAMPLES as u64);
        let sample = |number: usize| {
            // The uneven offsets keep a period in the data from showing every sample the same values.
            let share = (number as f64 + (0.618 * number as f64).fract()) / SAMPLES as f64;
            let mut values: Vec<T> = Vec::new();
            self.pages.read_around((share * rows as f64) as u64, sample_rows, &mut |piece| {
                for_each_array(piece, |array| {
                    values.extend_from_slice(&self.collect_spec.usable_values(array, None, &mut Default::default())?);
                    Ok(())
                })
                .map(|_| true)
            })?;
            let step = (values.len() as u64 / sample_rows.max(1)).max(1);
            Ok(values.into_iter().step_by(step as usize).collect())
        };
        let samples = (0..SAMPLES).into_par_iter().map(sample).collect::<Result<_>>()?;
        let Some(empty) =
            OnePassStats::<T>::for_fit(samples, |stats| outcomes(&self.requests, stats, Default::default()))
        else {
            return Ok(None);
        };
        let most_kept = (2 * rows / VALUES_PER_KEPT).min((self.budget.bytes / size_of::<T>() / 2) as u64);
        let (reservation, kept) = (self.budget.reservation.new_empty(), AtomicU64::new(0));
        let add = |(stats, left_out): &mut (OnePassStats<T>, ExcludedCounts), piece| {
            let before = stats.kept();
            let nulls = for_each_array(piece, |array| {
                stats.add(&self.collect_spec.usable_values(array, None, left_out)?);
                Ok(())
            })?;
            left_out.missing += nulls;
            let more = stats.kept() - before;
            Ok(kept.fetch_add(more, Ordering::Relaxed) <= most_kept
                && reservation.try_grow(more as usize * size_of::<T>()).is_ok())
        };
        let states = self.fold(|| (empty.clone(), ExcludedCounts::default()), add)?.into_iter().flatten();
        let merged = states.reduce(|(stats, left_out), (more, others)| (stats.merge(more), left_out.plus(others)));
        Ok(merged.and_then(|(mut stats, left_out)| outcomes(&self.requests, &mut stats, left_out).ok()))
    }

    fn holding_values<T: NativeNumeric>(&self) -> Result<Option<Vec<FittedColumn>>> {
        let bytes = usize::from(self.collect_spec.keeps_values) * self.pages.rows() as usize * size_of::<T>();
        let reservation = self.budget.reservation.new_empty();
        if bytes > self.budget.bytes || reservation.try_grow(bytes).is_err() {
            return Ok(None);
        }
        let add = |accumulator: &mut ColumnAccumulator, piece| {
            let nulls = for_each_array(piece, |array| accumulator.add::<T>(&self.collect_spec, array, None, None))?;
            accumulator.add_nulls(nulls);
            Ok(true)
        };
        let fit = |accumulators: Vec<_>| {
            fit_whole::<T>(&self.collect_spec, &accumulators, &self.requests, self.budget.cancellation)
        };
        self.fold(ColumnAccumulator::default, add)?.map(fit).transpose()
    }
}

/// Visits the values of a piece as arrays, and returns the number of its NULLs.
fn for_each_array(piece: Piece, mut visit: impl FnMut(&ArrayRef) -> Result<()>) -> Result<u64> {
    match piece {
        Piece::Nulls(count) => return Ok(count),
        Piece::Values(values) => visit(&values)?,
        Piece::Counted(entries, repeats) if repeats.iter().all(|&repeats| repeats == 1) => visit(&entries)?,
        Piece::Counted(entries, repeats) => {
            let mut indices =
                (0..).zip(repeats).flat_map(|(index, repeats)| repeat_n(index, repeats as usize)).peekable();
            while indices.peek().is_some() {
                let indices = UInt32Array::from(indices.by_ref().take(VALUES_PER_BATCH).collect::<Vec<u32>>());
                visit(&take(&entries, &indices, None)?)?;
            }
        }
    }
    Ok(0)
}
