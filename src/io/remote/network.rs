//! The threads that talk to object stores.
//!
//! A query's own threads can be busy for minutes, and a connection that they served would time out meanwhile.

use std::sync::LazyLock;

use datafusion::common::{Result, exec_datafusion_err};
use tokio::runtime::{Builder, Handle, Runtime};

pub(crate) fn handle() -> Result<&'static Handle> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().thread_name("outliers-network").enable_all().build());
    RUNTIME.as_ref().map(Runtime::handle).map_err(|error| exec_datafusion_err!("cannot start threads: {error}"))
}

/// Blocks until `work` has ended. It runs on a thread of its own, since Tokio forbids this on the threads of a runtime.
pub(crate) fn wait<T: Send>(work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let network = handle()?;
    std::thread::scope(|scope| scope.spawn(|| network.block_on(work)).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
