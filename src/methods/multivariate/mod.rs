//! The detectors, which judge several columns together.
//!
//! Each is trained on a `Dataset` and gives a `Detector`, which scores rows. One that asks the `Dataset` only for
//! samples, sums and quantiles of scores can be fitted in passes, as `hbos.rs` is. One that takes an `InMemoryDataset`
//! needs all its rows at once, as `knn.rs` does.

pub(crate) mod auto_threshold;
pub(crate) mod dataset;
pub(crate) mod dbscan;
pub(crate) mod detector;
pub(crate) mod ecod;
pub(crate) mod encoder;
pub(crate) mod ensemble;
pub(crate) mod explain;
pub(crate) mod hbos;
pub(crate) mod iforest;
pub(crate) mod imputer;
pub(crate) mod knn;
pub(crate) mod lof;
pub(crate) mod mahalanobis;
