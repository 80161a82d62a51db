//! The thread pools that run work outside the async runtime.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::{Arc, Mutex};

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use rayon::ThreadPool;

use super::helpers::locked;

/// Returns the pool of this size that all queries of the process share. Work on it must never wait for other threads.
pub(crate) fn shared_pool(threads: usize) -> Result<Arc<ThreadPool>> {
    static POOLS: Mutex<BTreeMap<usize, Arc<ThreadPool>>> = Mutex::new(BTreeMap::new());
    Ok(match locked(&POOLS).entry(threads) {
        Entry::Occupied(known) => Arc::clone(known.get()),
        Entry::Vacant(absent) => Arc::clone(absent.insert(blocking_pool(threads)?)),
    })
}

/// Creates a pool for work that waits for a scan, a pipe or a cluster. On the shared pool, such work could hold up the
/// very work that it waits for.
pub(crate) fn blocking_pool(threads: usize) -> Result<Arc<ThreadPool>> {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "outliers-kernel".into());
    builder.build().map(Arc::new).map_err(external)
}

/// Runs `work` on `pool`, which keeps long work off the threads of the async runtime.
pub(crate) async fn on_pool<T: Send + 'static>(
    pool: Arc<ThreadPool>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    finished(SpawnedTask::spawn_blocking(move || pool.install(work))).await
}

pub(crate) async fn finished<T: Send + 'static>(task: SpawnedTask<Result<T>>) -> Result<T> {
    task.join().await.map_err(external)?
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
