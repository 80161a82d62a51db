//! Covariance matrices, and the Mahalanobis distances that they define.
//!
//! `Covariance` is a center with an LDL' factorisation. `sums` accumulates the sums that it is computed from, and `mcd`
//! finds a robust estimate.

pub mod ldl;
pub mod mcd;
pub mod sums;
