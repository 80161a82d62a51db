//! Fitting a plan on values that are in memory, and building the transforms from any fit's results.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use datafusion::common::Result;
use datafusion_outliers_kernels::cancel::CancellationToken;
use datafusion_outliers_kernels::consistency::Consistency;
use rayon::prelude::*;

use super::accumulator::PartitionAccumulator;
use super::arguments::Grouping;
use super::fitted::FittedPlan;
use super::ids::{DetectorInputId, SeriesInputId};
use super::ordered::{Ordered, OrderedFit};
use super::plan::{FitPlan, PlannedCall, RuleInput};
use crate::catalog::functions::Output;
use crate::common::helpers::index_or_insert;
use crate::common::types::downcast_native;
use crate::engine::groups::{GroupInterner, GroupLookup, Groups};
use crate::engine::multivariate::transform::Detection;
use crate::engine::transform::call::{by_column, chosen, transform_of};
use crate::engine::univariate::accumulator::{ColumnAccumulator, finish, fit_groups, fit_whole};
use crate::engine::univariate::group_params::{FittedColumn, GroupParams};
use crate::engine::window::exec::Batches;
use crate::engine::{consistency, multivariate, series};

impl FitPlan {
    /// Fits the first call, which must be an aggregate, and returns its single result. There must be at least one
    /// batch.
    pub(crate) fn aggregate(
        self: &Arc<Self>,
        batches: impl IntoIterator<Item = Result<Vec<ArrayRef>>>,
    ) -> Result<ArrayRef> {
        let (mut accumulator, cancellation, mut any_row) =
            (self.accumulator_of(None)?, CancellationToken::default(), Vec::new());
        for arrays in batches {
            let arrays = arrays?;
            accumulator.add(&arrays)?;
            any_row = arrays.iter().map(|array| new_null_array(array.data_type(), 1)).collect();
        }
        let fitted = self.fit(vec![accumulator], false, &cancellation)?;
        Ok(fitted.apply(&fitted.group_new(any_row)?, &cancellation)?.swap_remove(0))
    }

    /// Runs the remaining passes on the threads of the current Rayon pool. If `replays` is set, the result can be
    /// applied only to the batches that were accumulated.
    pub(crate) fn fit(
        self: &Arc<Self>,
        mut partitions: Vec<PartitionAccumulator>,
        replays: bool,
        cancellation: &CancellationToken,
    ) -> Result<FittedPlan> {
        let interners = across(&mut partitions, self.groupings.len(), |partition| &mut partition.interners);
        let merge = |(interners, grouping): (Vec<GroupInterner>, &Grouping)| Groups::merge(&grouping.types, interners);
        let groups: Vec<Groups> = interners.into_par_iter().zip(&self.groupings).map(merge).collect::<Result<_>>()?;
        let fit_column = |(rule_inputs, RuleInput { source, collect_spec, requests }): (
            Vec<ColumnAccumulator>,
            &RuleInput,
        )| {
            downcast_native!(collect_spec.column.native_type, T => match source.grouping.map(|grouping| &groups[grouping]) {
                None => fit_whole::<T>(collect_spec, &rule_inputs, requests, cancellation),
                Some(groups) => finish(fit_groups::<T, GroupParams<T>>(rule_inputs, groups, requests, cancellation)?, requests),
            })
        };
        let rule_inputs = across(&mut partitions, self.rule_inputs.len(), |partition| &mut partition.rule_inputs);
        let rules = rule_inputs.into_par_iter().zip(&self.rule_inputs).map(fit_column).collect::<Result<_>>()?;
        let mut detector_inputs =
            across(&mut partitions, self.detector_inputs.len(), |partition| &mut partition.detector_inputs);
        let fit_detectors = |id: DetectorInputId, chosen: &[usize], groups: &[Groups]| {
            let groups = self.detector_inputs[id].source.grouping.map(|grouping| &groups[grouping]);
            multivariate::fit::fit(
                std::mem::take(&mut detector_inputs[id]),
                chosen,
                groups,
                &self.specs_of(id, chosen),
                replays,
                cancellation,
            )
        };
        let buffers =
            across(&mut partitions, self.consistency_inputs.len(), |partition| &mut partition.consistency_inputs);
        let consistency = self.consistency_inputs.iter().zip(buffers);
        let consistency = consistency
            .map(|(input, buffers)| input.fit(&buffers, input.source.grouping.map(|id| &groups[id]), cancellation));
        let consistency = consistency.collect::<Result<_>>()?;
        let batches: Vec<Batches> = partitions.into_iter().map(|partition| partition.batches).collect();
        let fit_ordered = |ordered: Ordered, groups: &[Groups]| {
            self.fit_ordered(ordered, &batches, self.grouping_of(ordered).map(|id| &groups[id]), cancellation)
        };
        self.build_transforms(groups, rules, consistency, fit_detectors, fit_ordered)
    }

    /// Builds one transform for each call. `rules[i][j]` is the result of request `j` of rule input `i`. `detect` fits
    /// the calls of a detector input, once the rules have told which of its columns are measurements.
    /// `fit_ordered` does the same for window frames and time series.
    pub(crate) fn build_transforms(
        self: &Arc<Self>,
        groups: Vec<Groups>,
        mut rules: Vec<Vec<FittedColumn>>,
        consistency: Vec<Vec<Option<Consistency>>>,
        mut detect: impl FnMut(DetectorInputId, &[usize], &[Groups]) -> Result<Vec<Detection>>,
        fit_ordered: impl Fn(Ordered, &[Groups]) -> Result<OrderedFit> + Sync,
    ) -> Result<FittedPlan> {
        let columns_of = |call: &PlannedCall| {
            let results = call.requests.iter().map(|&(id, index)| std::mem::take(&mut rules[id][index]));
            by_column(&call.spec, self.requests_of(call).map(|(_, request)| request).zip(results))
        };
        let columns: Vec<Vec<FittedColumn>> = self.calls.iter().map(columns_of).collect();
        let calls = || self.calls.iter().zip(&columns);
        let mut chosen_names: Option<Vec<String>> = None;
        for (call, columns) in calls()
            .filter(|(call, _)| call.spec.chooses_columns && call.spec.function.output != Output::Summary)
            .filter(|(call, _)| call.arguments.model.is_none())
        {
            let names = chosen_names.get_or_insert_default();
            for position in chosen(columns) {
                index_or_insert(names, call.spec.columns[position].name.clone(), String::eq);
            }
        }

        let mut detections = Vec::new();
        for (id, _) in DetectorInputId::enumerate(&self.detector_inputs) {
            let chosen = calls()
                .find(|(call, _)| call.detector_input == Some(id))
                .map_or(Vec::new(), |(_, columns)| chosen(columns));
            detections.push(if chosen.is_empty() { Vec::new() } else { detect(id, &chosen, &groups)? }.into_iter());
        }
        let consistency = Vec::from_iter(consistency.into_iter().map(Arc::from));
        let fit_series = |id: usize| {
            let is_chosen = |(call, columns): (&PlannedCall, &Vec<FittedColumn>)| {
                let mut own = call.series_inputs.iter().zip(columns).filter(|(own, _)| own.0 == id);
                own.any(|(_, column)| column.excluded_reason.is_none() || call.spec.function.output == Output::Summary)
            };
            let fit = calls().any(is_chosen).then(|| fit_ordered(Ordered::Series(SeriesInputId(id)), &groups));
            Ok(fit.transpose()?.unwrap_or_default())
        };
        let series: Vec<OrderedFit> =
            (0..self.series_inputs.len()).into_par_iter().map(fit_series).collect::<Result<_>>()?;
        let transform = |(index, (call, columns)): (usize, (&PlannedCall, Vec<FittedColumn>))| {
            if call.framed.is_some() {
                return Ok(Box::new(fit_ordered(Ordered::Frame(index), &groups)?.rows) as _);
            }
            let groups = call.source.grouping.map(|grouping| &groups[grouping]);
            if let Some((_, time)) = &call.arguments.time {
                let fits: Vec<&OrderedFit> = call.series_inputs.iter().map(|&id| &series[id]).collect();
                return series::call::transform_of(&call.spec, time, columns, &fits, groups, self.allows_empty_models);
            }
            if let Some(id) = call.consistency_input {
                return consistency::results::transform_of(
                    &call.spec,
                    &consistency[id],
                    groups,
                    self.allows_empty_models,
                );
            }
            let detection = call.detector_input.and_then(|id| detections[id].next());
            transform_of(&call.spec, columns, detection, groups, self.allows_empty_models)
        };
        let transforms = self.calls.iter().zip(columns).enumerate().map(transform).collect::<Result<_>>()?;
        let lookups = groups.iter().map(|groups| GroupLookup::new(groups.keys.clone())).collect();
        Ok(FittedPlan { fit_plan: Arc::clone(self), groups, lookups, transforms, chosen_names })
    }
}

/// Takes `count` items from each partition and transposes them, so that list `i` has item `i` of every partition.
fn across<T>(
    partitions: &mut [PartitionAccumulator],
    count: usize,
    items: impl Fn(&mut PartitionAccumulator) -> &mut Vec<T>,
) -> Vec<Vec<T>> {
    let mut together: Vec<Vec<T>> = (0..count).map(|_| Vec::new()).collect();
    for partition in partitions {
        together.iter_mut().zip(items(partition).drain(..)).for_each(|(like, item)| like.push(item));
    }
    together
}
