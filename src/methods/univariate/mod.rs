//! The rules, which judge one column by a pair of fences.
//!
//! Each rule is a function from `ColumnStats` to a `Fit`, and is declared as a `Method` in its own file. `iqr.rs` is
//! the shortest example. `rule.rs` has what they share, and `statistics.rs` the robust aggregates, which are written in
//! the same way.

pub mod adjbox;
pub mod column_selection;
pub mod describe;
pub mod esd;
pub mod iqr;
pub mod mad;
pub mod noise;
pub mod percentile;
pub mod range;
pub mod rule;
pub mod statistics;
pub mod zscore;
