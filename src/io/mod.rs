//! Reading files as people save them, and writing files that lose nothing.
//!
//! `read` opens a path as a table, and `write` sends a plan's rows to a `Target`. `metadata` carries a file's column
//! metadata from the reader to the writer.

pub mod config;
pub mod file_format;
pub mod metadata;
pub mod nested;
pub mod progress;
pub mod read;
pub mod store;
pub mod write;
