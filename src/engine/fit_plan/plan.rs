//! The plan of all fits over one input.

use std::sync::Arc;

use datafusion::common::Result;

use super::arguments::{Arguments, Grouping, InputColumns};
use super::ids::{ConsistencyInputId, DetectorInputId, GroupingId, RuleInputId, SeriesInputId};
use crate::common::helpers::index_or_insert;
use crate::common::notices::CallCounts;
use crate::engine::consistency::input::ConsistencyInput;
use crate::engine::series::input::SeriesInput;
use crate::engine::spec::CallSpec;
use crate::engine::univariate::accumulator::CollectSpec;
use crate::engine::univariate::multi_column::requests;
use crate::engine::univariate::request::ColumnFit;
use crate::engine::window::exec::FramedCall;

/// All calls over one input, arranged so that they share their work.
///
/// [`add`](Self::add) breaks a call into requests: one [`ColumnFit`] for each column and each output that it needs of
/// that column. Calls that are fitted on the same values then share an input, and those with the same `by` share a
/// grouping:
///
/// ```text
/// calls                          inputs                                  groupings
/// is_outlier_iqr(fare)       ─┬─ RuleInput(fare): flag, cap
/// cap_outliers(fare)         ─┘
/// mad(fare), by zone         ─── RuleInput(fare by zone): statistic  ─┬─ Grouping(zone)
/// is_outlier(a, b, by = zone) ── DetectorInput(a, b by zone)         ─┘
/// ```
///
/// A plan is then run in three steps:
///
/// 1. Each partition feeds its batches to a `PartitionAccumulator`, which indexes the groups and collects each input's
///    values.
/// 2. `fit` merges the partitions' groups and fits every input. If the values do not fit in memory, `fit_ungrouped`
///    and `fit_groupings` replace the first two steps, and read the input once for each pass.
/// 3. The resulting `FittedPlan` holds one transform for each call, which turns a batch into that call's column.
#[derive(Debug, Default)]
pub(crate) struct FitPlan {
    pub groupings: Vec<Grouping>,
    pub rule_inputs: Vec<RuleInput>,
    pub detector_inputs: Vec<DetectorInput>,
    pub series_inputs: Vec<SeriesInput>,
    pub consistency_inputs: Vec<ConsistencyInput>,
    pub calls: Vec<PlannedCall>,
    /// Under `GROUP BY`, a group with too few rows gets a model that has learned nothing. Elsewhere that is an error.
    pub allows_empty_models: bool,
}

/// One column that rules are fitted on, with all that the calls ask of it.
#[derive(Debug)]
pub(crate) struct RuleInput {
    pub source: InputColumns,
    pub collect_spec: CollectSpec,
    pub requests: Vec<ColumnFit>,
}

/// The columns that one or more detectors are fitted on.
#[derive(Debug, PartialEq)]
pub(crate) struct DetectorInput {
    pub source: InputColumns,
    /// Whether to use only the columns that turn out to be measurements.
    pub chooses_columns: bool,
}

/// One call, and the inputs that serve it.
#[derive(Debug)]
pub(crate) struct PlannedCall {
    pub spec: CallSpec,
    pub source: InputColumns,
    pub arguments: Arguments,
    /// The input and the index within it of each of the call's requests.
    pub requests: Vec<(RuleInputId, usize)>,
    /// The detector's input, if the method is a detector.
    pub detector_input: Option<DetectorInputId>,
    /// The input of each column, if the method is for time series.
    pub series_inputs: Vec<SeriesInputId>,
    pub consistency_input: Option<ConsistencyInputId>,
    /// The plan of a call over a window frame, which has no rule inputs or detector input.
    pub framed: Option<FramedCall>,
    pub counts: Arc<CallCounts>,
}

impl PlannedCall {
    /// Whether a row's result depends on its neighbours in some order, as in a window frame or a time series.
    pub(crate) fn is_ordered(&self) -> bool {
        self.framed.is_some() || !self.series_inputs.is_empty()
    }

    /// Returns the grouping within which each row's result depends on its neighbours. The model and the summary of a time
    /// series have none, since all rows get the same.
    #[cfg(feature = "cluster")]
    pub(crate) fn grouping_of_neighbours(&self) -> Option<GroupingId> {
        self.applied_grouping().filter(|_| self.is_ordered())
    }
}

impl FitPlan {
    pub(crate) fn add(&mut self, spec: CallSpec, arguments: Arguments) -> Result<()> {
        let Arguments { columns, filter, keys, frame, .. } = arguments.clone();
        let mut requests = requests(&spec, |_| None)?;
        requests.iter_mut().for_each(|request| request.judges_own_rows &= filter.is_none());
        // Known limits are the same in every group.
        let is_data_independent = !requests.is_empty() && requests.iter().all(ColumnFit::is_data_independent);
        let grouping = (!keys.columns.is_empty() && !is_data_independent)
            .then(|| GroupingId(index_or_insert(&mut self.groupings, keys, Grouping::eq)));
        let source = InputColumns { columns, filter, grouping };
        let mut call = PlannedCall {
            spec,
            source,
            arguments: arguments.clone(),
            requests: Vec::new(),
            detector_input: None,
            series_inputs: Vec::new(),
            consistency_input: None,
            framed: None,
            counts: Arc::default(),
        };
        if let Some(frame) = frame {
            call.framed = Some(FramedCall { spec: call.spec.clone(), arguments, grouping, frame, requests });
        } else {
            if call.spec.settings.method.is_some_and(|method| method.is_detector()) {
                let input = DetectorInput { source: call.source.clone(), chooses_columns: call.spec.chooses_columns };
                call.detector_input =
                    Some(DetectorInputId(index_or_insert(&mut self.detector_inputs, input, DetectorInput::eq)));
            }
            call.consistency_input = ConsistencyInput::of_call(&call.spec, &call.source)?.map(|input| {
                ConsistencyInputId(index_or_insert(&mut self.consistency_inputs, input, ConsistencyInput::eq))
            });
            for input in SeriesInput::of_call(&call.spec, &arguments, grouping)? {
                let wants_models = input.keeps_models;
                let id = SeriesInputId(index_or_insert(&mut self.series_inputs, input, SeriesInput::is_same_fit));
                self.series_inputs[id].keeps_models |= wants_models;
                call.series_inputs.push(id);
            }
            call.requests = requests.into_iter().map(|request| self.add_request(&call.source, request)).collect();
        }
        self.calls.push(call);
        Ok(())
    }

    fn add_request(&mut self, of_call: &InputColumns, request: ColumnFit) -> (RuleInputId, usize) {
        let grouping = of_call.grouping.filter(|_| !request.is_pooled);
        let source =
            InputColumns { columns: vec![of_call.columns[request.column_index]], filter: of_call.filter, grouping };
        let input = RuleInput { source, collect_spec: CollectSpec::new(&request), requests: Vec::new() };
        let is_same =
            |a: &RuleInput, b: &RuleInput| a.source == b.source && a.collect_spec.limits == b.collect_spec.limits;
        let id = RuleInputId(index_or_insert(&mut self.rule_inputs, input, is_same));
        let input = &mut self.rule_inputs[id];
        input.collect_spec.serve(&request, grouping.is_some());
        input.requests.push(request);
        (id, input.requests.len() - 1)
    }

    /// Returns each of a call's requests, with the input that serves it.
    pub(crate) fn requests_of<'a>(
        &'a self,
        call: &'a PlannedCall,
    ) -> impl Iterator<Item = (&'a RuleInput, &'a ColumnFit)> {
        call.requests.iter().map(|&(id, index)| (&self.rule_inputs[id], &self.rule_inputs[id].requests[index]))
    }

    /// Whether the fit keeps the batches' own arrays, so that keeping the batches costs nothing more.
    pub(crate) fn shares_batches(&self) -> bool {
        self.rule_inputs.iter().any(|input| input.collect_spec.keeps_values && input.source.grouping.is_none())
    }

    /// Whether every row of a group gets the same results.
    pub(crate) fn has_only_aggregates(&self) -> bool {
        self.calls.iter().all(|call| call.spec.function.is_aggregate() && call.framed.is_none())
    }

    /// Whether the fit is the same for any rows, as with known limits.
    pub(crate) fn learns_nothing(&self) -> bool {
        let mut requests = self.rule_inputs.iter().flat_map(|input| &input.requests);
        !self.has_detectors() && !self.has_ordered_calls() && requests.all(ColumnFit::is_data_independent)
    }

    /// Returns the counters that each call updates while it is applied.
    #[cfg(feature = "files")]
    pub(crate) fn counts(&self) -> impl Iterator<Item = Arc<CallCounts>> {
        self.calls.iter().map(|call| Arc::clone(&call.counts))
    }

    /// Whether any call's results depend on the neighbours of a row within its group.
    #[cfg(feature = "cluster")]
    pub(crate) fn needs_neighbours_by_key(&self) -> bool {
        self.calls.iter().any(|call| call.grouping_of_neighbours().is_some())
    }

    /// Whether anything is learned of all rows together, such as which columns are measurements.
    #[cfg(feature = "cluster")]
    pub(crate) fn has_ungrouped_rules(&self) -> bool {
        self.rule_inputs.iter().any(|input| input.source.grouping.is_none())
    }

    pub(crate) fn has_groups(&self) -> bool {
        !self.groupings.is_empty()
    }

    /// Whether any call judges whole rows, which can be slow. Detectors also score their rows while they fit.
    pub(crate) fn has_detectors(&self) -> bool {
        !self.detector_inputs.is_empty() || !self.consistency_inputs.is_empty()
    }

    /// Whether any call has a window frame or is for time series. Its results belong to the accumulated rows, so those
    /// must be buffered.
    pub(crate) fn has_ordered_calls(&self) -> bool {
        self.calls.iter().any(PlannedCall::is_ordered)
    }

    /// Whether any call with a window frame, or for time series, has this grouping.
    pub(crate) fn orders_groups_of(&self, grouping: GroupingId) -> bool {
        self.calls.iter().any(|call| call.is_ordered() && call.source.grouping == Some(grouping))
    }

    /// Returns the calls of a detector input, narrowed to its `chosen` columns.
    pub(crate) fn specs_of(&self, detector_input: DetectorInputId, chosen: &[usize]) -> Vec<CallSpec> {
        self.calls
            .iter()
            .filter(|call| call.detector_input == Some(detector_input))
            .map(|call| call.spec.narrowed(chosen))
            .collect()
    }

    /// Whether the fits of a grouping need the array at `index`.
    pub(crate) fn uses(&self, grouping: GroupingId, index: usize) -> bool {
        let sources = self
            .rule_inputs
            .iter()
            .map(|input| &input.source)
            .chain(self.detector_inputs.iter().map(|input| &input.source))
            .chain(self.consistency_inputs.iter().map(|input| &input.source));
        let mut own = sources.filter(|source| source.grouping == Some(grouping));
        let is_ordered_by_it = |call: &PlannedCall| {
            call.is_ordered() && call.source.grouping == Some(grouping) && call.arguments.contains(index)
        };
        self.groupings[grouping].columns.contains(&index)
            || self.calls.iter().any(is_ordered_by_it)
            || own.any(|source| source.columns.contains(&index) || source.filter == Some(index))
    }
}
