//! What a job keeps of one partition's batches.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::ScalarBuffer;
use datafusion::common::Result;

use super::{Job, key_types};
use crate::model::column::with_lane;
use crate::model::groups::Numbering;
use crate::model::pile::Pile;
use crate::model::series::Batches;
use crate::model::sheet::Sheet;

/// For each grouping, the number that a gatherer gave each row of a batch.
pub type Numbers = Vec<ScalarBuffer<u32>>;

/// The first round, over one partition.
pub struct Gatherer {
    job: Arc<Job>,
    only: Option<usize>,
    pub(in crate::model) numberings: Vec<Numbering>,
    pub(in crate::model) piles: Vec<Pile>,
    pub(in crate::model) sheets: Vec<Sheet>,
    /// For calls over frames.
    pub(super) batches: Batches,
    rows: usize,
}

impl Job {
    /// For everything, or for the fits of `only` one grouping.
    pub fn gatherer_of(self: &Arc<Self>, only: Option<usize>) -> Result<Gatherer> {
        Ok(Gatherer {
            only,
            job: Arc::clone(self),
            numberings: self.groupings.iter().map(|keys| Numbering::new(&key_types(keys))).collect::<Result<_>>()?,
            piles: self.piles.iter().map(|_| Pile::default()).collect(),
            sheets: self.sheets.iter().map(|_| Sheet::default()).collect(),
            batches: Vec::new(),
            rows: 0,
        })
    }
}

impl Gatherer {
    pub fn add(&mut self, arrays: &[ArrayRef]) -> Result<Numbers> {
        let is_wanted = |grouping: Option<usize>| self.only.is_none() || self.only == grouping;
        let number = |(grouping, numbering): (usize, &mut Numbering)| {
            if is_wanted(Some(grouping)) {
                numbering.number(&self.job.keys(grouping, arrays))
            } else {
                Ok(Vec::new().into())
            }
        };
        let numbers: Numbers = self.numberings.iter_mut().enumerate().map(number).collect::<Result<_>>()?;
        for ((source, intake), pile) in
            self.job.piles.iter().zip(&mut self.piles).filter(|((source, _), _)| is_wanted(source.grouping))
        {
            let groups = source.grouping.map(|grouping| (&numbers[grouping], self.numberings[grouping].len()));
            let (array, filter) = (&arrays[source.columns[0]], source.filter(arrays)?);
            with_lane!(intake.column.lane, T => pile.add::<T>(intake, array, filter.as_ref(), groups))?;
        }
        for ((source, _), sheet) in
            self.job.sheets.iter().zip(&mut self.sheets).filter(|((source, _), _)| is_wanted(source.grouping))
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
