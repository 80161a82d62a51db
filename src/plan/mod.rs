//! From a call in a query to the operator that fits and applies it.
//!
//! Logical plans hold only DataFusion's own nodes: every call becomes a window function without
//! partitions, whose arguments carry its groups and filter. So they are optimised, prepared and
//! stored in views like any other, and whichever query planner the session has can plan them. A
//! physical rule then puts our operator in place of DataFusion's window operator.

mod accumulator;
pub mod bind;
pub mod budget;
pub mod call;
pub mod calls;
pub mod checked_scan;
pub mod config;
pub mod exec;
pub mod fence;
pub mod fit;
mod kept;
pub mod lower;
mod metrics;
pub mod named_windows;
pub mod order;
mod outlier_filter;
pub mod physical;
pub mod pick;
pub mod rescan;
mod run;
pub mod scorer;
pub mod shape;
pub mod substitute;
pub mod syntax;
pub mod threads;
pub mod udf;
pub mod validate;
