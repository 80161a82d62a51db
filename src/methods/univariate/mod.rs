//! The rules, which judge one column by a pair of fences.
//!
//! Each rule is a function from `ColumnStats` to a `Fit`, and is declared as a `Method` in its own file. `iqr.rs` is
//! the shortest example. `rule.rs` has what they share, and `statistics.rs` the robust aggregates, which are written in
//! the same way.

pub(crate) mod adjbox;
pub(crate) mod auto;
pub(crate) mod column_names;
pub(crate) mod column_selection;
pub(crate) mod describe;
pub(crate) mod esd;
pub(crate) mod iqr;
pub(crate) mod mad;
pub(crate) mod noise;
pub(crate) mod percentile;
pub(crate) mod range;
pub(crate) mod rule;
pub(crate) mod statistics;
pub(crate) mod zscore;
