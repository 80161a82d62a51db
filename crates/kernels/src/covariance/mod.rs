//! Covariance matrices, and the Mahalanobis distances that they define.
//!
//! `Covariance` is a center with an LDL' factorisation. `sums` adds up what it is made of, and `mcd` finds the robust one.

pub mod ldl;
pub mod mcd;
pub mod sums;
