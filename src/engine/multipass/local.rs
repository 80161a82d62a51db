//! Passes over rows that this machine can read.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::common::Result;

use super::pass::MemoryBudget;
use crate::common::spill::SpillWriter;
use crate::engine::fit_plan::plan::FitPlan;

/// One partition's batches, each as the arrays that a `FitPlan` takes.
pub(crate) type Batches<'a> = Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send + 'a>;

/// The implementation of `Passes` for one machine. It works on the threads of the current Rayon pool.
#[derive(Clone, Copy)]
pub(crate) struct Local<'a> {
    pub fit_plan: &'a Arc<FitPlan>,
    /// Starts a new scan of all partitions.
    pub read: &'a (dyn Fn() -> Result<Vec<Batches<'a>>> + Sync),
    pub rows: Option<u64>,
    pub spill_writer: &'a SpillWriter,
    pub budget: &'a MemoryBudget<'a>,
}

impl<'a> Local<'a> {
    /// Starts a scan of all partitions. The iterators yield an error once the query is cancelled.
    pub(crate) fn partitions(&self) -> Result<Vec<Batches<'a>>> {
        let cancellation = self.budget.cancellation;
        let checked = |batches: Batches<'a>| {
            Box::new(batches.map(|arrays| cancellation.check().map_or_else(|stopped| Err(stopped.into()), |()| arrays)))
                as _
        };
        Ok((self.read)()?.into_iter().map(checked).collect())
    }
}
