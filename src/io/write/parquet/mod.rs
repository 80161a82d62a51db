//! A Parquet file whose columns are encoded in parallel, and which can take over the row groups of another.

mod chunk;
mod column;
mod dictionary;
mod encodings;
mod packing;
pub mod properties;
mod schema;
pub mod splice;
pub mod writer;
