//! Files, folders and patterns as tables.
//!
//! `listing` or `object_listing` finds the files, and a `Reader` opens them by their format. Parquet and Arrow files are scanned in place.
//! CSV, JSON and workbooks are parsed once into a `CachedTable`.

pub(crate) mod arrow_file;
pub(crate) mod cached_table;
pub(crate) mod column_cache;
pub(crate) mod columnar;
pub(crate) mod columns;
pub(crate) mod csv;
pub(crate) mod dremio;
pub(crate) mod file_bytes;
pub(crate) mod json;
pub(crate) mod listing;
pub(crate) mod object_listing;
pub(crate) mod open;
pub(crate) mod options;
pub(crate) mod parquet_file;
pub(crate) mod reader;
pub(crate) mod source;
pub(crate) mod split_scan;
pub(crate) mod text;
pub(crate) mod xlsx;
