//! All integration tests, in one binary because each would link all of DataFusion.

mod api;
mod battery;
#[cfg(feature = "cli")]
mod command_line;
mod detectors;
mod models;
mod neighbours;
mod oracle;
mod planning;
mod properties;
#[cfg(feature = "cli")]
mod real_data;
mod slt;
mod support;
