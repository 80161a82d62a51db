//! Cancellation of long computations whose results are no longer needed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A flag, shared by all clones, that a long computation checks to learn whether it should stop.
#[derive(Clone, Debug, Default)]
pub struct CancellationToken(Arc<AtomicBool>);

/// The error of a computation that stopped because it was cancelled.
#[derive(Debug)]
pub struct Cancelled;

/// A guard that raises its `CancellationToken` when it is dropped.
pub struct CancelOnDrop(pub CancellationToken);

impl CancellationToken {
    #[inline]
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn check(&self) -> Result<(), Cancelled> {
        if self.0.load(Ordering::Relaxed) { Err(Cancelled) } else { Ok(()) }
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
