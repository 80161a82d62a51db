//! Work on other threads.

use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use rayon::ThreadPool;

pub fn thread_pool(threads: usize) -> Result<ThreadPool> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(|_| "outliers-kernel".into())
        .build()
        .map_err(external)
}

/// Keeps long work off the threads of the async runtime.
pub async fn on_pool<T: Send + 'static>(
    pool: Arc<ThreadPool>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    finished(SpawnedTask::spawn_blocking(move || pool.install(work))).await
}

pub async fn finished<T: Send + 'static>(task: SpawnedTask<Result<T>>) -> Result<T> {
    task.join().await.map_err(external)?
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
