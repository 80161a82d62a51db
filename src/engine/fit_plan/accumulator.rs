//! What a job keeps of one partition's batches.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::common::Result;

use super::arguments::Numbers;
use super::ids::GroupingId;
use super::plan::{DetectorInput, Job, RuleInput};
use crate::common::types::with_lane;
use crate::engine::groups::Numbering;
use crate::engine::multivariate::fit::Sheet;
use crate::engine::univariate::accumulator::Pile;
use crate::engine::window::exec::Batches;

/// The first round, over one partition.
pub struct Gatherer {
    job: Arc<Job>,
    only: Option<GroupingId>,
    pub(in crate::engine) numberings: Vec<Numbering>,
    pub(in crate::engine) piles: Vec<Pile>,
    pub(in crate::engine) sheets: Vec<Sheet>,
    /// For calls over frames.
    pub(super) batches: Batches,
    rows: usize,
}

impl Job {
    /// For everything, or for the fits of `only` one grouping.
    pub fn gatherer_of(self: &Arc<Self>, only: Option<GroupingId>) -> Result<Gatherer> {
        Ok(Gatherer {
            only,
            job: Arc::clone(self),
            numberings: self.groupings.iter().map(|grouping| Numbering::new(&grouping.types)).collect::<Result<_>>()?,
            piles: self.piles.iter().map(|_| Pile::default()).collect(),
            sheets: self.sheets.iter().map(|_| Sheet::default()).collect(),
            batches: Vec::new(),
            rows: 0,
        })
    }
}

impl Gatherer {
    pub fn add(&mut self, arrays: &[ArrayRef]) -> Result<Numbers> {
        let is_wanted = |grouping: Option<GroupingId>| self.only.is_none() || self.only == grouping;
        let number = |(grouping, numbering): (GroupingId, &mut Numbering)| {
            if is_wanted(Some(grouping)) {
                numbering.number(&self.job.groupings[grouping].keys(arrays))
            } else {
                Ok(Vec::new().into())
            }
        };
        let numbers: Numbers = GroupingId::enumerate(&mut self.numberings).map(number).collect::<Result<_>>()?;
        for (RuleInput { source, intake, .. }, pile) in
            self.job.piles.iter().zip(&mut self.piles).filter(|(input, _)| is_wanted(input.source.grouping))
        {
            let groups = source.grouping.map(|grouping| (&numbers[grouping], self.numberings[grouping].len()));
            let (array, filter) = (&arrays[source.columns[0]], source.filter(arrays)?);
            with_lane!(intake.column.lane, T => pile.add::<T>(intake, array, filter.as_ref(), groups))?;
        }
        for (DetectorInput { source, .. }, sheet) in
            self.job.sheets.iter().zip(&mut self.sheets).filter(|(input, _)| is_wanted(input.source.grouping))
        {
            sheet.add(
                source.columns(arrays),
                source.filter(arrays)?,
                source.grouping.map(|grouping| numbers[grouping].clone()),
            );
        }
        if self.job.has_frames() {
            self.batches.push((arrays.to_vec(), numbers.clone()));
        }
        self.rows += arrays[0].len();
        Ok(numbers)
    }

    /// The bytes that this partition's fit will need, beside those of kept batches if any.
    pub fn size(&self, batches_are_kept: bool) -> usize {
        let piles = self.piles.iter().map(|pile| pile.copied + if batches_are_kept { 0 } else { pile.shared });
        let groups =
            self.numberings.iter().map(|numbering| numbering.size() + numbering.len() * self.job.bytes_a_group());
        piles.chain(groups).sum::<usize>() + self.rows * self.job.working_bytes_a_row()
    }
}
