//! Passes over rows that this machine can read.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::common::Result;

use super::pass::MemoryBudget;
use crate::common::spill::SpillWriter;
use crate::engine::fit_plan::plan::FitPlan;

/// One partition's batches, as the arrays that a job takes.
pub type Batches<'a> = Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send + 'a>;

/// Works on the threads of the current Rayon pool.
#[derive(Clone, Copy)]
pub struct Local<'a> {
    pub fit_plan: &'a Arc<FitPlan>,
    /// Starts a reading of all partitions.
    pub read: &'a (dyn Fn() -> Result<Vec<Batches<'a>>> + Sync),
    pub rows: Option<u64>,
    pub spill_writer: &'a SpillWriter,
    pub room: &'a MemoryBudget<'a>,
}

impl<'a> Local<'a> {
    /// They end with an error when the query is dropped.
    pub fn partitions(&self) -> Result<Vec<Batches<'a>>> {
        let cancellation = self.room.cancellation;
        let checked = |batches: Batches<'a>| {
            Box::new(batches.map(|arrays| cancellation.check().map_or_else(|stopped| Err(stopped.into()), |()| arrays)))
                as _
        };
        Ok((self.read)()?.into_iter().map(checked).collect())
    }
}
