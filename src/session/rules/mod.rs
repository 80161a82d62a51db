//! The optimizer rules that a `Session` adds to those of `register_all`.

pub(crate) mod cancel;
pub(crate) mod keep_order;
pub(crate) mod nan_pruning;
pub(crate) mod overflow;
pub(crate) mod query_notices;
