//! The physical operator.
//!
//! `OutlierExec` is the place to start reading. Its partitions join one `SharedFit`, which runs `fit` and then
//! transforms their rows. The rows come either from a second scan (`rescan`) or from buffered batches (`replay`).
//! Rules on plain Parquet columns are fitted on their `pages`, and a `fence_filter` lets the scan skip inliers.
//! `bind` turns a call's `CallSignature` and physical expressions into the engine's inputs.

pub(crate) mod bind;
pub(crate) mod budget;
pub(crate) mod calls;
pub(crate) mod checked_scan;
pub(crate) mod config;
pub(crate) mod fence_filter;
pub(crate) mod fit;
pub(crate) mod metrics;
pub(crate) mod observer;
pub(crate) mod order;
pub(crate) mod outlier_exec;
pub(crate) mod pages;
pub(crate) mod physical;
pub(crate) mod replay;
pub(crate) mod rescan;
pub(crate) mod shared_fit;
pub(crate) mod signature;
