//! All integration tests, in one binary because each would link all of DataFusion.

mod api;
mod auto;
mod battery;
#[cfg(feature = "cli")]
mod binary;
mod categories;
#[cfg(feature = "cli")]
mod changing_files;
#[cfg(all(unix, feature = "cli", feature = "cluster"))]
mod cluster;
#[cfg(feature = "cli")]
mod command_line;
mod consistency;
mod detectors;
#[cfg(feature = "cli")]
mod dialects;
#[cfg(feature = "cli")]
mod folders;
mod frames;
#[cfg(feature = "cli")]
mod large;
#[cfg(feature = "cli")]
mod memory;
#[cfg(all(unix, feature = "cli"))]
mod minio;
mod models;
mod neighbours;
#[cfg(feature = "cli")]
mod notices;
#[cfg(all(unix, feature = "cli"))]
mod object_stores;
mod oracle;
mod page_fits;
#[cfg(feature = "cli")]
mod parquet_pages;
mod planning;
mod properties;
#[cfg(feature = "cli")]
mod published_files;
#[cfg(feature = "cli")]
mod reading;
#[cfg(feature = "cli")]
mod real_data;
#[cfg(feature = "cli")]
mod refusals;
#[cfg(feature = "cli")]
mod report;
mod series;
#[cfg(all(unix, feature = "cli"))]
mod shell;
mod slt;
mod support;
#[cfg(all(unix, feature = "cli"))]
mod tutorial;
#[cfg(feature = "cli")]
mod writing;
