//! The statistics of one column.
//!
//! `ColumnStats` is what a rule may ask of its values. `SliceStats` answers at once, for a group whose values lie together.
//! `MultiPassStats` notes the requests and answers them all in one pass over the chunks of a column, and `PassDriver` does
//! the same where the values are not in memory.

pub mod by_group;
pub mod column_stats;
pub mod grubbs;
pub mod medcouple;
pub mod multipass;
pub mod passes;
pub mod profile;
pub mod sample_select;
pub mod select;
pub mod slice;
