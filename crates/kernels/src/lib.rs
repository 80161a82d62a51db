//! Exact statistics and the numeric cores of the outlier methods, on plain slices.
//!
//! Nothing here knows of SQL, plans or Arrow arrays, so this crate builds and tests in seconds. It is a part of
//! `datafusion-outliers`, and has no stable interface of its own.
//!
//! A rule for one column is written against the trait `ColumnStats` in [`stats`], over the numbers of [`numeric`].
//! [`rolling`] implements the same trait for a sliding window. The detectors for several columns work on the matrix in
//! [`features`], with [`neighbors`], [`covariance`], [`forest`] and [`sampling`].
#![expect(clippy::len_without_is_empty, reason = "the callers count rows, and none asks whether there are any")]

pub mod cancel;
pub mod consistency;
pub mod covariance;
pub mod features;
pub mod forest;
pub mod hybrid;
pub mod neighbors;
pub mod numeric;
pub mod rolling;
pub mod sampling;
pub mod series;
pub mod simd;
pub mod stats;
