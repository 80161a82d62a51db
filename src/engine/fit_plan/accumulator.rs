//! Collects what a fit plan needs from the batches of one partition.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::common::Result;

use super::arguments::GroupIndices;
use super::ids::GroupingId;
use super::plan::{DetectorInput, FitPlan, RuleInput};
use crate::common::types::downcast_native;
use crate::engine::consistency::input::RowBuffer;
use crate::engine::groups::GroupInterner;
use crate::engine::multivariate::fit::FeatureBuffer;
use crate::engine::univariate::accumulator::ColumnAccumulator;
use crate::engine::window::exec::Batches;

/// The state of the first pass over one partition.
pub(crate) struct PartitionAccumulator {
    fit_plan: Arc<FitPlan>,
    only: Option<GroupingId>,
    pub(in crate::engine) interners: Vec<GroupInterner>,
    pub(in crate::engine) rule_inputs: Vec<ColumnAccumulator>,
    pub(in crate::engine) detector_inputs: Vec<FeatureBuffer>,
    pub(in crate::engine) consistency_inputs: Vec<RowBuffer>,
    /// The input batches, which are buffered only for window frames and time series.
    pub(in crate::engine) batches: Batches,
    rows: usize,
}

impl FitPlan {
    /// Creates an accumulator for all fits, or only for those of the grouping `only` if it is given.
    pub(crate) fn accumulator_of(self: &Arc<Self>, only: Option<GroupingId>) -> Result<PartitionAccumulator> {
        Ok(PartitionAccumulator {
            only,
            fit_plan: Arc::clone(self),
            interners: self
                .groupings
                .iter()
                .map(|grouping| GroupInterner::new(&grouping.types))
                .collect::<Result<_>>()?,
            rule_inputs: self.rule_inputs.iter().map(|_| ColumnAccumulator::default()).collect(),
            detector_inputs: self.detector_inputs.iter().map(|_| FeatureBuffer::default()).collect(),
            consistency_inputs: self.consistency_inputs.iter().map(|_| RowBuffer::default()).collect(),
            batches: Vec::new(),
            rows: 0,
        })
    }
}

impl PartitionAccumulator {
    pub(crate) fn add(&mut self, arrays: &[ArrayRef]) -> Result<GroupIndices> {
        let is_wanted = |grouping: Option<GroupingId>| self.only.is_none() || self.only == grouping;
        let number = |(grouping, interner): (GroupingId, &mut GroupInterner)| {
            if is_wanted(Some(grouping)) {
                interner.number(&self.fit_plan.groupings[grouping].keys(arrays))
            } else {
                Ok(Vec::new().into())
            }
        };
        let numbers: GroupIndices = GroupingId::enumerate(&mut self.interners).map(number).collect::<Result<_>>()?;
        for (RuleInput { source, collect_spec, .. }, accumulator) in self
            .fit_plan
            .rule_inputs
            .iter()
            .zip(&mut self.rule_inputs)
            .filter(|(input, _)| is_wanted(input.source.grouping))
        {
            let groups = source.grouping.map(|grouping| (&numbers[grouping], self.interners[grouping].len()));
            let (array, filter) = (&arrays[source.columns[0]], source.filter(arrays)?);
            downcast_native!(collect_spec.column.native_type, T => accumulator.add::<T>(collect_spec, array, filter.as_ref(), groups))?;
        }
        for (DetectorInput { source, .. }, detector_input) in self
            .fit_plan
            .detector_inputs
            .iter()
            .zip(&mut self.detector_inputs)
            .filter(|(input, _)| is_wanted(input.source.grouping))
        {
            detector_input.add(
                source.columns(arrays),
                source.filter(arrays)?,
                source.grouping.map(|grouping| numbers[grouping].clone()),
            );
        }
        for (input, buffer) in self.fit_plan.consistency_inputs.iter().zip(&mut self.consistency_inputs) {
            if is_wanted(input.source.grouping) {
                buffer.add(&input.source, arrays, input.source.grouping.map(|grouping| numbers[grouping].clone()))?;
            }
        }
        if self.fit_plan.has_ordered_calls() {
            self.batches.push((arrays.to_vec(), numbers.clone()));
        }
        self.rows += arrays[0].len();
        Ok(numbers)
    }

    /// Returns the bytes that this partition's fit will need. If `batches_are_kept`, the memory that is shared with the
    /// buffered batches is not counted.
    pub(crate) fn size(&self, batches_are_kept: bool) -> usize {
        let rule_inputs = self
            .rule_inputs
            .iter()
            .map(|accumulator| accumulator.copied + if batches_are_kept { 0 } else { accumulator.shared });
        let groups =
            self.interners.iter().map(|interner| interner.size() + interner.len() * self.fit_plan.bytes_per_group());
        let rows = self.consistency_inputs.iter().map(|buffer| if batches_are_kept { 0 } else { buffer.bytes });
        rule_inputs.chain(groups).chain(rows).sum::<usize>() + self.rows * self.fit_plan.working_bytes_per_row()
    }
}
