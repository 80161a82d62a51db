//! Ending a long computation whose result nobody waits for any more.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Clone, Debug, Default)]
pub struct CancellationToken(Arc<AtomicBool>);

/// The computation gave up because it was told to.
#[derive(Debug)]
pub struct Cancelled;

/// Raises its `CancellationToken` when dropped.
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
