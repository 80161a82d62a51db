//! All calls over one input, from their plan to their results.
//!
//! `FitPlan` describes the work, a `PartitionAccumulator` collects what it needs from one partition, and `FittedPlan`
//! transforms batches. The documentation of `FitPlan` explains the algorithm.

pub(crate) mod accumulator;
pub(crate) mod arguments;
pub(crate) mod fit;
pub(crate) mod fitted;
pub(crate) mod ids;
pub(crate) mod memory;
pub(crate) mod ordered;
pub(crate) mod plan;
