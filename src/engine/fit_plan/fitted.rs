//! A job that has been fitted, and its results for a batch.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take_arrays;
use datafusion::common::Result;
use datafusion_outliers_kernels::cancel::CancellationToken;

use super::arguments::GroupIndices;
use super::ids::GroupingId;
use super::plan::{FitPlan, PlannedCall};
use crate::catalog::functions::Output;
use crate::engine::groups::{GroupLookup, Groups, translate};
use crate::engine::transform::call::count_results;
use crate::engine::transform::column::{Rows, Transform};

pub struct FittedPlan {
    pub(in crate::engine) fit_plan: Arc<FitPlan>,
    pub(in crate::engine) groups: Vec<Groups>,
    pub(super) lookups: Vec<GroupLookup>,
    pub(super) transforms: Vec<Box<dyn Transform>>,
    /// The columns that turned out to be measurements, if a call had to choose.
    pub chosen_names: Option<Vec<String>>,
}

/// A batch's arrays, with its rows' groups.
pub struct GroupedBatch {
    arrays: Vec<ArrayRef>,
    groups: Vec<Vec<u32>>,
    gathered_at: Option<(usize, usize)>,
}

/// Which groups one partition has had a row of.
pub struct FirstRowPerGroup {
    /// For each grouping that results differ by.
    seen: Vec<(GroupingId, Vec<bool>)>,
    unseen: usize,
    has_any_row: bool,
}

impl FirstRowPerGroup {
    pub fn are_complete(&self) -> bool {
        self.has_any_row && self.unseen == 0
    }

    /// The rows that are the first of some group, with the same rows of `columns`.
    pub fn among(&mut self, columns: &[ArrayRef], batch: &GroupedBatch) -> Result<(Vec<ArrayRef>, GroupedBatch)> {
        let mut rows =
            Vec::from_iter((self.seen.is_empty() && !self.has_any_row && !batch.arrays[0].is_empty()).then_some(0));
        for (grouping, seen) in &mut self.seen {
            for (row, &group) in (0..).zip(&batch.groups[*grouping]) {
                if let Some(is_seen @ false) = seen.get_mut(group as usize) {
                    (*is_seen, self.unseen) = (true, self.unseen - 1);
                    rows.push(row);
                }
            }
        }
        self.has_any_row |= !rows.is_empty();
        let groups = batch.groups.iter().map(|groups| translate(&rows, groups)).collect();
        let rows = UInt32Array::from(rows);
        let arrays = take_arrays(&batch.arrays, &rows, None)?;
        Ok((take_arrays(columns, &rows, None)?, GroupedBatch { arrays, groups, gathered_at: None }))
    }
}

impl PlannedCall {
    /// A model or a summary holds all its groups.
    fn applied_grouping(&self) -> Option<GroupingId> {
        self.source.grouping.filter(|_| !matches!(self.spec.function.output, Output::Model | Output::Summary))
    }
}

impl FittedPlan {
    pub fn firsts(&self) -> FirstRowPerGroup {
        let is_applied = |grouping| self.fit_plan.calls.iter().any(|call| call.applied_grouping() == Some(grouping));
        let applied = GroupingId::enumerate(&self.groups).filter(|&(grouping, _)| is_applied(grouping));
        let seen: Vec<_> = applied.map(|(grouping, groups)| (grouping, vec![false; groups.count])).collect();
        FirstRowPerGroup { unseen: seen.iter().map(|(_, seen)| seen.len()).sum(), seen, has_any_row: false }
    }

    /// For a batch that the gatherer of `partition` has numbered, after `first_row` others.
    pub fn group_gathered(
        &self,
        arrays: Vec<ArrayRef>,
        numbers: &GroupIndices,
        partition: usize,
        first_row: usize,
    ) -> GroupedBatch {
        let groups = self
            .groups
            .iter()
            .zip(numbers)
            .map(|(groups, numbers)| translate(numbers, &groups.of_partition[partition]));
        GroupedBatch { arrays, groups: groups.collect(), gathered_at: Some((partition, first_row)) }
    }

    /// For any batch.
    pub fn group_new(&self, arrays: Vec<ArrayRef>) -> Result<GroupedBatch> {
        let groups = self
            .lookups
            .iter()
            .zip(&self.fit_plan.groupings)
            .map(|(lookup, grouping)| lookup.groups(&grouping.keys(&arrays)));
        Ok(GroupedBatch { groups: groups.collect::<Result<_>>()?, arrays, gathered_at: None })
    }

    /// Each call's results.
    pub fn apply(&self, batch: &GroupedBatch, cancellation: &CancellationToken) -> Result<Vec<ArrayRef>> {
        let apply = |(call, transform): (&PlannedCall, &dyn Transform)| {
            let columns = call.source.columns(&batch.arrays);
            let results = transform.apply(&Rows {
                replacements: call.replacement.map(|index| &batch.arrays[index]),
                groups: call.applied_grouping().map(|grouping| &batch.groups[grouping][..]),
                gathered_at: batch.gathered_at,
                counts: Some(&call.counts),
                ..Rows::new(&columns, cancellation)
            })?;
            count_results(call.spec.function, &results, &call.counts);
            Ok(results)
        };
        self.fit_plan.calls.iter().zip(self.transforms.iter().map(Box::as_ref)).map(apply).collect()
    }
}
