//! What a fit asks of the partitions, wherever they are.

use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion_outliers_kernels::cancel::CancellationToken;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::state::PartialFitState;
use crate::engine::fit_plan::ids::{GroupingId, RuleInputId};

/// A request to all partitions. It holds empty states, which each partition fills from its rows.
#[derive(Serialize, Deserialize)]
pub enum Pass {
    /// A state for each rule input that needs another pass.
    Rules(Vec<(RuleInputId, ByteBuf)>),
    /// A state for one detector input.
    Detectors(ByteBuf),
}

pub trait Passes: Sync {
    /// No fewer than there are, if that is known.
    fn rows(&self) -> Option<u64>;

    /// Every partition's answer to a `Pass`, both as bytes.
    fn fold(&self, pass: &[u8]) -> Result<Vec<Vec<u8>>>;

    /// Fits each group of a grouping. `chosen` has the columns that each sheet uses.
    fn by_group(&self, grouping: GroupingId, chosen: &[Vec<usize>]) -> Result<Vec<PartialFitState>>;
}

/// What a fit may use.
pub struct MemoryBudget<'a> {
    pub bytes: usize,
    pub reservation: &'a MemoryReservation,
    pub cancellation: &'a CancellationToken,
}
