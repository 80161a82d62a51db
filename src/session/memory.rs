//! Decides how much memory a session may use.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use sysinfo::{MemoryRefreshKind, System};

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

pub(crate) fn runtime(limit: Option<usize>) -> Result<Arc<RuntimeEnv>> {
    // Parsed text is spilled too, and may be far more than DataFusion's default quota.
    let mut builder = RuntimeEnvBuilder::new().with_max_temp_directory_size(u64::MAX);
    if let Some(bytes) = limit.or_else(usual_memory_limit) {
        builder = builder.with_memory_pool(Arc::new(FairSpillPool::new(bytes)));
    }
    builder.build_arc()
}
