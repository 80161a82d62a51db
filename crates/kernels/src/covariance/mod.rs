//! Covariance matrices, and the Mahalanobis distances that they define.
//!
//! `Covariance` is a center with an LDL' factorisation. `sums` accumulates the sums that it is computed from, and `mcd`
//! finds a robust estimate. `regression` predicts some cells of a row from the others.

pub mod ldl;
pub mod mcd;
pub mod regression;
pub mod sums;
