//! Decides how much memory a session may use.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::dataframe::DataFrame;
use datafusion::execution::memory_pool::{FairSpillPool, MemoryPool, UnboundedMemoryPool};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use sysinfo::{MemoryRefreshKind, System};

use super::snapshot::row_bytes_of;
use crate::exec::budget::limit_of;
use crate::io::remote::stores::Stores;
use crate::io::store::RowGroupLimit;

/// The fraction of memory that operators may reserve. The rest is for what no operator reserves, such as batches in
/// flight, and for other programs.
const SAFE_SHARE: f64 = 0.6;

/// Returns a safe fraction of the machine's memory, or of the container's if that is less. Returns `None` if the system
/// does not report its memory.
pub(crate) fn usual_memory_limit() -> Option<usize> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let of_container = (system.total_memory() > 0).then(|| system.cgroup_limits())?.map(|limits| limits.total_memory);
    Some(
        (of_container.into_iter().chain(of_own_groups()).fold(system.total_memory(), u64::min) as f64 * SAFE_SHARE)
            as usize,
    )
}

/// Returns the memory limits of this process's control groups, such as those that systemd sets. `sysinfo` does not read
/// them.
fn of_own_groups() -> Vec<u64> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = groups
        .lines()
        .filter_map(|line| line.strip_prefix("0::"))
        .flat_map(|group| std::path::Path::new(group).ancestors());
    own.filter_map(|group| {
        std::fs::read_to_string(format!("/sys/fs/cgroup{}/memory.max", group.display())).ok()?.trim().parse().ok()
    })
    .collect()
}

/// Returns a runtime with this memory limit, and the registry of its object stores.
pub(crate) fn runtime(limit: Option<usize>) -> Result<(Arc<RuntimeEnv>, Arc<Stores>)> {
    let pool: Arc<dyn MemoryPool> = match limit.or_else(usual_memory_limit) {
        Some(bytes) => Arc::new(FairSpillPool::new(bytes)),
        None => Arc::new(UnboundedMemoryPool::default()),
    };
    let stores = Arc::new(Stores::new(&pool, RowGroupLimit(limit)));
    let builder = RuntimeEnvBuilder::new().with_memory_pool(pool).with_object_store_registry(Arc::clone(&stores) as _);
    // Parsed text is spilled too, and may be far more than DataFusion's default quota.
    Ok((builder.with_max_temp_directory_size(u64::MAX).build_arc()?, stores))
}

/// Lowers a query's batch size where rows are so large that the batches in flight, which no operator reserves, would
/// outgrow the limit.
pub(crate) fn with_bounded_batches(rows: DataFrame) -> Result<DataFrame> {
    const BATCH_BYTES: std::ops::RangeInclusive<usize> = 4 << 20..=64 << 20;
    /// A thread holds about this many batches at a time, in its operators and its queue.
    const BATCHES_PER_THREAD: usize = 16;
    let (mut state, plan) = rows.into_parts();
    let share =
        limit_of(state.runtime_env().memory_pool.as_ref()) / state.config().target_partitions() / BATCHES_PER_THREAD;
    let most_rows = share.clamp(*BATCH_BYTES.start(), *BATCH_BYTES.end()) / row_bytes_of(&plan)?.max(1);
    if most_rows < state.config().batch_size() {
        *state.config_mut() = state.config().clone().with_batch_size(most_rows.max(1));
    }
    Ok(DataFrame::new(state, plan))
}
