//! Turns a call in a query into the operator that fits and applies it.
//!
//! Logical plans hold only DataFusion's own nodes: every call becomes a window function without
//! partitions, whose arguments carry its groups and filter. So they are optimised, prepared and
//! stored in views like any other, and whichever query planner the session has can plan them. A
//! physical rule then puts our operator in place of DataFusion's window operator.

pub mod accumulator;
pub mod any_value;
pub mod call;
pub mod filter_barrier;
pub mod lower;
pub mod model_udf;
pub mod named_windows;
pub mod outlier_filter;
pub mod physical_rule;
pub mod syntax;
pub mod udf;
pub mod validate;
