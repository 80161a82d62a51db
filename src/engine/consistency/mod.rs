//! Fitting and applying the method `consistency`.
//!
//! A `ConsistencyInput` draws a sample of rows in the order of their hashes, in memory or in passes, and fits a model on
//! it for each group. A `Checker` finds the wrong cells of a batch, and `results` turns them into what a call returns.

pub(crate) mod checker;
pub(crate) mod input;
pub(crate) mod results;
pub(crate) mod stored;
mod values;
