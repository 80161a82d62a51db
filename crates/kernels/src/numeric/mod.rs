//! Numbers that keep integers and decimals exact.
//!
//! `NativeNumeric` is implemented by each native type that a column can have. A `Scalar` is a statistic of any of them,
//! either a double or a fixed-point number, and `Bounds` is a pair of those. An `Interval` is the same range in the
//! native type, which is what the loops in `scan` compare values with.

pub mod decimal;
pub mod moments;
pub mod native;
pub mod scalar;
pub mod scan;
pub(crate) mod serde_native;
pub mod sum;
