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
