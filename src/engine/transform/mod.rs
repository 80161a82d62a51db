//! Turning a batch into the result of a call.
//!
//! `Transform` is the trait of everything that does so. `column` has the transforms that apply a rule to one column,
//! `call` combines them for a call, `cells` lists outlying cells, and `reason` formats the text of `outlier_reason`.

pub(crate) mod call;
pub(crate) mod cells;
pub(crate) mod column;
pub(crate) mod reason;
