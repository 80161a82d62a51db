//! All calls over one input, from their plan to their results.
//!
//! `FitPlan` describes the work, a `PartitionAccumulator` collects what it needs from one partition, and `FittedPlan`
//! transforms batches. The documentation of `FitPlan` explains the algorithm.

pub mod accumulator;
pub mod arguments;
pub mod fit;
pub mod fitted;
pub mod ids;
pub mod memory;
pub mod plan;
