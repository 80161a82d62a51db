//! The optimizer rules that a `Session` adds to those of `register_all`.

pub mod cancel;
pub mod keep_order;
pub mod nan_pruning;
pub mod query_notices;
