//! Files, folders and patterns as tables.
//!
//! `listing` finds the files, and a `Reader` opens them by their format. Parquet and Arrow files are scanned in place.
//! CSV, JSON and workbooks are parsed once into a `CachedTable`.

pub mod arrow_file;
pub mod cached_table;
pub mod column_cache;
pub mod columnar;
pub mod columns;
pub mod csv;
pub mod dremio;
pub mod json;
pub mod listing;
pub mod open;
pub mod options;
pub mod parquet_file;
pub mod reader;
pub mod source;
pub mod split_scan;
pub mod text;
pub mod xlsx;
