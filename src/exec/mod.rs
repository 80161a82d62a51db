//! The physical operator.
//!
//! `OutlierExec` is the place to start reading. Its partitions join one `SharedFit`, which runs `fit` and then
//! transforms their rows. The rows come either from a second scan (`rescan`) or from buffered batches (`replay`).
//! `bind` turns a call's `CallSignature` and physical expressions into the engine's inputs.

pub mod bind;
pub mod budget;
pub mod calls;
pub mod checked_scan;
pub mod config;
pub mod fit;
pub mod metrics;
pub mod order;
pub mod outlier_exec;
pub mod physical;
pub mod replay;
pub mod rescan;
pub mod shared_fit;
pub mod signature;
