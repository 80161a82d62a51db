//! Turning a batch into the result of a call.
//!
//! `Transform` is the trait of everything that does so. `column` has the transforms of one column by a rule, `call` puts
//! them together for a call, and `reason` has the words of `outlier_reason`.

pub mod call;
pub mod column;
pub mod reason;
