//! Everything that a `FitPlan` has learned, in a form that can be sent to other machines.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use datafusion::common::Result;
use datafusion_outliers_kernels::cancel::CancellationToken;
use datafusion_outliers_kernels::numeric::native::NativeNumeric;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::spilled_results::{BucketResults, SpilledResults};
use super::wire::{decoded, encoded, unreadable};
use crate::common::spill::{SpillWriter, from_bytes, to_bytes};
use crate::common::types::{downcast_native, joined};
use crate::engine::consistency::input::ConsistencyInput;
use crate::engine::fit_plan::accumulator::PartitionAccumulator;
use crate::engine::fit_plan::fitted::FittedPlan;
use crate::engine::fit_plan::ids::{ConsistencyInputId, DetectorInputId, GroupingId, RuleInputId};
use crate::engine::fit_plan::ordered::{Ordered, OrderedFit, RowResults};
use crate::engine::fit_plan::plan::{FitPlan, RuleInput};
use crate::engine::groups::{Groups, comparable_key};
use crate::engine::multivariate;
use crate::engine::multivariate::transform::{Detection, GroupModel};
use crate::engine::series::input::SeriesOutcomes;
use crate::engine::transform::column::{Rows, Transform};
use crate::engine::univariate::accumulator::fit_groups;
use crate::engine::univariate::group_params::{FittedColumn, GroupParams, GroupResult, GroupSink};
use crate::engine::univariate::request::{ColumnFit, FitOutput};
use crate::format::Storable;
use crate::format::v2::{self, DetectorGroup};

/// The serialisable result of a multi-pass fit.
#[derive(Serialize, Deserialize)]
pub(crate) struct FitState {
    pub whole: PartialFitState,
    /// The partial states of each grouping. No group is in more than one of them.
    pub groups: Vec<Vec<PartialFitState>>,
}

/// The fits of the whole input, or of some of the groups of one grouping.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PartialFitState {
    pub keys: ByteBuf,
    /// The serialised `GroupResult`s of all groups, by rule input and then by request.
    pub outcomes: Vec<(RuleInputId, Vec<ByteBuf>)>,
    /// The stored models, by detector input, then by call, and then by group.
    pub models: Vec<(DetectorInputId, Vec<Vec<Option<DetectorGroup>>>)>,
    /// The stored models of the method `consistency`, by input and then by group.
    pub consistency: Vec<(ConsistencyInputId, Vec<Option<v2::Consistency>>)>,
    pub ordered: Vec<OrderedState>,
}

/// The result of a window frame or a time series for some of the groups.
#[derive(Serialize, Deserialize)]
pub(crate) struct OrderedState {
    fit: Ordered,
    /// The results of the rows stay on the machine that has the rows.
    #[serde(skip)]
    rows: BucketResults,
    series: SeriesOutcomes,
}

impl PartialFitState {
    pub(crate) fn size(&self) -> usize {
        let outcomes = self.outcomes.iter().flat_map(|(_, requests)| requests).map(|outcomes| outcomes.len());
        let models = self.models.iter().flat_map(|(_, calls)| calls).flatten().flatten();
        let bytes = |DetectorGroup { base, donors, encoders, .. }: &DetectorGroup| {
            let cells = donors.iter().flat_map(|donors| &donors.columns).map(Vec::len).sum::<usize>();
            let cells = cells + encoders.iter().map(|encoder| 2 * encoder.features.len()).sum::<usize>();
            base.detector.len() + base.examples.len() + cells * size_of::<f64>()
        };
        let series = self.ordered.iter().map(|own| own.series.size()).sum::<usize>();
        self.keys.len()
            + series
            + encoded(&self.consistency).map_or(0, |bytes| bytes.len())
            + outcomes.chain(models.map(bytes)).sum::<usize>()
    }

    fn outcomes_of(&self, input_id: RuleInputId, request: usize) -> Result<&[u8]> {
        let found =
            self.outcomes.iter().find(|(own, _)| *own == input_id).and_then(|(_, requests)| requests.get(request));
        found.map(|bytes| bytes.as_slice()).ok_or_else(|| unreadable("a column is missing"))
    }
}

/// The serialised `GroupResult`s of consecutive groups, concatenated.
#[derive(Default)]
struct SerializedGroups(Vec<u8>);

impl GroupSink for SerializedGroups {
    fn add(&mut self, _: &ColumnFit, outcome: &GroupResult) {
        self.0.extend(encoded(outcome).unwrap_or_else(|_| unreachable!("an outcome is numbers and text")));
    }

    fn append(&mut self, later: Self) {
        self.0.extend(later.0);
    }
}

impl FitPlan {
    /// Returns, for each detector input, the indices of the columns that automatic selection has not excluded.
    pub(super) fn chosen_by(&self, whole: &PartialFitState) -> Result<Vec<Vec<usize>>> {
        let mut chosen: Vec<Vec<usize>> =
            self.detector_inputs.iter().map(|input| (0..input.source.columns.len()).collect()).collect();
        for (detector_input, call) in self.calls.iter().filter_map(|call| Some((call.detector_input?, call))) {
            for (&(input, index), (_, request)) in call.requests.iter().zip(self.requests_of(call)) {
                if request.task == FitOutput::Choose
                    && matches!(decoded(whole.outcomes_of(input, index)?)?, GroupResult::Excluded(Some(_)))
                {
                    chosen[detector_input].retain(|&column| column != request.column_index);
                }
            }
        }
        Ok(chosen)
    }

    /// Fits the groups in `accumulator`, which must hold all rows of each of them.
    pub(super) fn share_of(
        &self,
        accumulator: PartitionAccumulator,
        grouping: GroupingId,
        chosen: &[Vec<usize>],
        spill_writer: &SpillWriter,
        cancellation: &CancellationToken,
    ) -> Result<PartialFitState> {
        let PartitionAccumulator { mut interners, rule_inputs, detector_inputs, consistency_inputs, batches, .. } =
            accumulator;
        let groups = Groups::merge(&self.groupings[grouping].types, vec![interners.swap_remove(grouping.0)])?;
        let mut share = PartialFitState {
            keys: to_bytes(&groups.keys.iter().map(comparable_key).collect::<Result<Vec<_>>>()?)?.into(),
            ..PartialFitState::default()
        };
        for (index, input_id) in RuleInputId::enumerate(rule_inputs)
            .filter(|(index, _)| self.rule_inputs[*index].source.grouping == Some(grouping))
        {
            let RuleInput { collect_spec, requests, .. } = &self.rule_inputs[index];
            let written = downcast_native!(collect_spec.column.native_type, T => fit_groups::<T, SerializedGroups>(vec![input_id], &groups, requests, cancellation))?;
            share.outcomes.push((index, written.into_iter().map(|written| written.0.into()).collect()));
        }
        for (index, detector_input) in DetectorInputId::enumerate(detector_inputs) {
            if self.detector_inputs[index].source.grouping == Some(grouping) && !chosen[index].is_empty() {
                let detections = multivariate::fit::fit(
                    vec![detector_input],
                    &chosen[index],
                    Some(&groups),
                    &self.specs_of(index, &chosen[index]),
                    false,
                    cancellation,
                )?;
                share.models.push((index, detections.into_iter().map(Detection::into_stored).collect::<Result<_>>()?));
            }
        }
        for (id, buffer) in ConsistencyInputId::enumerate(consistency_inputs) {
            if self.consistency_inputs[id].source.grouping == Some(grouping) {
                share
                    .consistency
                    .push((id, self.consistency_inputs[id].fit(&[buffer], Some(&groups), cancellation)?.to_stored()));
            }
        }
        for ordered in self.ordered_fits().filter(|&ordered| self.grouping_of(ordered) == Some(grouping)) {
            let fit = self.fit_ordered(ordered, std::slice::from_ref(&batches), Some(&groups), cancellation)?;
            let (mut results, mut before) = (BucketResults::default(), 0);
            for (arrays, _) in batches.iter().filter(|_| fit.rows.0.is_some()) {
                let positions = &arrays[arrays.len() - 1..];
                let rows = Rows { gathered_at: Some((0, before)), ..Rows::new(positions, cancellation) };
                results.add(&positions[0], &fit.rows.apply(&rows)?, spill_writer)?;
                before += positions[0].len();
            }
            share.ordered.push(OrderedState { fit: ordered, rows: results, series: fit.series });
        }
        Ok(share)
    }

    /// Builds the transforms from a fitted state. They can be applied to any rows, not only to the training rows.
    pub(crate) fn fitted_from(self: &Arc<Self>, record: &FitState) -> Result<FittedPlan> {
        let shares_of = |grouping: Option<GroupingId>| {
            grouping.map_or(std::slice::from_ref(&record.whole), |grouping| &record.groups[grouping])
        };
        let mut groups = Vec::new();
        for (keys, shares) in self.groupings.iter().zip(&record.groups) {
            let parts: Vec<Vec<ArrayRef>> =
                shares.iter().map(|share| from_bytes(share.keys.to_vec())).collect::<Result<_>>()?;
            let key = |(index, data_type): (usize, &_)| match &parts
                .iter()
                .map(|keys| Arc::clone(&keys[index]))
                .collect::<Vec<_>>()[..]
            {
                [] => comparable_key(&new_empty_array(data_type)),
                parts => joined(parts),
            };
            let keys: Vec<ArrayRef> = keys.types.iter().enumerate().map(key).collect::<Result<_>>()?;
            groups.push(Groups { count: keys[0].len(), keys, of_partition: Vec::new() });
        }
        let mut finished = Vec::new();
        for (input_id, RuleInput { source, collect_spec, requests }) in RuleInputId::enumerate(&self.rule_inputs) {
            let read = |(slot, request): (usize, &ColumnFit)| {
                let outcomes = shares_of(source.grouping).iter().map(|share| share.outcomes_of(input_id, slot));
                downcast_native!(collect_spec.column.native_type, T => read_table::<T>(request, outcomes))
            };
            finished.push(requests.iter().enumerate().map(read).collect::<Result<_>>()?);
        }
        let detections = |detector_input: DetectorInputId, chosen: &[usize], _: &[Groups]| {
            let shares = shares_of(self.detector_inputs[detector_input].source.grouping);
            let detection = |(call, spec)| {
                let of_input = shares.iter().flat_map(|share| &share.models).filter(|(own, _)| *own == detector_input);
                let stored = of_input.flat_map(|(_, calls)| calls.get(call)).flatten();
                let model = |stored: &DetectorGroup| {
                    GroupModel::from_stored(stored, &spec).ok_or_else(|| unreadable("a model is damaged"))
                };
                let models = stored
                    .map(|stored: &Option<DetectorGroup>| stored.as_ref().map(model).transpose())
                    .collect::<Result<_>>()?;
                Ok(Detection { spec, models, training_scores: Vec::new() })
            };
            self.specs_of(detector_input, chosen).into_iter().enumerate().map(detection).collect()
        };
        let ordered = |ordered: Ordered, _: &[Groups]| {
            let (mut buckets, mut series) = (Vec::new(), SeriesOutcomes::default());
            let all = shares_of(self.grouping_of(ordered)).iter().flat_map(|share| &share.ordered);
            for own in all.filter(|own| own.fit == ordered) {
                buckets.push(own.rows.clone());
                series.append(own.series.clone());
            }
            let rows = RowResults((!series.is_unused).then(|| Arc::new(SpilledResults::new(buckets)) as _));
            Ok(OrderedFit { rows, series })
        };
        let consistency = |(id, input): (ConsistencyInputId, &ConsistencyInput)| {
            let own = shares_of(input.source.grouping)
                .iter()
                .flat_map(|share| &share.consistency)
                .filter(|(own, _)| *own == id);
            Storable::from_stored(Vec::from_iter(own.flat_map(|(_, groups)| groups).cloned()))
                .ok_or_else(|| unreadable("a model is damaged"))
        };
        let consistency =
            ConsistencyInputId::enumerate(&self.consistency_inputs).map(consistency).collect::<Result<_>>()?;
        self.build_transforms(groups, finished, consistency, detections, ordered)
    }
}

fn read_table<'a, T: NativeNumeric>(
    request: &ColumnFit,
    outcomes: impl Iterator<Item = Result<&'a [u8]>>,
) -> Result<FittedColumn> {
    let mut table = GroupParams::<T>::default();
    for bytes in outcomes {
        let mut rest = bytes?;
        while !rest.is_empty() {
            let outcome: GroupResult;
            (outcome, rest) = postcard::take_from_bytes(rest).map_err(unreadable)?;
            table.add(request, &outcome);
        }
    }
    table.finish(request)
}
