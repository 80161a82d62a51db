//! Fitting a plan on values that are in memory, and building the transforms from any fit's results.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use datafusion::common::Result;
use datafusion_outliers_kernels::cancel::Stop;
use rayon::prelude::*;

use super::accumulator::Gatherer;
use super::arguments::Grouping;
use super::fitted::Fitted;
use super::ids::DetectorInputId;
use super::plan::{Call, Job, RuleInput};
use crate::catalog::functions::Output;
use crate::common::helpers::place_of;
use crate::common::types::with_lane;
use crate::engine::groups::{Finder, Groups, Numbering};
use crate::engine::multivariate;
use crate::engine::multivariate::transform::Detection;
use crate::engine::transform::call::{applier_of, by_column, chosen};
use crate::engine::univariate::accumulator::{Pile, finish, fit_groups, fit_whole};
use crate::engine::univariate::group_params::{FittedColumn, Table};
use crate::engine::window::exec::Batches;

impl Job {
    /// The one result of the first call, which is an aggregate, over at least one batch.
    pub fn aggregate(self: &Arc<Self>, batches: impl IntoIterator<Item = Result<Vec<ArrayRef>>>) -> Result<ArrayRef> {
        let (mut gatherer, stop, mut any_row) = (self.gatherer_of(None)?, Stop::default(), Vec::new());
        for arrays in batches {
            let arrays = arrays?;
            gatherer.add(&arrays)?;
            any_row = arrays.iter().map(|array| new_null_array(array.data_type(), 1)).collect();
        }
        let fitted = self.fit(vec![gatherer], false, &stop)?;
        Ok(fitted.apply(&fitted.place_new(any_row)?, &stop)?.swap_remove(0))
    }

    /// Runs the remaining rounds on the threads of the current Rayon pool. With `replays`, the
    /// result can be applied only to the gathered batches.
    pub fn fit(self: &Arc<Self>, mut partitions: Vec<Gatherer>, replays: bool, stop: &Stop) -> Result<Fitted> {
        let numberings = across(&mut partitions, self.groupings.len(), |partition| &mut partition.numberings);
        let merge = |(numberings, grouping): (Vec<Numbering>, &Grouping)| Groups::merge(&grouping.types, numberings);
        let groups: Vec<Groups> = numberings.into_par_iter().zip(&self.groupings).map(merge).collect::<Result<_>>()?;
        let fit_pile = |(piles, RuleInput { source, intake, requests }): (Vec<Pile>, &RuleInput)| {
            with_lane!(intake.column.lane, T => match source.grouping.map(|grouping| &groups[grouping]) {
                None => fit_whole::<T>(intake, &piles, requests, stop),
                Some(groups) => finish(fit_groups::<T, Table<T>>(piles, groups, requests, stop)?, requests),
            })
        };
        let piles = across(&mut partitions, self.piles.len(), |partition| &mut partition.piles);
        let rules = piles.into_par_iter().zip(&self.piles).map(fit_pile).collect::<Result<_>>()?;
        let mut sheets = across(&mut partitions, self.sheets.len(), |partition| &mut partition.sheets);
        let fit_sheet = |id: DetectorInputId, chosen: &[usize], groups: &[Groups]| {
            let groups = self.sheets[id].source.grouping.map(|grouping| &groups[grouping]);
            multivariate::fit::fit(
                std::mem::take(&mut sheets[id]),
                chosen,
                groups,
                &self.specs_of(id, chosen),
                replays,
                stop,
            )
        };
        let batches: Vec<Batches> = partitions.into_iter().map(|partition| partition.batches).collect();
        self.assembled(groups, rules, fit_sheet, &batches, stop)
    }

    /// Builds one transform for each call. `rules[i][j]` is the result of request `j` of rule input `i`. `detect` fits
    /// the calls of a detector input, once the rules have told which of its columns are measurements.
    pub fn assembled(
        self: &Arc<Self>,
        groups: Vec<Groups>,
        mut rules: Vec<Vec<FittedColumn>>,
        mut detect: impl FnMut(DetectorInputId, &[usize], &[Groups]) -> Result<Vec<Detection>>,
        batches: &[Batches],
        stop: &Stop,
    ) -> Result<Fitted> {
        let columns_of = |call: &Call| {
            let results = call.requests.iter().map(|&(id, index)| std::mem::take(&mut rules[id][index]));
            by_column(&call.spec, self.requests_of(call).map(|(_, request)| request).zip(results))
        };
        let columns: Vec<Vec<FittedColumn>> = self.calls.iter().map(columns_of).collect();
        let calls = || self.calls.iter().zip(&columns);
        let mut chosen_names: Option<Vec<String>> = None;
        for (call, columns) in
            calls().filter(|(call, _)| call.spec.chooses_columns && call.spec.function.output != Output::Summary)
        {
            let names = chosen_names.get_or_insert_default();
            for place in chosen(columns) {
                place_of(names, call.spec.columns[place].name.clone(), String::eq);
            }
        }

        let mut detections = Vec::new();
        for (id, _) in DetectorInputId::enumerate(&self.sheets) {
            let chosen =
                calls().find(|(call, _)| call.sheet == Some(id)).map_or(Vec::new(), |(_, columns)| chosen(columns));
            detections.push(if chosen.is_empty() { Vec::new() } else { detect(id, &chosen, &groups)? }.into_iter());
        }
        let applier = |(call, columns): (&Call, Vec<FittedColumn>)| match &call.framed {
            Some(framed) => framed.fit(batches, &groups, &call.counts, stop),
            None => {
                let detection = call.sheet.and_then(|id| detections[id].next());
                let groups = call.source.grouping.map(|grouping| &groups[grouping]);
                applier_of(&call.spec, columns, detection, groups, self.allows_empty_models)
            }
        };
        let appliers = self.calls.iter().zip(columns).map(applier).collect::<Result<_>>()?;
        let finders = groups.iter().map(|groups| Finder::new(groups.keys.clone())).collect();
        Ok(Fitted { job: Arc::clone(self), groups, finders, appliers, chosen_names })
    }
}

/// Takes `count` items from each partition, and puts the like ones together.
fn across<T>(partitions: &mut [Gatherer], count: usize, items: impl Fn(&mut Gatherer) -> &mut Vec<T>) -> Vec<Vec<T>> {
    let mut together: Vec<Vec<T>> = (0..count).map(|_| Vec::new()).collect();
    for partition in partitions {
        together.iter_mut().zip(items(partition).drain(..)).for_each(|(like, item)| like.push(item));
    }
    together
}
