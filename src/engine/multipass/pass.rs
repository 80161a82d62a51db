//! The requests that a fit sends to the partitions, whether those are local or remote.

use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion_outliers_kernels::cancel::CancellationToken;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::state::PartialFitState;
use crate::engine::fit_plan::ids::{ConsistencyInputId, GroupingId, RuleInputId};

/// A request to all partitions. It holds empty states, which each partition fills from its rows.
#[derive(Serialize, Deserialize)]
pub(crate) enum Pass {
    /// A state for each rule input that needs another pass.
    Rules(Vec<(RuleInputId, ByteBuf)>),
    /// A state for one detector input.
    Detectors(ByteBuf),
    Consistency(ConsistencyInputId, ByteBuf),
}

/// A source of rows that can be scanned repeatedly, on this machine or on a cluster.
pub(crate) trait Passes: Sync {
    /// Returns an upper bound on the number of rows, if one is known.
    fn rows(&self) -> Option<u64>;

    /// Sends a serialised `Pass` to every partition, and returns their serialised answers.
    fn fold(&self, pass: &[u8]) -> Result<Vec<Vec<u8>>>;

    /// Fits each group of a grouping. `chosen` holds the indices of the columns that each detector input uses.
    fn by_group(&self, grouping: GroupingId, chosen: &[Vec<usize>]) -> Result<Vec<PartialFitState>>;
}

/// The memory that a fit may use, and the token that cancels it.
pub(crate) struct MemoryBudget<'a> {
    pub bytes: usize,
    pub reservation: &'a MemoryReservation,
    pub cancellation: &'a CancellationToken,
}
