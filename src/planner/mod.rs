//! Turns a call in a query into the operator that fits and applies it.
//!
//! Logical plans hold only DataFusion's own nodes: every call becomes a window function without
//! partitions, whose arguments carry its groups and filter. So they are optimised, prepared and
//! stored in views like any other, and whichever query planner the session has can plan them. A
//! physical rule then puts our operator in place of DataFusion's window operator.

pub(crate) mod accumulator;
pub(crate) mod any_value;
pub(crate) mod call;
pub(crate) mod filter_barrier;
pub(crate) mod filter_windows;
pub(crate) mod lower;
pub(crate) mod model_functions;
pub(crate) mod model_udf;
pub(crate) mod named_windows;
pub(crate) mod outlier_filter;
pub(crate) mod physical_rule;
pub(crate) mod syntax;
pub(crate) mod udf;
pub(crate) mod validate;
