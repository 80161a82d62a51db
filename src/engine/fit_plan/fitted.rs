//! A plan that has been fitted, and how it is applied to a batch.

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
use crate::engine::transform::column::{Inliers, Rows, Transform};

/// The result of fitting a `FitPlan`: the groups that were found, and one transform for each call.
pub(crate) struct FittedPlan {
    pub(in crate::engine) fit_plan: Arc<FitPlan>,
    pub(in crate::engine) groups: Vec<Groups>,
    pub(super) lookups: Vec<GroupLookup>,
    pub(super) transforms: Vec<Box<dyn Transform>>,
    /// The columns that turned out to be measurements, if a call had to choose.
    pub chosen_names: Option<Vec<String>>,
}

/// A batch's arrays, with its rows' groups.
pub(crate) struct GroupedBatch {
    arrays: Vec<ArrayRef>,
    groups: Vec<Vec<u32>>,
    gathered_at: Option<(usize, usize)>,
}

/// Tracks which groups have appeared in one partition, in order to pick the first row of each.
pub(crate) struct FirstRowPerGroup {
    /// Whether each group has appeared, for each grouping on which the results depend.
    seen: Vec<(GroupingId, Vec<bool>)>,
    unseen: usize,
    has_any_row: bool,
}

impl FirstRowPerGroup {
    pub(crate) fn are_complete(&self) -> bool {
        self.has_any_row && self.unseen == 0
    }

    /// Returns the rows of `columns` and of `batch` that are the first of some group.
    pub(crate) fn among(
        &mut self,
        columns: &[ArrayRef],
        batch: &GroupedBatch,
    ) -> Result<(Vec<ArrayRef>, GroupedBatch)> {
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
    /// Returns the grouping on which the results depend. A model or a summary has none, as it holds all its groups.
    pub(super) fn applied_grouping(&self) -> Option<GroupingId> {
        self.source.grouping.filter(|_| !matches!(self.spec.function.output, Output::Model | Output::Summary))
    }
}

impl FittedPlan {
    /// Returns the ranges outside which the flag of a call can be true, each with the index of its array. Returns `None`
    /// if they differ between groups, or if a notice would have to count the other rows.
    pub(crate) fn inliers_of(&self, call: usize) -> Option<Vec<Inliers>> {
        let PlannedCall { spec, source, .. } = &self.fit_plan.calls[call];
        let has_rows_to_count =
            self.fit_plan.has_groups() || self.fit_plan.calls.iter().any(|call| call.spec.function.is_treatment());
        (!has_rows_to_count && !spec.function.drops_rows()).then_some(())?;
        Some(
            self.transforms[call]
                .inliers()?
                .into_iter()
                .map(|own| Inliers { column: source.columns[own.column], ..own })
                .collect(),
        )
    }

    pub(crate) fn firsts(&self) -> FirstRowPerGroup {
        let is_applied = |grouping| self.fit_plan.calls.iter().any(|call| call.applied_grouping() == Some(grouping));
        let applied = GroupingId::enumerate(&self.groups).filter(|&(grouping, _)| is_applied(grouping));
        let seen: Vec<_> = applied.map(|(grouping, groups)| (grouping, vec![false; groups.count])).collect();
        FirstRowPerGroup { unseen: seen.iter().map(|(_, seen)| seen.len()).sum(), seen, has_any_row: false }
    }

    /// Attaches global group indices to a batch that the accumulator of `partition` has seen. `numbers` are its local
    /// group indices, and `first_row` is the number of rows before it in the partition.
    pub(crate) fn group_gathered(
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

    /// Looks up the groups of any batch by its keys, whether or not the fit has seen it.
    pub(crate) fn group_new(&self, arrays: Vec<ArrayRef>) -> Result<GroupedBatch> {
        let groups = self
            .lookups
            .iter()
            .zip(&self.fit_plan.groupings)
            .map(|(lookup, grouping)| lookup.groups(&grouping.keys(&arrays)));
        Ok(GroupedBatch { groups: groups.collect::<Result<_>>()?, arrays, gathered_at: None })
    }

    /// Does what `group_new` does for a batch that was read for a fit in passes, and notes its place in the input.
    pub(crate) fn group_replayed(
        &self,
        arrays: Vec<ArrayRef>,
        partition: usize,
        first_row: usize,
    ) -> Result<GroupedBatch> {
        Ok(GroupedBatch { gathered_at: Some((partition, first_row)), ..self.group_new(arrays)? })
    }

    /// Counts some rows for the notices of the plan's one flag, whatever their values are.
    pub(crate) fn count_rows(&self, column: &[ArrayRef]) -> Result<()> {
        if self.transforms[0].inliers().is_some() {
            self.fit_plan.calls[0].counts.add_rows(column[0].len());
            return Ok(());
        }
        self.apply(&self.group_new(column.to_vec())?, &CancellationToken::default()).map(drop)
    }

    /// Returns one array of results for each call.
    pub(crate) fn apply(&self, batch: &GroupedBatch, cancellation: &CancellationToken) -> Result<Vec<ArrayRef>> {
        let apply = |(call, transform): (&PlannedCall, &dyn Transform)| {
            let columns = call.source.columns(&batch.arrays);
            let results = transform.apply(&Rows {
                replacements: call.arguments.replacement.map(|index| &batch.arrays[index]),
                groups: call.applied_grouping().map(|grouping| &batch.groups[grouping][..]),
                gathered_at: batch.gathered_at,
                counts: Some(&call.counts),
                ..Rows::new(&columns, cancellation)
            })?;
            // A frame counts its rows together with its findings, while it is fitted.
            if call.framed.is_none() {
                count_results(&call.spec, &results, &call.counts);
            }
            Ok(results)
        };
        self.fit_plan.calls.iter().zip(self.transforms.iter().map(Box::as_ref)).map(apply).collect()
    }
}
