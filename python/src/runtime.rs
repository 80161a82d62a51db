//! Runs the engine's work on a shared Tokio runtime, while Python's thread waits without the GIL.

use std::sync::LazyLock;
use std::time::Duration;

use datafusion::common::Result;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};

use crate::errors::{ExecutionError, panicked, to_python};

/// Deeply nested SQL recurses on the threads that plan and run it.
const STACK_SIZE: usize = 64 << 20;
/// This is how long Ctrl-C may go unnoticed.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

fn runtime() -> PyResult<&'static Runtime> {
    static RUNTIME: LazyLock<(u32, std::io::Result<Runtime>)> = LazyLock::new(|| {
        (std::process::id(), Builder::new_multi_thread().thread_stack_size(STACK_SIZE).enable_all().build())
    });
    match &*RUNTIME {
        // A forked process has none of the threads, and would wait for them forever.
        (process, _) if *process != std::process::id() => Err(ExecutionError::new_err(
            "this process was forked after its parent had run a query. Start processes with the method 'spawn'",
        )),
        (_, Ok(runtime)) => Ok(runtime),
        (_, Err(error)) => Err(ExecutionError::new_err(format!("cannot start threads: {error}"))),
    }
}

/// Runs `work` to its end. If a signal handler raises an exception meanwhile, it drops the work and calls `cancel`.
pub(crate) fn wait<T: Send + 'static>(
    py: Python<'_>,
    work: impl Future<Output = Result<T>> + Send + 'static,
    cancel: impl Fn(),
) -> PyResult<T> {
    let (runtime, (sender, mut receiver)) = (runtime()?, std::sync::mpsc::channel());
    let task = runtime.spawn(async move {
        drop(sender.send(futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(work)).await));
    });
    loop {
        let outcome;
        (outcome, receiver) = py.detach(move || (receiver.recv_timeout(SIGNAL_INTERVAL), receiver));
        if let Ok(outcome) = outcome {
            return outcome.map_err(|panic| panicked(&*panic))?.map_err(to_python);
        }
        py.check_signals().inspect_err(|_| {
            task.abort();
            cancel();
        })?;
    }
}
