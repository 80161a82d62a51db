//! The share of the memory pool that a fit may use.

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

pub(crate) fn limit_of(pool: &dyn MemoryPool) -> usize {
    if let MemoryLimit::Finite(bytes) = pool.memory_limit() { bytes } else { usize::MAX }
}

/// Returns how many bytes of a pool's limit fits may take. The operators around them need the rest.
pub(crate) fn share_of(limit: usize) -> usize {
    limit / 4 * 3
}

/// Returns the bytes of that share that are not yet reserved.
pub(crate) fn room_in(pool: &dyn MemoryPool) -> usize {
    share_of(limit_of(pool)).saturating_sub(pool.reserved())
}

pub(crate) fn reservation_in(context: &TaskContext) -> MemoryReservation {
    MemoryConsumer::new("OutlierExec").register(context.memory_pool())
}

/// Lowers what each partition of a sort sets aside for merging, which it does even for a few rows.
#[cfg(feature = "files")]
pub(crate) fn limit_sort_reservation(config: &mut datafusion::prelude::SessionConfig, memory_limit: usize) {
    let most = memory_limit / 16 / config.target_partitions();
    let for_merging = &mut config.options_mut().execution.sort_spill_reservation_bytes;
    *for_merging = most.min(*for_merging);
}
