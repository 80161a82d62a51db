//! Cancellation of long computations whose results are no longer needed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// A flag, shared by all clones, that a long computation checks to learn whether it should stop.
#[derive(Clone, Default)]
pub struct CancellationToken {
    is_raised: Arc<AtomicBool>,
    listener: Option<Arc<ProgressListener>>,
}

/// Receives the fraction of a long search that is done, and the time that this took.
pub type ProgressListener = dyn Fn(f64, Duration) + Send + Sync;

impl std::fmt::Debug for CancellationToken {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("CancellationToken").field(&self.is_raised).finish()
    }
}

/// The error of a computation that stopped because it was cancelled.
#[derive(Debug)]
pub struct Cancelled;

/// A guard that raises its `CancellationToken` when it is dropped.
pub struct CancelOnDrop(pub CancellationToken);

impl CancellationToken {
    /// Creates a token that also carries progress back to whoever waits for the computation.
    pub fn with_listener(listener: Arc<ProgressListener>) -> Self {
        Self { listener: Some(listener), ..Self::default() }
    }

    pub fn report(&self, fraction: f64, elapsed: Duration) {
        self.listener.iter().for_each(|listener| listener(fraction, elapsed));
    }

    #[inline]
    pub fn raise(&self) {
        self.is_raised.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn check(&self) -> Result<(), Cancelled> {
        if self.is_raised.load(Ordering::Relaxed) { Err(Cancelled) } else { Ok(()) }
    }
}

impl CancelOnDrop {
    #[inline]
    pub fn cancellation(&self) -> CancellationToken {
        self.0.clone()
    }
}

impl Drop for CancelOnDrop {
    #[inline]
    fn drop(&mut self) {
        self.0.raise();
    }
}

#[cfg(feature = "datafusion")]
impl From<Cancelled> for datafusion_common::DataFusionError {
    #[inline]
    fn from(_: Cancelled) -> Self {
        Self::Execution("the query was cancelled".into())
    }
}
