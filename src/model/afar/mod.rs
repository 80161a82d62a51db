//! Fitting on rows that are not in memory, because they are too many or on other machines.
//!
//! Whole columns are fitted in passes: a small blank state goes to each partition, which fills it from its rows.
//! Groups are dealt into buckets that are small enough to be fitted in memory. Either way the result is a
//! [`Record`], which is small and can be sent to where it is applied.

mod buckets;
mod fit;
pub mod local;
pub mod pass;
mod piles;
pub mod record;
mod sheets;
pub mod wire;
