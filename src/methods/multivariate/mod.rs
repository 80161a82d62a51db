//! The detectors, which judge several columns together.
//!
//! Each is trained on a `Dataset` and gives a `Detector`, which scores rows. One that asks the `Dataset` only for
//! samples, sums and quantiles of scores can be fitted in passes, as `hbos.rs` is. One that takes an `InMemoryDataset`
//! needs all its rows at once, as `knn.rs` does.

pub mod auto_threshold;
pub mod dataset;
pub mod dbscan;
pub mod detector;
pub mod ecod;
pub mod ensemble;
pub mod explain;
pub mod hbos;
pub mod iforest;
pub mod knn;
pub mod lof;
pub mod mahalanobis;
