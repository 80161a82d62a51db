//! Fitting on rows that are not in memory, because they are too many or on other machines.
//!
//! Ungrouped columns are fitted in passes: each `Pass` sends a small empty state to every partition, which fills it
//! from its rows. Groups are split by hash into buckets that are small enough to be fitted in memory. Either way the
//! result is a `FitState`, which is small and can be sent to where it is applied. The `Passes` trait gives access to
//! the rows. `Local` implements it on one machine, and `Remote` on a cluster.

pub(crate) mod buckets;
mod consistency;
pub(crate) mod fit;
pub(crate) mod local;
pub(crate) mod multivariate;
pub(crate) mod pass;
pub(crate) mod spilled_results;
pub(crate) mod state;
pub(crate) mod univariate;
pub(crate) mod wire;
