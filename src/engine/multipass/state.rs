//! All that a job has learned, in a form that can travel.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use datafusion::common::Result;
use datafusion_outliers_kernels::cancel::Stop;
use datafusion_outliers_kernels::numeric::native::Value;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::wire::{decoded, encoded, unreadable};
use crate::common::spill::{from_bytes, to_bytes};
use crate::common::types::{joined, with_lane};
use crate::engine::fit_plan::accumulator::Gatherer;
use crate::engine::fit_plan::fitted::Fitted;
use crate::engine::fit_plan::ids::{DetectorInputId, GroupingId, RuleInputId};
use crate::engine::fit_plan::plan::{Job, RuleInput};
use crate::engine::groups::{Groups, comparable_key};
use crate::engine::multivariate;
use crate::engine::multivariate::transform::{Detection, GroupModel};
use crate::engine::univariate::accumulator::fit_groups;
use crate::engine::univariate::group_params::{FittedColumn, Ledger, Outcome, Table};
use crate::engine::univariate::request::{Request, Task};
use crate::format::v2::DetectorGroup;

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub whole: Share,
    /// For each grouping. No group is in two shares.
    pub groups: Vec<Vec<Share>>,
}

/// What was learned of the whole input, or of some groups.
#[derive(Default, Serialize, Deserialize)]
pub struct Share {
    pub keys: ByteBuf,
    /// For some piles, for each request, every group's outcome.
    pub outcomes: Vec<(RuleInputId, Vec<ByteBuf>)>,
    /// For some sheets, for each call, every group's model.
    pub models: Vec<(DetectorInputId, Vec<Vec<Option<DetectorGroup>>>)>,
}

impl Share {
    pub fn size(&self) -> usize {
        let outcomes = self.outcomes.iter().flat_map(|(_, requests)| requests).map(|outcomes| outcomes.len());
        let models = self.models.iter().flat_map(|(_, calls)| calls).flatten().flatten();
        self.keys.len() + outcomes.chain(models.map(|model| model.detector.len() + model.examples.len())).sum::<usize>()
    }

    fn outcomes_of(&self, pile: RuleInputId, request: usize) -> Result<&[u8]> {
        let found = self.outcomes.iter().find(|(own, _)| *own == pile).and_then(|(_, requests)| requests.get(request));
        found.map(|bytes| bytes.as_slice()).ok_or_else(|| unreadable("a column is missing"))
    }
}

/// Outcomes as bytes, one after another.
#[derive(Default)]
struct Written(Vec<u8>);

impl Ledger for Written {
    fn add(&mut self, _: &Request, outcome: &Outcome) {
        self.0.extend(encoded(outcome).unwrap_or_else(|_| unreachable!("an outcome is numbers and text")));
    }

    fn append(&mut self, later: Self) {
        self.0.extend(later.0);
    }
}

impl Job {
    /// For each sheet, the columns that it uses.
    pub(super) fn chosen_by(&self, whole: &Share) -> Result<Vec<Vec<usize>>> {
        let mut chosen: Vec<Vec<usize>> =
            self.sheets.iter().map(|input| (0..input.source.columns.len()).collect()).collect();
        for (sheet, call) in self.calls.iter().filter_map(|call| Some((call.sheet?, call))) {
            for (&(input, index), (_, request)) in call.requests.iter().zip(self.requests_of(call)) {
                if request.task == Task::Choose
                    && matches!(decoded(whole.outcomes_of(input, index)?)?, Outcome::RuledOut(Some(_)))
                {
                    chosen[sheet].retain(|&column| column != request.column_index);
                }
            }
        }
        Ok(chosen)
    }

    /// Fits the groups that `gatherer` has, which are whole.
    pub(super) fn share_of(
        &self,
        gatherer: Gatherer,
        grouping: GroupingId,
        chosen: &[Vec<usize>],
        stop: &Stop,
    ) -> Result<Share> {
        let Gatherer { mut numberings, piles, sheets, .. } = gatherer;
        let groups = Groups::merge(&self.groupings[grouping].types, vec![numberings.swap_remove(grouping.0)])?;
        let mut share = Share {
            keys: to_bytes(&groups.keys.iter().map(comparable_key).collect::<Result<Vec<_>>>()?)?.into(),
            ..Share::default()
        };
        for (place, pile) in
            RuleInputId::enumerate(piles).filter(|(place, _)| self.piles[*place].source.grouping == Some(grouping))
        {
            let RuleInput { intake, requests, .. } = &self.piles[place];
            let written =
                with_lane!(intake.column.lane, T => fit_groups::<T, Written>(vec![pile], &groups, requests, stop))?;
            share.outcomes.push((place, written.into_iter().map(|written| written.0.into()).collect()));
        }
        for (place, sheet) in DetectorInputId::enumerate(sheets) {
            if self.sheets[place].source.grouping == Some(grouping) && !chosen[place].is_empty() {
                let detections = multivariate::fit::fit(
                    vec![sheet],
                    &chosen[place],
                    Some(&groups),
                    &self.specs_of(place, &chosen[place]),
                    false,
                    stop,
                )?;
                share.models.push((place, detections.into_iter().map(Detection::into_stored).collect::<Result<_>>()?));
            }
        }
        Ok(share)
    }

    /// The result can be applied to any rows.
    pub fn fitted_from(self: &Arc<Self>, record: &Record) -> Result<Fitted> {
        let shares_of = |grouping: Option<GroupingId>| {
            grouping.map_or(std::slice::from_ref(&record.whole), |grouping| &record.groups[grouping])
        };
        let mut groups = Vec::new();
        for (keys, shares) in self.groupings.iter().zip(&record.groups) {
            let parts: Vec<Vec<ArrayRef>> =
                shares.iter().map(|share| from_bytes(share.keys.to_vec())).collect::<Result<_>>()?;
            let key = |(place, data_type): (usize, &_)| match &parts
                .iter()
                .map(|keys| Arc::clone(&keys[place]))
                .collect::<Vec<_>>()[..]
            {
                [] => comparable_key(&new_empty_array(data_type)),
                parts => joined(parts),
            };
            let keys: Vec<ArrayRef> = keys.types.iter().enumerate().map(key).collect::<Result<_>>()?;
            groups.push(Groups { count: keys[0].len(), keys, of_partition: Vec::new() });
        }
        let mut finished = Vec::new();
        for (pile, RuleInput { source, intake, requests }) in RuleInputId::enumerate(&self.piles) {
            let read = |(slot, request): (usize, &Request)| {
                let outcomes = shares_of(source.grouping).iter().map(|share| share.outcomes_of(pile, slot));
                with_lane!(intake.column.lane, T => read_table::<T>(request, outcomes))
            };
            finished.push(requests.iter().enumerate().map(read).collect::<Result<_>>()?);
        }
        let detections = |sheet: DetectorInputId, chosen: &[usize], _: &[Groups]| {
            let shares = shares_of(self.sheets[sheet].source.grouping);
            let detection = |(call, spec)| {
                let of_sheet = shares.iter().flat_map(|share| &share.models).filter(|(own, _)| *own == sheet);
                let stored = of_sheet.flat_map(|(_, calls)| calls.get(call)).flatten();
                let model = |stored: &DetectorGroup| {
                    GroupModel::from_stored(stored, &spec).ok_or_else(|| unreadable("a model is damaged"))
                };
                let models = stored
                    .map(|stored: &Option<DetectorGroup>| stored.as_ref().map(model).transpose())
                    .collect::<Result<_>>()?;
                Ok(Detection { spec, models, known_scores: Vec::new() })
            };
            self.specs_of(sheet, chosen).into_iter().enumerate().map(detection).collect()
        };
        self.assembled(groups, finished, detections, &[], &Stop::default())
    }
}

fn read_table<'a, T: Value>(
    request: &Request,
    outcomes: impl Iterator<Item = Result<&'a [u8]>>,
) -> Result<FittedColumn> {
    let mut table = Table::<T>::default();
    for bytes in outcomes {
        let mut rest = bytes?;
        while !rest.is_empty() {
            let outcome: Outcome;
            (outcome, rest) = postcard::take_from_bytes(rest).map_err(unreadable)?;
            table.add(request, &outcome);
        }
    }
    table.finish(request)
}
