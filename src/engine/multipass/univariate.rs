//! Fitting univariate rules on whole columns, in passes that the columns share.

use arrow::array::ArrayRef;
use datafusion::common::Result;
use datafusion_outliers_kernels::numeric::native::NativeNumeric;
use datafusion_outliers_kernels::numeric::sum::running_totals;
use datafusion_outliers_kernels::stats::column_stats::run_passes;
use datafusion_outliers_kernels::stats::passes::{PassDriver, PassState, bytes_of_passes};
use serde_bytes::ByteBuf;

use super::pass::{MemoryBudget, Pass, Passes};
use super::state::PartialFitState;
use super::wire::{decoded, encoded, unreadable};
use crate::common::types::downcast_native;
use crate::engine::fit_plan::arguments::InputColumns;
use crate::engine::fit_plan::ids::{GroupingId, RuleInputId};
use crate::engine::fit_plan::plan::{FitPlan, RuleInput};
use crate::engine::univariate::accumulator::CollectSpec;
use crate::engine::univariate::column_summary::ExcludedCounts;
use crate::engine::univariate::group_params::{GroupResult, outcomes};
use crate::engine::univariate::request::ColumnFit;

/// Fits the rule inputs of `grouping` as if all rows were one group, and adds the results to `share`.
pub(crate) fn fit(
    fit_plan: &FitPlan,
    grouping: Option<GroupingId>,
    passes: &dyn Passes,
    budget: &MemoryBudget,
    share: &mut PartialFitState,
) -> Result<()> {
    let own = RuleInputId::enumerate(&fit_plan.rule_inputs).filter(|(_, input)| input.source.grouping == grouping);
    let mut waiting: Vec<RuleInputId> = own.map(|(id, _)| id).collect();
    let need = |&input_id: &RuleInputId| {
        let (collect_spec, rows) = (&fit_plan.rule_inputs[input_id].collect_spec, passes.rows().unwrap_or(0));
        if collect_spec.keeps_values {
            bytes_of_passes(rows, collect_spec.width()) + collect_spec.sorting_bytes * rows as usize
        } else {
            0
        }
    };
    while !waiting.is_empty() {
        let fitting = running_totals(waiting.iter().map(need)).take_while(|&sum| sum <= budget.bytes);
        let wave: Vec<RuleInputId> = waiting.drain(..fitting.count().max(1)).collect();
        let (reservation, bytes) = (budget.reservation.new_empty(), wave.iter().map(need).sum());
        if reservation.try_grow(bytes).is_err() && bytes > 1 << 22 {
            return fit_plan.refuse_for_memory(bytes);
        }
        let start = |&input_id: &RuleInputId| -> Box<dyn ColumnDriver> {
            let RuleInput { collect_spec, requests, .. } = &fit_plan.rule_inputs[input_id];
            downcast_native!(collect_spec.column.native_type, T => {
                let steps = PassDriver::new(collect_spec.keeps_values, collect_spec.folds_moments);
                Box::new(TypedColumnDriver::<T> { requests, steps, left_out: ExcludedCounts::default() })
            })
        };
        let pass = |pending: Vec<(usize, Vec<u8>)>, drivers: &mut [Box<dyn ColumnDriver + '_>]| {
            let (indices, steps): (Vec<usize>, _) =
                pending.into_iter().map(|(index, step)| (index, (wave[index], step.into()))).unzip();
            let answers = passes.fold(&encoded(&Pass::Rules(steps))?)?;
            let answers: Vec<Vec<ByteBuf>> =
                answers.into_iter().map(|answer| decoded(&answer)).collect::<Result<_>>()?;
            let mut indices = indices.into_iter().enumerate();
            indices.try_for_each(|(position, index)| {
                drivers[index].take(&mut answers.iter().filter_map(|steps| steps.get(position)))
            })
        };
        let results = run_passes(&mut Vec::from_iter(wave.iter().map(start)), |_, driver| driver.attempt(), pass)?;
        for (&input_id, outcomes) in wave.iter().zip(results) {
            share.outcomes.push((
                input_id,
                outcomes.iter().map(|outcome| encoded(outcome).map(ByteBuf::from)).collect::<Result<_>>()?,
            ));
        }
    }
    Ok(())
}

trait ColumnDriver {
    /// Returns the result of each request, or else the serialised empty state that the next pass must fill.
    fn attempt(&mut self) -> Result<Result<Vec<GroupResult>, Vec<u8>>>;

    fn take(&mut self, filled: &mut dyn Iterator<Item = &ByteBuf>) -> Result<()>;
}

struct TypedColumnDriver<'a, T: NativeNumeric> {
    requests: &'a [ColumnFit],
    steps: PassDriver<T>,
    left_out: ExcludedCounts,
}

impl<T: NativeNumeric> ColumnDriver for TypedColumnDriver<'_, T> {
    fn attempt(&mut self) -> Result<Result<Vec<GroupResult>, Vec<u8>>> {
        match self.steps.attempt(|stats| outcomes(self.requests, stats, self.left_out)) {
            Ok(outcomes) => Ok(Ok(outcomes)),
            Err(step) => encoded(&step).map(Err),
        }
    }

    fn take(&mut self, filled: &mut dyn Iterator<Item = &ByteBuf>) -> Result<()> {
        let (mut all, mut left_out): (PassState<T>, ExcludedCounts) =
            decoded(filled.next().ok_or_else(|| unreadable("no partition answered"))?)?;
        for bytes in filled {
            let (step, more): (PassState<T>, ExcludedCounts) = decoded(bytes)?;
            all.merge(step);
            left_out = left_out.plus(more);
        }
        self.left_out = left_out;
        self.steps.take(all);
        Ok(())
    }
}

/// Fills the empty state of each rule input in `steps` from one partition's batches, and serialises the states.
pub(crate) fn answer(
    fit_plan: &FitPlan,
    steps: Vec<(RuleInputId, ByteBuf)>,
    batches: impl Iterator<Item = Result<Vec<ArrayRef>>>,
) -> Result<Vec<u8>> {
    let mut workers: Vec<Box<dyn PassWorker>> = Vec::new();
    for (input_id, step) in steps {
        let RuleInput { source, collect_spec, .. } =
            fit_plan.rule_inputs.get(input_id.0).ok_or_else(|| unreadable("no such column"))?;
        workers.push(downcast_native!(collect_spec.column.native_type, T => {
            Box::new(TypedPassWorker::<T> { source, collect_spec, step: decoded(&step)?, left_out: ExcludedCounts::default() })
        }));
    }
    for arrays in batches {
        let arrays = arrays?;
        workers.iter_mut().try_for_each(|worker| worker.add(&arrays))?;
    }
    encoded(&workers.into_iter().map(|worker| worker.filled().map(ByteBuf::from)).collect::<Result<Vec<_>>>()?)
}

trait PassWorker {
    fn add(&mut self, arrays: &[ArrayRef]) -> Result<()>;

    fn filled(self: Box<Self>) -> Result<Vec<u8>>;
}

struct TypedPassWorker<'a, T: NativeNumeric> {
    source: &'a InputColumns,
    collect_spec: &'a CollectSpec,
    step: PassState<T>,
    left_out: ExcludedCounts,
}

impl<T: NativeNumeric> PassWorker for TypedPassWorker<'_, T> {
    fn add(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let (array, filter) = (&arrays[self.source.columns[0]], self.source.filter(arrays)?);
        self.step.add(&self.collect_spec.usable_values(array, filter.as_ref(), &mut self.left_out)?);
        Ok(())
    }

    fn filled(self: Box<Self>) -> Result<Vec<u8>> {
        encoded(&(self.step, self.left_out))
    }
}
