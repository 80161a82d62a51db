//! What every layer uses: errors and notices, the matching of names, Arrow's types, spill files and thread pools.

#[cfg(feature = "files")]
pub mod error;
pub mod helpers;
pub mod message;
pub mod names;
pub mod notices;
pub mod spill;
pub mod threads;
pub mod types;
