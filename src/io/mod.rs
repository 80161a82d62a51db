//! Reading files as people save them, and writing files that lose nothing.
//!
//! `read` opens a path as a table, and `write` sends a plan's rows to a `Target`. `metadata` carries a file's column
//! metadata from the reader to the writer. `remote` reaches object stores for both.

pub(crate) mod config;
pub(crate) mod file_format;
pub(crate) mod metadata;
pub(crate) mod nested;
pub(crate) mod private;
pub(crate) mod progress;
pub(crate) mod read;
pub(crate) mod remote;
pub(crate) mod store;
pub(crate) mod write;
