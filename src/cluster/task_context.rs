//! Fits the settings that come from the client to the executor that runs a task.

use std::sync::Arc;

use datafusion::execution::TaskContext;

use crate::exec::budget::{limit_of, limit_sort_reservation};

/// The number of tasks that an executor runs at once. It is an extension of their session's configuration.
pub(super) struct ExecutorThreads(pub usize);

/// Returns `context` with the executor's number of threads, and with sorts that fit its memory limit.
pub(super) fn for_this_executor(context: &TaskContext) -> Arc<TaskContext> {
    let config = context.session_config().clone();
    // Zero stands for all cores.
    let threads = config.get_extension::<ExecutorThreads>().map_or(0, |threads| threads.0);
    let mut config = config.with_target_partitions(threads);
    limit_sort_reservation(&mut config, limit_of(context.memory_pool().as_ref()));
    Arc::new(TaskContext::default().with_session_config(config).with_runtime(context.runtime_env()))
}
