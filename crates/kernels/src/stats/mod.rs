//! The statistics of one column.
//!
//! `ColumnStats` defines the statistics that a rule may request. `SliceStats` computes them at once, for a group whose
//! values are contiguous. `MultiPassStats` records the requests and computes them together in one pass over the chunks
//! of a column, and `PassDriver` does the same where the values are not in memory. `CountedStats` answers from the
//! counts of the distinct values, and `OnePassStats` from what a single pass kept of the ranges that samples point to.

pub mod by_group;
pub mod column_stats;
pub mod counted;
pub mod frequencies;
pub mod grubbs;
pub mod medcouple;
pub mod multipass;
pub mod one_pass;
pub mod passes;
pub mod profile;
pub mod sample_select;
pub mod select;
pub mod slice;
