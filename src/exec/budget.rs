//! How much of the memory pool a fit may use.

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

pub fn limit_of(pool: &dyn MemoryPool) -> usize {
    if let MemoryLimit::Finite(bytes) = pool.memory_limit() { bytes } else { usize::MAX }
}

/// The most that fits take of a pool's limit. The operators around them need the rest.
pub fn share_of(limit: usize) -> usize {
    limit / 4 * 3
}

/// What is left of that share.
pub fn room_in(pool: &dyn MemoryPool) -> usize {
    share_of(limit_of(pool)).saturating_sub(pool.reserved())
}

pub fn reservation_in(context: &TaskContext) -> MemoryReservation {
    MemoryConsumer::new("OutlierExec").register(context.memory_pool())
}
