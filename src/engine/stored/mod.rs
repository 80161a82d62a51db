//! Converting a fit to the structs of `format`, and those structs to a `LoadedModel` that transforms batches.

pub(crate) mod columns;
pub(crate) mod describe;
pub(crate) mod keys;
pub(crate) mod load;
pub(crate) mod rules;
pub(crate) mod save;
