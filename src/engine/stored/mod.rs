//! Converting a fit to the structs of `format`, and those structs to a `LoadedModel` that transforms batches.

pub mod keys;
pub mod load;
pub mod save;
