//! A Parquet file whose columns are encoded in parallel, and which can take over the row groups of another.

mod chunk;
mod column;
mod dictionary;
mod encodings;
mod packing;
mod properties;
mod schema;
mod splice;
mod writer;

pub use properties::leaves_pages_open;
pub use splice::Splice;
pub use writer::ParquetWriter;
