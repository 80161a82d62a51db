//! A Parquet file whose columns are encoded in parallel, and which can take over the row groups of another.

mod chunk;
mod column;
mod dictionary;
mod encodings;
mod packing;
pub(crate) mod properties;
mod schema;
pub(crate) mod splice;
pub(crate) mod writer;
