//! Fits rules on the pages of a whole column, in the first of three ways that suits it:
//!
//! 1. If it is stored as dictionary indices, those are counted, and `CountedStats` answers from the counts.
//! 2. If samples show that the fit needs only the values in a few narrow ranges, one pass keeps those for `OnePassStats`.
//! 3. Otherwise its values are held, as after a scan, but only until the next column's turn.

use std::iter::repeat_n;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use datafusion::common::{HashMap, Result};
use datafusion_outliers_kernels::numeric::native::NativeNumeric;
use datafusion_outliers_kernels::stats::column_stats::ColumnStats;
use datafusion_outliers_kernels::stats::one_pass::{OnePassStats, SAMPLES, VALUES_PER_KEPT};
use rayon::prelude::*;

use super::counts::{Bits, MAX_DISTINCT, results_of_counts};
use super::source::{ColumnPages, Piece, fold_parts};
use crate::engine::multipass::pass::MemoryBudget;
use crate::engine::univariate::accumulator::{CollectSpec, ColumnAccumulator, finish_groups, fit_whole};
use crate::engine::univariate::column_summary::ExcludedCounts;
use crate::engine::univariate::group_params::{FittedColumn, GroupResult, outcomes};
use crate::engine::univariate::request::ColumnFit;

const MIN_SAMPLE_ROWS: u64 = 16_384;
/// A longer column gets samples of one row in this many. They give narrower windows, whose values still fit in memory.
const ROWS_PER_SAMPLED: u64 = 1024;
/// How many values are made at a time from the counts of a dictionary's entries.
const VALUES_PER_BATCH: usize = 8192;

/// The fit of one column.
pub(super) struct PageFit<'a> {
    pub pages: &'a dyn ColumnPages,
    pub collect_spec: CollectSpec,
    pub requests: Vec<ColumnFit>,
    pub may_hold: bool,
    pub budget: &'a MemoryBudget<'a>,
}

impl PageFit<'_> {
    pub(super) fn run<T: NativeNumeric>(&self) -> Result<Option<Vec<FittedColumn>>> {
        let results = match self.by_counts::<T>()? {
            None if self.collect_spec.keeps_values => self.in_one_pass::<T>()?,
            results => results,
        };
        match results {
            Some(results) => finish_groups::<T>(&self.requests, &[results]).map(Some),
            None => self.holding_values::<T>(),
        }
    }

    /// Folds all pieces into one state for each thread. Returns `None` once `add` has returned `false`.
    fn fold<S: Send>(
        &self,
        start: impl Fn() -> S + Sync,
        add: impl Fn(&mut S, Piece) -> Result<bool> + Sync,
    ) -> Result<Option<Vec<S>>> {
        fold_parts(self.pages.parts(), start, |state, part| {
            self.pages.read(part, &mut |piece| {
                self.budget.cancellation.check()?;
                add(state, piece)
            })
        })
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
        let nulls = states.iter().map(|(_, nulls)| nulls).sum();
        let counts = states.into_iter().flat_map(|(counts, _)| counts).map(|(Bits(value), repeats)| (value, repeats));
        Ok(Some(results_of_counts(&self.collect_spec, &self.requests, counts, nulls)))
    }

    fn in_one_pass<T: NativeNumeric>(&self) -> Result<Option<Vec<GroupResult>>> {
        let rows = self.pages.rows();
        let affordable = (self.budget.bytes / size_of::<T>() / 2) as u64;
        let wanted_rows = (rows / ROWS_PER_SAMPLED).min(affordable / (2 * SAMPLES as u64)).max(MIN_SAMPLE_ROWS);
        let sample_rows = wanted_rows.min(rows / SAMPLES as u64);
        let sample = |number: usize| {
            // The uneven offsets keep a period in the data from showing every sample the same values.
            let share = (number as f64 + (0.618 * number as f64).fract()) / SAMPLES as f64;
            let (mut values, mut halvings): (Vec<T>, u32) = Default::default();
            let mut add = |array: &ArrayRef| {
                let usable = self.collect_spec.usable_values::<T>(array, None, &mut Default::default())?;
                values.extend(usable.iter().step_by(1 << halvings));
                // A page can hold any number of values, so every other one goes whenever they are too many.
                if values.len() as u64 > 2 * wanted_rows {
                    (values, halvings) = (values.iter().copied().step_by(2).collect(), halvings + 1);
                }
                Ok(())
            };
            let visit = &mut |piece| for_each_array(piece, &mut add).map(|_| true);
            self.pages.read_around((share * rows as f64) as u64, sample_rows, visit)?;
            Ok(values)
        };
        let fit = |stats: &mut dyn ColumnStats| outcomes(&self.requests, stats, Default::default());
        let middle: Vec<T> = sample(SAMPLES / 2)?;
        if !OnePassStats::may_suit(middle.iter().step_by(16).copied().collect(), fit) {
            return Ok(None);
        }
        let others = (0..SAMPLES).into_par_iter().filter(|&number| number != SAMPLES / 2).map(sample);
        let samples = others.chain([Ok(middle)]).collect::<Result<_>>()?;
        let Some(empty) = OnePassStats::<T>::for_fit(samples, affordable as f64 / rows as f64, fit) else {
            return Ok(None);
        };
        let most_kept = (2 * rows / VALUES_PER_KEPT).min(affordable);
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
        if (bytes > 0 && !self.may_hold) || bytes > self.budget.bytes || reservation.try_grow(bytes).is_err() {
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
