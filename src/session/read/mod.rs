//! Files, folders and patterns as tables.

mod arrow_file;
mod columnar;
mod columns;
mod csv;
mod dremio;
mod json;
mod keeper;
pub mod listing;
mod open;
pub mod options;
mod parquet_file;
mod parsed;
pub mod reader;
pub mod shares;
pub mod source;
mod text;
mod xlsx;
