//! Ending a long computation whose result nobody waits for any more.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

/// The computation gave up because it was told to.
#[derive(Debug)]
pub struct Stopped;

/// Raises its `Stop` when dropped.
pub struct StopOnDrop(pub Stop);

impl Stop {
    #[inline]
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn check(&self) -> Result<(), Stopped> {
        if self.0.load(Ordering::Relaxed) { Err(Stopped) } else { Ok(()) }
    }
}

impl StopOnDrop {
    #[inline]
    pub fn stop(&self) -> Stop {
        self.0.clone()
    }
}

impl Drop for StopOnDrop {
    #[inline]
    fn drop(&mut self) {
        self.0.raise();
    }
}

#[cfg(feature = "datafusion")]
impl From<Stopped> for datafusion_common::DataFusionError {
    #[inline]
    fn from(_: Stopped) -> Self {
        Self::Execution("the query was cancelled".into())
    }
}
